"""Joining seals' proofs into the aggregate that the chain takes, and checking one."""

import hashlib
import itertools
from dataclasses import dataclass, field

from engine.errors import InputError, ProofError
from engine.filecoin.parameters import Parameters
from engine.filecoin.seal import Seal, Variant
from engine.groth16.keys import VerifyingKey
from engine.groth16.snarkpack.prove import aggregate, memory_for
from engine.groth16.snarkpack.srs import Srs
from engine.groth16.snarkpack.vectors import PAIRING
from engine.groth16.snarkpack.verify import verify_aggregate
from engine.groth16.verify import proof_bytes, verify

_MOST_NAMED = 20


@dataclass(frozen=True)
class SealAggregation:
    """The `Aggregation` of one or more seals of one registered proof, in their order."""

    parameters: Parameters
    seals: list[Seal]
    version: int
    given: dict[str, bytes | None] = field(default_factory=dict, repr=False)
    """For seals that were proved earlier, each one's proof under the name that errors give it."""

    @property
    def memory(self) -> int:
        return memory_for(self._count)

    def prepare(self) -> None:
        for name in (name for name, proof in self.given.items() if proof is None):
            raise InputError(f"{name}: has no proof")
        self.parameters.make_missing_srs()
        self.parameters.srs(self._count)

    def make(self, proofs: bytes) -> bytes:
        key, srs = self._keys()
        proofs += b"".join(filter(None, self.given.values()))
        try:
            data = aggregate(srs, proofs, self._context, self.version).to_bytes()
            self._verify(key, srs, data, self.version)
        except (InputError, ProofError) as error:
            # Checking the proofs one by one takes longer than aggregating them, so it is done only now.
            self._check_given(key)
            if isinstance(error, ProofError):
                raise ProofError(f"the aggregate fails its check: {error}. Is {srs.path} damaged?") from None
            raise
        return data

    def verify(self, data: bytes) -> None:
        if not self.given and len(data) == self._count * proof_bytes(PAIRING):
            raise ProofError(
                "these are circuit proofs, and the job's result is their aggregate. "
                'Give --no-aggregate, or "aggregate": false'
            )
        key, srs = self._keys()
        try:
            self._verify(key, srs, data, self.version)
        except ProofError as error:
            try:
                self._verify(key, srs, data, other := 3 - self.version)
            except ProofError:
                raise error from None
            raise ProofError(f"it is of SnarkPack version {other}, and the job's is {self.version}") from None

    def _verify(self, key: VerifyingKey, srs: Srs, data: bytes, version: int) -> None:
        inputs = itertools.chain.from_iterable(map(Seal.all_public_inputs, self.seals))
        verify_aggregate(key, srs, inputs, self._count, data, self._context, version)

    @property
    def _count(self) -> int:
        return len(self.seals) * self.seals[0].proof.partitions

    @property
    def _context(self) -> bytes:
        """Filecoin binds the transcript to each seal's seed, if its challenges have one, and its comm_r."""
        has_seeds = self.seals[0].proof.variant is not Variant.NON_INTERACTIVE
        parts = (seal.seed + seal.comm_r if has_seeds else seal.comm_r for seal in self.seals)
        return hashlib.sha256(b"".join(parts)).digest()

    def _keys(self) -> tuple[VerifyingKey, Srs]:
        return self.parameters.verifying_key(self.seals[0].proof.circuit_name), self.parameters.srs(
            self._count
        )

    def _check_given(self, key: VerifyingKey) -> None:
        """Names the bad sectors together, so that all can be left out at once."""
        size, faults = proof_bytes(PAIRING), []
        for seal, (name, proof) in zip(self.seals, self.given.items(), strict=False):
            try:
                for partition, inputs in enumerate(seal.all_public_inputs()):
                    verify(key, inputs, (proof or b"")[partition * size :][:size])
            except ProofError as error:
                faults.append(f"{name}, partition {partition}: {error}")
        if faults:
            listed = "; ".join(faults[:_MOST_NAMED]) + ("; and more" if faults[_MOST_NAMED:] else "")
            advice = ". Check miner and registered_proof first" if len(faults) == len(self.seals) else ""
            raise InputError(
                f"{len(faults):,} of {len(self.seals):,} sectors do not match their proofs: {listed}{advice}"
            ) from None
