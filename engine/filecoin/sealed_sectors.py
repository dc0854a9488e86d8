"""The `aggregate` job, whose inputs list sectors that are already proved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta, Struct

from engine.base64_text import decode_base64
from engine.documents import parse_json
from engine.errors import InputError, about
from engine.filecoin.c1 import Bytes32
from engine.filecoin.inclusion import bytes_from_hex, to_element
from engine.filecoin.seal import SEAL_PROOFS, Seal, SealProof, Variant
from engine.groth16.pairings import BLS12_381_PAIRING
from engine.groth16.snarkpack.srs import MOST_PROOFS
from engine.groth16.verify import proof_bytes
from engine.r1cs.circuit import Circuit
from engine.r1cs.witness import Witness
from engine.specs import JobSpec, Source

MOST_NON_INTERACTIVE = 65
"""Filecoin's limit on the sectors of one aggregate (FIP-0092)."""
MOST_BYTES = 2**24
"""For all the inputs together. The longest list that can be aggregated has less."""


class _Sector(Struct, forbid_unknown_fields=True):
    """One sector, as its user lists it. Verifying an aggregate needs no `proof`."""

    sector: Annotated[int, Meta(ge=0)]
    ticket: str | Bytes32
    comm_d: str | Bytes32
    comm_r: str | Bytes32
    seed: str | Bytes32 | None = None
    proof: str | None = None

    def value(self, name: str) -> bytes:
        """It is given in hexadecimal, or as a C1 output has it."""
        given = getattr(self, name)
        return bytes_from_hex(given, name) if isinstance(given, str) else bytes(given or b"")


_ONE_OR_MANY: Any = _Sector | list[_Sector]


@dataclass(frozen=True, repr=False)
class SealedSectors:
    """A task with nothing to prove, and so with no partitions."""

    seals: list[Seal]
    version: int
    proofs: dict[str, bytes | None]
    partitions = 0
    note = None

    @property
    def circuit_name(self) -> str:
        return self.seals[0].proof.circuit_name

    def public_inputs(self, partition: int) -> list[int]:
        raise IndexError(partition)

    def witness(self, circuit: Circuit, partition: int, out: Witness | None = None) -> Witness:
        raise IndexError(partition)


class AggregateJob(JobSpec, frozen=True):
    """The fields of an `aggregate` job."""

    registered_proof: int
    miner: int
    version: int = 2
    """Of SnarkPack. The chain numbers the same two versions 0 and 1."""

    has_private_inputs = False
    input_field, input_field_type, input_field_limit = "sectors", "array", MOST_BYTES

    def __post_init__(self) -> None:
        if self.registered_proof not in range(len(SEAL_PROOFS)):
            raise ValueError(f"registered_proof of a PoRep is from 0 to {len(SEAL_PROOFS) - 1}")
        if not 0 <= self.miner < 2**64:
            raise ValueError("miner is from 0 to 2^64 − 1")
        if self.version not in (1, 2):
            raise ValueError("version is 1 or 2, for SnarkPackV1 or SnarkPackV2")

    def task(self, inputs: Sequence[Source]) -> SealedSectors:
        proof = list(SEAL_PROOFS.values())[self.registered_proof]
        is_interactive = proof.variant is not Variant.NON_INTERACTIVE
        most = MOST_PROOFS // proof.partitions if is_interactive else MOST_NON_INTERACTIVE
        seals: dict[int, Seal] = {}
        proofs = {}
        for place, sector in _listed(inputs, most):
            if sector.sector in seals:
                raise InputError(f"{place}: sector {sector.sector} is listed twice")
            with about(name := f"sector {sector.sector} ({place})"):
                seals[sector.sector], proofs[name] = self._seal(proof, sector), _checked(proof, sector.proof)
        if not seals:
            raise InputError("an aggregate needs at least one sector")
        return SealedSectors(list(seals.values()), self.version, proofs)

    def _seal(self, proof: SealProof, sector: _Sector) -> Seal:
        if sector.sector >= 2**64:
            raise InputError("a sector's number is below 2^64")
        if sector.seed is None and proof.variant is not Variant.NON_INTERACTIVE:
            raise InputError("needs its seed")
        comm_d, comm_r = (to_element(sector.value(name), name) for name in ("comm_d", "comm_r"))
        replica_id = proof.replica_id(self.miner, sector.sector, sector.value("ticket"), comm_d)
        return Seal(proof, replica_id, comm_d, comm_r, sector.value("seed")).without_zeros()


def _listed(inputs: Sequence[Source], most: int) -> Iterator[tuple[str, _Sector]]:
    """Each sector with its place. An input is a list of sectors, or one."""
    count = size = 0
    for source in inputs:
        with about(source.name):
            if b'"vanilla_proofs"' in source.data:
                raise InputError("is a C1 output, where sectors with their proofs belong")
            if (size := size + len(source.data)) > MOST_BYTES:
                raise InputError(f"makes the list of sectors larger than the limit of {MOST_BYTES:,} bytes")
            given = parse_json(source.data, _ONE_OR_MANY)
            if (count := count + (len(given) if isinstance(given, list) else 1)) > most:
                raise InputError(f"an aggregate of such seals has at most {most:,} sectors")
        if isinstance(given, list):
            yield from ((f"{source.name}, item {number}", each) for number, each in enumerate(given))
        else:
            yield source.name, given


def _checked(seal_proof: SealProof, text: str | None) -> bytes | None:
    if text is None:
        return None
    try:
        proof = decode_base64(text)
    except InputError:
        raise InputError("its proof is not in base64") from None
    if len(proof) != (size := seal_proof.partitions * proof_bytes(BLS12_381_PAIRING)):
        is_interactive = seal_proof.variant is not Variant.NON_INTERACTIVE
        advice = "" if is_interactive else '. Give its circuit proofs, which "aggregate": false makes'
        raise InputError(
            f"its proof, read as base64, has {len(proof):,} bytes, and {seal_proof.name} has {size:,}{advice}"
        )
    return proof
