"""A sealed sector's witnesses, from its C1 output."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Raw, json
from msgspec.structs import replace

from engine.documents import parse_json
from engine.errors import InputError, about
from engine.filecoin.c1 import C1, Challenge, parse_c1
from engine.filecoin.c1_ends import without_paths
from engine.filecoin.inclusion import bits_of, expect_length, pack_elements, to_element, unpack_elements
from engine.filecoin.openings import Opening, Roots, check_opening, read_opening
from engine.filecoin.porep_circuit import NODE_BITS
from engine.filecoin.seal import SEAL_PROOFS, Seal, SealProof, Variant
from engine.r1cs.builder import PUBLIC
from engine.r1cs.circuit import Circuit
from engine.r1cs.witness import Witness, solve
from engine.scalars import to_scalars
from engine.specs import JobSpec, Source

_NOT_AGGREGATED = (
    "These are the circuit proofs of a non-interactive PoRep: "
    "the chain takes them only once an `aggregate` job has joined them."
)


@dataclass(frozen=True, repr=False)
class Porep:
    """A PoRep task: a parsed C1 output, from which each partition's witness is made."""

    source: str
    seal: Seal
    c1: C1
    is_aggregated: bool
    """Whether its result is the aggregate of its partitions' proofs."""

    @property
    def vanilla(self) -> list[list[Raw]]:
        return self.c1.vanilla_proofs[self.seal.proof.vanilla_key]

    @property
    def note(self) -> str | None:
        is_unfinished = self.seal.proof.variant is Variant.NON_INTERACTIVE and not self.is_aggregated
        return _NOT_AGGREGATED if is_unfinished else None

    @property
    def circuit_name(self) -> str:
        return self.seal.proof.circuit_name

    @property
    def partitions(self) -> int:
        return self.seal.proof.partitions

    def public_inputs(self, partition: int) -> list[int]:
        return self.seal.public_inputs(partition)

    def excerpt(self, partition: int) -> list[bytes]:
        """Gives the C1 output without the other partitions' challenges, to be sent to a fleet's worker."""
        kept = [challenges if k == partition else [] for k, challenges in enumerate(self.vanilla)]
        return [json.encode(replace(self.c1, vanilla_proofs={self.seal.proof.vanilla_key: kept}))]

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
        size, openings = self.seal.proof.size, []
        with about(f"partition {partition}"):
            expect_length(self.vanilla[partition], size.challenges, "challenges")
        for number, (node, parents) in enumerate(self.seal.challenges(partition)):
            with about(f"partition {partition}, challenge {number}"):
                openings.append(
                    read_opening(parse_json(self.vanilla[partition][number], Challenge), size, node, parents)
                )
        return openings


class PorepJob(JobSpec, frozen=True):
    """The fields of a `porep` job. Given the miner and sector, replica_id is checked against them."""

    miner: int | None = None
    sector: int | None = None
    registered_proof: int | None = None
    """If it is given, the C1 output must be of this seal."""
    aggregate: bool = True
    """False leaves a non-interactive seal's circuit proofs as they are. Other seals are never aggregated."""

    has_private_inputs = False

    def __post_init__(self) -> None:
        if (self.miner is None) != (self.sector is None):
            raise ValueError("miner and sector are given together or not at all")
        if not all(0 <= (number or 0) < 2**64 for number in (self.miner, self.sector)):
            raise ValueError("miner and sector are from 0 to 2^64 − 1")
        if self.registered_proof not in (None, *range(len(SEAL_PROOFS))):
            raise ValueError(f"registered_proof of a PoRep is from 0 to {len(SEAL_PROOFS) - 1}")

    @staticmethod
    def abridged(head: bytes, tail: bytes) -> bytes | None:
        return without_paths(head, tail)

    @staticmethod
    def canonical(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if (name, value) != ("aggregate", True)}

    def task(self, inputs: Sequence[Source]) -> Porep:
        if len(inputs) != 1:
            raise InputError(f"a porep job has one input, its C1 output, and not {len(inputs)}")
        with about(inputs[0].name):
            c1, sector_bytes = parse_c1(inputs[0].data)
            seal = _read_seal(c1, sector_bytes)
            if self.registered_proof not in (None, seal.proof.number):
                raise InputError(
                    f"is of {seal.proof.name}, which is registered_proof {seal.proof.number} "
                    f"and not {self.registered_proof}"
                )
            self._check_replica_id(seal, bytes(c1.ticket))
            _check_partitions(c1, seal.proof)
            return Porep(
                inputs[0].name, seal, c1, self.aggregate and seal.proof.variant is Variant.NON_INTERACTIVE
            )

    def _check_replica_id(self, seal: Seal, ticket: bytes) -> None:
        if self.miner is None or self.sector is None:
            return
        if seal.replica_id != seal.proof.replica_id(self.miner, self.sector, ticket, seal.comm_d):
            raise InputError(
                f"replica_id is not that of miner {self.miner}, sector {self.sector} "
                "with this ticket, comm_d and registered_proof"
            )


def _read_seal(c1: C1, sector_bytes: int | None) -> Seal:
    if (proof := SEAL_PROOFS.get(c1.registered_proof)) is None:
        raise InputError(f"registered_proof {c1.registered_proof[:60]!r} is not one of Filecoin's seals")
    if sector_bytes not in (None, proof.size.bytes):
        raise InputError(f"SectorSize is {sector_bytes}, but {proof.name} is for {proof.size.bytes} bytes")
    elements = {name: to_element(getattr(c1, name), name) for name in ("replica_id", "comm_d", "comm_r")}
    return Seal(proof, **elements, seed=bytes(c1.seed)).without_zeros()


def _check_partitions(c1: C1, proof: SealProof) -> None:
    if list(c1.vanilla_proofs) != [proof.vanilla_key]:
        raise InputError(f"vanilla_proofs must have the one key {proof.vanilla_key}")
    with about("vanilla_proofs"):
        expect_length(c1.vanilla_proofs[proof.vanilla_key], proof.partitions, "partitions")
