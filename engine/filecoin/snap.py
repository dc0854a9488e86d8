"""SnapDeals: the statement and witnesses, from a vanilla proof for each partition."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.curves import SCALAR_BYTES, SCALAR_WORDS
from engine.errors import InputError, about
from engine.filecoin.bincode import Layout, Records
from engine.filecoin.hashes import poseidon_hashes
from engine.filecoin.inclusion import any_in_each, element_from_hex, pack_elements, path_indices, plain_hex
from engine.filecoin.sectors import SECTOR_SIZES
from engine.filecoin.snap_circuit import RANDOMNESS_TAG, SnapShape
from engine.r1cs.builder import PUBLIC
from engine.r1cs.circuit import Circuit
from engine.r1cs.witness import Witness, solve
from engine.scalars import Scalars, to_scalars
from engine.specs import JobSpec, Source

Named = dict[str, Scalars]

_TREES = {"old": "the old replica's", "data": "the data's", "new": "the new replica's"}


@functools.cache
def snap_layout(shape: SnapShape) -> Layout:
    layout = Layout(f"{shape.size.with_article} SnapDeals vanilla proof")
    layout.element("comm_c")
    layout.elements("apex", 1 << shape.apex_bits)
    layout.length(shape.challenges)
    for _ in range(shape.challenges):
        for tree in _TREES:
            layout.merkle_proof(tree, [shape.size.data_arities] if tree == "data" else shape.size.parts)
    return layout


@dataclass(frozen=True)
class Update:
    """The public statement of a SnapDeals update, from which the challenges and public inputs follow."""

    shape: SnapShape
    comm_r_old: bytes
    comm_d_new: bytes
    comm_r_new: bytes

    def public_inputs(self, partition: int) -> list[int]:
        # If h occurs more than once among the choices, the chain selects its first place.
        selector = 1 << self.shape.h_choices.index(self.shape.h)
        commitments = (self.comm_r_old, self.comm_d_new, self.comm_r_new)
        choices = selector << self.shape.partition_bits | partition
        return [choices, *(int.from_bytes(commitment, "little") for commitment in commitments)]

    def challenges(self, partition: int) -> list[int]:
        shape = self.shape
        indices = range(partition * shape.digests, (partition + 1) * shape.digests)
        preimages = [[self.comm_r_new, index.to_bytes(SCALAR_BYTES, "little")] for index in indices]
        digests = [int.from_bytes(digest, "little") for digest in poseidon_hashes(preimages, RANDOMNESS_TAG)]
        span = 1 << shape.random_bits
        return [
            partition * span + (digests[digest] >> first) % span for digest, first in shape.challenge_places
        ]


@dataclass(frozen=True, repr=False)
class Snap:
    """A SnapDeals task: an update, and the vanilla proof of each of its partitions."""

    update: Update
    inputs: Sequence[Source]
    note = None

    @property
    def circuit_name(self) -> str:
        return self.update.shape.circuit_name

    @property
    def partitions(self) -> int:
        return self.update.shape.partitions

    def public_inputs(self, partition: int) -> list[int]:
        return self.update.public_inputs(partition)

    def excerpt(self, partition: int) -> list[bytes]:
        return [self.inputs[k].data if k == partition else b"" for k in range(self.partitions)]

    def witness(self, circuit: Circuit, partition: int, out: Witness | None = None) -> Witness:
        """Checks every root and path against the statement, so the witness satisfies the circuit."""
        with about(f"{self.inputs[partition].name}: partition {partition}"):
            records = snap_layout(self.update.shape).read([self.inputs[partition].data])
            for bad, cause in records.checks:
                if bad.any():
                    raise InputError(cause)
            self._check_nodes(partition, records)
            given = {name: values[0] for name, values in records.elements.items()}
            witness = solve(circuit, {}, given | self._shared(partition, given), out)
            computed = {name: witness.numbers[at] for name, at in circuit.watched.items()}
            self._check_commitments(given, computed)
            _check_paths(given, computed)
            return witness

    def _shared(self, partition: int, given: Named) -> Named:
        """Gives the statement, and the roots and apex paths that the proof repeats for every challenge."""
        shape, statement = self.update.shape, to_scalars(self.public_inputs(partition))
        data_siblings = given["data siblings"].reshape(shape.challenges, -1, SCALAR_WORDS)
        return {
            PUBLIC: statement,
            "statement": statement,
            "old root": given["old roots"][0],
            "new root": given["new roots"][0],
            "below apex": data_siblings[:, : shape.levels_below_apex],
            "above apex": data_siblings[0, shape.random_bits :],
        }

    def _check_nodes(self, partition: int, records: Records) -> None:
        size, nodes = self.update.shape.size, np.array(self.update.challenges(partition), np.uint64)
        for tree, whose in _TREES.items():
            indices = path_indices(nodes, size.data_arities if tree == "data" else size.arities)
            stated = records.numbers[f"{tree} indices"].reshape(indices.shape)
            _expect(stated, indices, f"{whose} path is not of the node that comm_r_new asks for")

    def _check_commitments(self, given: Named, computed: Named) -> None:
        for age, comm_r in zip(("old", "new"), computed["comm_r"], strict=True):
            if comm_r.tobytes() != getattr(self.update, f"comm_r_{age}"):
                raise InputError(f"comm_c and {_TREES[age]} root do not hash to comm_r_{age}")
        comm_d_new = pack_elements([self.update.comm_d_new])
        _expect(given["data roots"], comm_d_new, "the data's root is not comm_d_new")
        if (computed["comm_d"] != comm_d_new).any():
            raise InputError("the apex leaves do not lead to comm_d_new")


def _check_paths(given: Named, computed: Named) -> None:
    _expect(computed["data roots"], computed["apex leaves"], "the data's path does not lead to its apex leaf")
    _expect(
        computed["new leaves"], given["new leaves"], "the new leaf is not the old one plus the encoded data"
    )
    for tree in ("old", "new"):
        for roots in (computed[f"{tree} roots"], given[f"{tree} roots"]):
            _expect(roots, given[f"{tree} roots"][0], f"{_TREES[tree]} path does not lead to its root")


def _expect(values: NDArray[np.uint64], expected: NDArray[np.uint64], fault: str) -> None:
    """Raises an error that names the first challenge whose row of `values` is not as expected."""
    if (bad := any_in_each(values != expected)).any():
        raise InputError(f"challenge {bad.argmax()}: {fault}")


class SnapJob(JobSpec, frozen=True):
    """The fields of a `snap` job, which has an input for each partition."""

    registered_proof: int
    comm_r_old: str
    comm_r_new: str
    comm_d_new: str

    has_private_inputs = False
    canonical = staticmethod(plain_hex)

    def __post_init__(self) -> None:
        self._update()

    def task(self, inputs: Sequence[Source]) -> Snap:
        update = self._update()
        if len(inputs) != update.shape.partitions:
            raise InputError(
                f"{update.shape.size.with_article} snap job has an input for each partition, "
                f"which makes {update.shape.partitions} and not {len(inputs)}"
            )
        return Snap(update, inputs)

    def _update(self) -> Update:
        if not 0 <= self.registered_proof < len(SECTOR_SIZES):
            raise ValueError(f"registered_proof of a SnapDeals update is from 0 to {len(SECTOR_SIZES) - 1}")
        names = ("comm_r_old", "comm_d_new", "comm_r_new")
        commitments = (element_from_hex(getattr(self, name), name) for name in names)
        return Update(SnapShape.of(SECTOR_SIZES[self.registered_proof]), *commitments)
