"""WindowPoSt and WinningPoSt: statements and witnesses, from a vanilla proof for each sector."""

import functools
import hashlib
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from engine.errors import InputError
from engine.filecoin.bincode import Check, Layout, Records
from engine.filecoin.circuits import load_circuit
from engine.filecoin.inclusion import any_in_each, element_from_hex, pack_elements, path_indices, plain_hex
from engine.filecoin.post_circuit import PostShape
from engine.filecoin.sectors import SECTOR_SIZES
from engine.r1cs.builder import PUBLIC
from engine.r1cs.circuit import Circuit
from engine.r1cs.witness import Witness, solve
from engine.scalars import to_scalars
from engine.specs import JobSpec, Source

FIRST_WINNING, FIRST_WINDOW, FIRST_WINDOW_V1_2 = 0, 5, 10
"""The registered proof number of each kind of PoSt for the smallest sector size. The larger sizes follow."""

_HEAD, _CHALLENGE = struct.Struct("<Q32s"), struct.Struct("<32s2Q")


@functools.cache
def post_layout(shape: PostShape) -> Layout:
    layout = Layout(f"{shape.size.with_article} {shape.title} vanilla proof")
    layout.number("sector")
    layout.element("comm_r")
    layout.length(1)
    layout.length(shape.challenges)
    for _ in range(shape.challenges):
        layout.merkle_proof("replica", shape.size.parts)
    layout.element("comm_c")
    layout.element("comm_r_last")
    return layout


@dataclass(frozen=True)
class Challenger:
    """Derives which nodes of a sector the chain challenges."""

    registered_proof: int
    randomness: bytes

    @functools.cached_property
    def shape(self) -> PostShape:
        size = SECTOR_SIZES[self.registered_proof % len(SECTOR_SIZES)]
        return PostShape.winning(size) if self.registered_proof < FIRST_WINDOW else PostShape.window(size)

    def nodes(self, sectors: Sequence[int], positions: Sequence[int]) -> NDArray[np.uint64]:
        """A row of challenged nodes for each sector. Before V1_2, they depend on its position in the job."""
        count, pack = self.shape.challenges, _CHALLENGE.pack
        stride = count if self.registered_proof < FIRST_WINDOW_V1_2 else 0
        digests = [
            hashlib.sha256(pack(self.randomness, sector, i)).digest()
            for sector, position in zip(sectors, positions, strict=True)
            for i in range(position * stride, position * stride + count)
        ]
        return pack_elements(digests)[:, 0].reshape(-1, count) % np.uint64(self.shape.size.nodes)


@dataclass(frozen=True, repr=False)
class _Sector:
    """One sector's vanilla proof, with the number and commitment that it begins with."""

    number: int
    comm_r: bytes
    source: Source


@dataclass(frozen=True, repr=False)
class Post:
    """A WindowPoSt or WinningPoSt task: its sectors, from which each partition's witness is made."""

    challenger: Challenger
    sectors: list[_Sector]
    """The sectors by ascending number, as the verifier takes them."""
    _nodes: dict[int, NDArray[np.uint64]] = field(default_factory=dict)
    """The challenges of each partition so far, which both its witness and its public inputs need."""
    note = None

    @property
    def circuit_name(self) -> str:
        return self.challenger.shape.circuit_name

    @property
    def partitions(self) -> int:
        return -(-len(self.sectors) // self.challenger.shape.sectors)

    def public_inputs(self, partition: int) -> list[int]:
        blocks, inputs = self.challenger.shape.blocks, []
        nodes = self._challenged(partition).reshape(self.challenger.shape.sectors, blocks, -1).tolist()
        for position, of_blocks in zip(self._positions(partition), nodes, strict=True):
            comm_r = int.from_bytes(self.sectors[position].comm_r, "little")
            for of_block in of_blocks:
                inputs += [comm_r, *of_block]
        return inputs

    def excerpt(self, partition: int) -> list[bytes]:
        """Gives the partition's proofs, after the first bytes of each earlier one to keep their positions."""
        count = self.challenger.shape.sectors
        earlier, own = self.sectors[: partition * count], self.sectors[partition * count :][:count]
        return [*(s.source.data[: _HEAD.size] for s in earlier), *(s.source.data for s in own)]

    def witness(self, circuit: Circuit, partition: int, out: Witness | None = None) -> Witness:
        """The partition's witness, or an error that names every bad sector of the job.

        To find them all, the first partition checks every sector, as does any other that finds a fault.
        """
        witness, faults = self.check(circuit, range(self.partitions) if partition == 0 else [partition], out)
        if faults and partition > 0:
            faults = self.check(circuit, range(self.partitions), witness)[1]
        if faults:
            raise _bad_sectors_error(faults, len(self.sectors))
        return witness

    def check(
        self, circuit: Circuit, partitions: Sequence[int], out: Witness | None
    ) -> tuple[Witness, list[str]]:
        """Gives the first partition's witness, and the faults of the sectors in all of these partitions."""
        faults: dict[int, str] = {}
        for partition in reversed(partitions):
            witness, found = self._solve(circuit, partition, out)
            out, faults = witness, faults | found
        return witness, [f"{self._describe(position)}: {faults[position]}" for position in sorted(faults)]

    def _positions(self, partition: int) -> list[int]:
        """The positions of a partition's sectors. A short partition is filled with its last sector."""
        count = self.challenger.shape.sectors
        return [min(partition * count + i, len(self.sectors) - 1) for i in range(count)]

    def _challenged(self, partition: int) -> NDArray[np.uint64]:
        if partition not in self._nodes:
            positions = self._positions(partition)
            self._nodes[partition] = self.challenger.nodes(
                [self.sectors[i].number for i in positions], positions
            )
        return self._nodes[partition]

    def _describe(self, position: int) -> str:
        sector, partition = self.sectors[position], position // self.challenger.shape.sectors
        return f"sector {sector.number} (partition {partition}, {sector.source.name})"

    def _solve(self, circuit: Circuit, partition: int, out: Witness | None) -> tuple[Witness, dict[int, str]]:
        """The witness, and the first fault of each bad sector by its position."""
        shape, positions = self.challenger.shape, self._positions(partition)
        records = post_layout(shape).read([self.sectors[position].source.data for position in positions])
        nodes = self._challenged(partition)
        numbers = {
            PUBLIC: to_scalars(self.public_inputs(partition)),
            "leaves": records.elements["replica leaves"],
            "siblings": records.elements["replica siblings"],
        }
        for name in ("comm_r", "comm_c", "comm_r_last"):
            numbers[name] = records.elements[name].repeat(shape.blocks, axis=1)
        bits = {"positions": nodes[..., None] >> np.arange(shape.size.depth, dtype=np.uint64) & 1}
        witness = solve(circuit, bits, numbers, out, all_cores=True)

        indices = path_indices(nodes, shape.size.arities)
        checks = [
            *records.checks,
            (any_in_each(records.numbers["replica indices"] != indices), "it answers other challenges"),
            *_check_hashes(circuit, witness, records),
        ]
        return witness, {positions[i]: cause for bad, cause in reversed(checks) for i in np.flatnonzero(bad)}


def _check_hashes(circuit: Circuit, witness: Witness, records: Records) -> list[Check]:
    given = records.elements
    comm_r, roots = (
        witness.numbers[circuit.watched[name].reshape(len(given["comm_r"]), -1)]
        for name in ("comm_r", "roots")
    )
    wrong_roots = (roots != given["comm_r_last"]) | (roots != given["replica roots"])
    return [
        (any_in_each(comm_r != given["comm_r"]), "comm_c and comm_r_last do not hash to comm_r"),
        (any_in_each(wrong_roots), "a Merkle path does not lead to comm_r_last"),
    ]


def _bad_sectors_error(faults: list[str], sectors: int) -> InputError:
    return InputError(f"{len(faults)} of {sectors} sectors cannot be proved: {'; '.join(faults)}")


def _read_sectors(inputs: Sequence[Source]) -> list[_Sector]:
    heads = [(_HEAD.unpack_from(source.data), source) for source in inputs]
    sectors = [_Sector(number, comm_r, source) for (number, comm_r), source in heads]
    sectors.sort(key=lambda sector: sector.number)
    counts = Counter(sector.number for sector in sectors)
    if repeated := [f"sector {s.number} ({s.source.name})" for s in sectors if counts[s.number] > 1]:
        raise InputError(f"a sector is given more than once: {', '.join(repeated)}")
    return sectors


class _PostJob(JobSpec, frozen=True):
    """The fields and checks that the two kinds of PoSt job share."""

    registered_proof: int
    randomness: str

    has_private_inputs = False
    canonical = staticmethod(plain_hex)

    def _check(self, title: str, first: int, end: int) -> None:
        if not first <= self.registered_proof < end:
            raise ValueError(f"registered_proof of a {title} is from {first} to {end - 1}")
        element_from_hex(self.randomness, "randomness")

    def _challenger(self) -> Challenger:
        return Challenger(self.registered_proof, element_from_hex(self.randomness, "randomness"))

    def _post(self, inputs: Sequence[Source]) -> Post:
        readable = [source for source in inputs if len(source.data) >= _HEAD.size]
        post = Post(self._challenger(), _read_sectors(readable))
        if not (short := [source.name for source in inputs if len(source.data) < _HEAD.size]):
            return post
        faults = [f"{', '.join(short)}: too short to be a sector's vanilla proof"]
        # Before V1_2, the readable sectors cannot be checked: their challenges depend on their positions, and
        # so on the unknown numbers of the short ones.
        if readable and self.registered_proof >= FIRST_WINDOW_V1_2:
            faults += post.check(load_circuit(post.circuit_name), range(post.partitions), None)[1]
        raise InputError("; ".join(faults))


class WindowPostJob(_PostJob, frozen=True):
    """The fields of a `window-post` job, which has an input for each sector."""

    default_priority = "high"

    def __post_init__(self) -> None:
        self._check("WindowPoSt", FIRST_WINDOW, FIRST_WINDOW_V1_2 + len(SECTOR_SIZES))

    def task(self, inputs: Sequence[Source]) -> Post:
        if not inputs:
            raise InputError("a window-post job has an input for each sector, and this has none")
        return self._post(inputs)


@dataclass(repr=False)
class _WinningPost:
    """A WinningPoSt task. It always has one partition, so its input is not read until that is proved."""

    circuit_name: str
    read: Callable[[], Post]
    partitions = 1
    note = None

    @functools.cached_property
    def _post(self) -> Post:
        return self.read()

    def public_inputs(self, partition: int) -> list[int]:
        return self._post.public_inputs(partition)

    def witness(self, circuit: Circuit, partition: int, out: Witness | None = None) -> Witness:
        return self._post.witness(circuit, partition, out)


class WinningPostJob(_PostJob, frozen=True):
    """The fields of a `winning-post` job, which has one input."""

    default_priority = "critical"
    has_shape_in_inputs = False

    def __post_init__(self) -> None:
        self._check("WinningPoSt", FIRST_WINNING, FIRST_WINDOW)

    def task(self, inputs: Sequence[Source]) -> _WinningPost:
        if len(inputs) != 1:
            raise InputError(f"a winning-post job has one input, its vanilla proof, and not {len(inputs)}")
        return _WinningPost(self._challenger().shape.circuit_name, lambda: self._post(inputs))
