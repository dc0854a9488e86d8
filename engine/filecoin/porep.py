"""A sealed sector's statement and witnesses, from its C1 output."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Raw

from engine.curves import to_scalars
from engine.documents import parse_json
from engine.errors import InputError, about
from engine.filecoin.c1 import Challenge, parse_c1
from engine.filecoin.graph import Graph
from engine.filecoin.inclusion import bits_of, expect_length, pack_elements, to_element, unpack_elements
from engine.filecoin.openings import Opening, Roots, check_opening, read_opening
from engine.filecoin.porep_circuit import NODE_BITS
from engine.filecoin.sectors import SECTOR_SIZES, SectorSize
from engine.r1cs.builder import PUBLIC
from engine.r1cs.circuit import Circuit
from engine.r1cs.witness import Witness, solve
from engine.tasks import Kind, Source

_REGISTERED = {
    f"StackedDrg{size.label}{version}": (first + place, size)
    for version, first in (("V1", 0), ("V1_1", 5))
    for place, size in enumerate(SECTOR_SIZES)
}


@dataclass(frozen=True)
class Seal:
    """The public statement, from which the chain derives the public inputs."""

    size: SectorSize
    registered_proof: int
    replica_id: bytes
    comm_d: bytes
    comm_r: bytes
    seed: bytes

    def challenges(self, partition: int) -> list[tuple[int, list[int]]]:
        """Each challenged node, with its parents."""
        graph = Graph(self.size.nodes, self.registered_proof)
        nodes = []
        for number in range(partition * self.size.challenges, (partition + 1) * self.size.challenges):
            digest = hashlib.sha256(self.replica_id + self.seed + number.to_bytes(4, "little")).digest()
            nodes.append(int.from_bytes(digest, "little") % (self.size.nodes - 1) + 1)
        return [(node, graph.parents(node)) for node in nodes]

    def public_inputs(self, partition: int) -> list[int]:
        inputs = [int.from_bytes(value, "little") for value in (self.replica_id, self.comm_d, self.comm_r)]
        for node, parents in self.challenges(partition):
            inputs += [node, *parents, node, node, node]
        return inputs


@dataclass(frozen=True, repr=False)
class Porep:
    source: str
    seal: Seal
    vanilla: list[list[Raw]]
    note = None

    @classmethod
    def parse(cls, source: Source) -> "Porep":
        c1, sector_bytes = parse_c1(source.data)
        if c1.registered_proof not in _REGISTERED:
            raise InputError(
                f"registered_proof {c1.registered_proof[:60]!r} is not interactive PoRep, V1 or V1_1"
            )
        number, size = _REGISTERED[c1.registered_proof]
        if sector_bytes not in (None, size.bytes):
            raise InputError(
                f"SectorSize is {sector_bytes}, but {c1.registered_proof} is for {size.bytes} bytes"
            )
        for name in ("comm_d", "comm_r", "seed"):
            if not any(getattr(c1, name)):
                raise InputError(f"{name} is zero, which Filecoin refuses")
        elements = [to_element(getattr(c1, name), name) for name in ("replica_id", "comm_d", "comm_r")]
        key = f"StackedDrg{size.label}V1"
        if list(c1.vanilla_proofs) != [key]:
            raise InputError(f"vanilla_proofs must have the one key {key}")
        with about("vanilla_proofs"):
            expect_length(c1.vanilla_proofs[key], size.partitions, "partitions")
        return cls(
            source.name,
            Seal(size, number, elements[0], elements[1], elements[2], bytes(c1.seed)),
            c1.vanilla_proofs[key],
        )

    @property
    def circuit_name(self) -> str:
        return f"porep-{self.seal.size.name}"

    @property
    def partitions(self) -> int:
        return self.seal.size.partitions

    def public_inputs(self, partition: int) -> list[int]:
        return self.seal.public_inputs(partition)

    def witness(self, circuit: Circuit, partition: int, out: Witness | None = None) -> Witness:
        """Checks every root, label and path against the statement, so the witness satisfies the circuit."""
        with about(self.source):
            return self._witness(circuit, partition, out)

    def _witness(self, circuit: Circuit, partition: int, out: Witness | None) -> Witness:
        seal, openings = self.seal, self._openings(partition)
        roots = Roots(seal.comm_d, openings[0].own_column.root, openings[0].replica.root)
        paths = [path for opening in openings for path in opening.paths]
        bits = {
            "positions": [bit for path in paths for bit in path.position],
            "nodes": [bit for opening in openings for bit in bits_of(opening.node, NODE_BITS)],
        }
        numbers = {
            PUBLIC: to_scalars(seal.public_inputs(partition)),
            "commitments": pack_elements(
                [seal.replica_id, seal.comm_d, seal.comm_r, roots.comm_r_last, roots.comm_c]
            ),
            "data": pack_elements([opening.data.leaf for opening in openings]),
            "columns": pack_elements([label for o in openings for column in o.columns for label in column]),
            "siblings": pack_elements([sibling for path in paths for sibling in path.siblings]),
        }
        witness = solve(circuit, bits, numbers, out)

        computed = {name: iter(unpack_elements(witness.numbers[at])) for name, at in circuit.watched.items()}
        if next(computed["comm_r"]) != seal.comm_r:
            raise InputError(
                f"partition {partition}, challenge 0: the roots of trees C and R do not hash to comm_r"
            )
        for number, opening in enumerate(openings):
            with about(f"partition {partition}, challenge {number}"):
                check_opening(opening, roots, computed)
        return witness

    def _openings(self, partition: int) -> list[Opening]:
        size, openings = self.seal.size, []
        with about(f"partition {partition}"):
            expect_length(self.vanilla[partition], size.challenges, "challenges")
        for number, (node, parents) in enumerate(self.seal.challenges(partition)):
            with about(f"partition {partition}, challenge {number}"):
                openings.append(
                    read_opening(parse_json(self.vanilla[partition][number], Challenge), size, node, parents)
                )
        return openings


class PorepJob(Kind, frozen=True):
    def task(self, inputs: Sequence[Source]) -> Porep:
        if len(inputs) != 1:
            raise InputError(f"a porep job has one input, its C1 output, and not {len(inputs)}")
        with about(inputs[0].name):
            return Porep.parse(inputs[0])
