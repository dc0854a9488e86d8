"""The verifier. It shares no arithmetic with the prover."""

from collections.abc import Sequence

from py_arkworks_bls12381 import GT, G1Point, G2Point, Scalar

from engine.curves import BLS12_381
from engine.errors import InputError, ProofError
from engine.groth16.keys import VerifyingKey
from engine.groth16.points import Point, decompress
from engine.tasks import Task

PROOF_BYTES = 192


def verify(key: VerifyingKey, inputs: Sequence[int], proof: bytes) -> None:
    """Raises ProofError unless the proof is valid. `inputs` leaves out the constant one."""
    if len(inputs) + 1 != len(key.inputs):
        raise InputError(f"the key is for {len(key.inputs) - 1} public inputs, not {len(inputs)}")
    if not all(0 <= value < BLS12_381.scalars.order for value in inputs):
        raise ProofError("a public input is outside the field")
    if len(proof) != PROOF_BYTES:
        raise ProofError(f"a proof has {PROOF_BYTES} bytes, not {len(proof)}")
    a, b, c = (
        _point(G1Point, "A", proof[:48]),
        _point(G2Point, "B", proof[48:144]),
        _point(G1Point, "C", proof[144:]),
    )
    statement = G1Point.multiexp_unchecked(key.inputs, [Scalar(value) for value in (1, *inputs)])
    if not GT.pairing_check([-a, key.alpha_g1, statement, c], [b, key.beta_g2, key.gamma_g2, key.delta_g2]):
        raise ProofError("the pairing check fails")


def verify_partitions(key: VerifyingKey, task: Task, proof: bytes) -> None:
    if len(proof) != (size := PROOF_BYTES * task.partitions):
        raise ProofError(f"it has {len(proof):,} bytes, and this statement's has {size:,}")
    for partition in range(task.partitions):
        try:
            verify(key, task.public_inputs(partition), proof[partition * PROOF_BYTES :][:PROOF_BYTES])
        except ProofError as error:
            raise ProofError(f"partition {partition}: {error}") from None


def _point(kind: type[Point], name: str, data: bytes) -> Point:
    try:
        return decompress(kind, data)
    except InputError as error:
        raise ProofError(f"{name} is {error}") from None
