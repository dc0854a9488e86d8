"""The worker that turns a device's sums into verified proofs."""

import functools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from engine import clock
from engine.errors import InputError, ProofError
from engine.groth16.assemble import Sums, assemble
from engine.groth16.keys import VerifyingKey
from engine.groth16.verify import Statement, statement_ahead, sum_inputs, verify, verify_against

# A proof takes milliseconds to check, and unpacking a key under 1 µs for each of its bytes.
_MOST_CPU_SECONDS, _CPU_SECONDS_A_KEY_BYTE = 10, 2e-5

PublicInputs = list[int] | bytes
"""The inputs themselves, or what `VerificationWorker.sum_inputs` has made of them under the same key."""


class VerificationWorker:
    """Needs no circuit and no input. Each call brings its key, as `VerifyingKey.packed` gives it."""

    def __init__(self) -> None:
        self._key = functools.lru_cache(32)(VerifyingKey.unpack)
        self._statement = functools.lru_cache(32)(_statement)
        self._cpu_limits: dict[int, float] = {}
        """For the thread of each call, the process's CPU time by which it must have ended."""

    def why_stuck(self) -> str | None:
        is_late = any(time.process_time() > limit for limit in self._cpu_limits.copy().values())
        return "it is taking far too long over one proof" if is_late else None

    def prepare(self, key: bytes) -> None:
        unpacked = self._key(key)
        _ = unpacked.alpha_beta, unpacked.product_with_delta_gamma

    def sum_inputs(self, key: bytes, public_inputs: list[int]) -> bytes:
        """The part of verification that can be done while the device works."""
        with self._limited(key):
            unpacked = self._key(key)
            summed = unpacked.pairing.encode(unpacked.pairing.curve.g1, sum_inputs(unpacked, public_inputs))
            # A product of pairings cannot be sent to another process, so it waits here for the proof.
            self._statement(unpacked, summed)
            return summed

    def assemble(self, key: bytes, sums: Sums, public_inputs: PublicInputs) -> tuple[bytes, float]:
        """Gives a proof that has passed verification, and the time at which that verification began."""
        try:
            with self._limited(key):
                proof = assemble(self._key(key), sums)
        except InputError as error:
            raise ProofError(f"a sum is {error}") from None
        assembled = clock.now()
        self.verify(key, public_inputs, proof)
        return proof, assembled

    def verify(self, key: bytes, public_inputs: PublicInputs, proof: bytes) -> None:
        with self._limited(key):
            unpacked = self._key(key)
            if isinstance(public_inputs, bytes):
                verify_against(unpacked, self._statement(unpacked, public_inputs), proof)
            else:
                verify(unpacked, public_inputs, proof)

    @contextmanager
    def _limited(self, key: bytes) -> Iterator[None]:
        seconds, thread = _MOST_CPU_SECONDS + _CPU_SECONDS_A_KEY_BYTE * len(key), threading.get_ident()
        self._cpu_limits[thread] = time.process_time() + seconds
        try:
            yield
        finally:
            del self._cpu_limits[thread]


def _statement(key: VerifyingKey, input_sum: bytes) -> Statement:
    return statement_ahead(key, key.pairing.decode(key.pairing.curve.g1, input_sum))
