"""The verifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engine.curves import Group
from engine.errors import InputError, ProofError
from engine.groth16.pairings import Comparison, Pairing, Point

if TYPE_CHECKING:
    from engine.specs import Task


@dataclass(frozen=True, eq=False)
class Verifier:
    """The points of a key that verification needs."""

    pairing: Pairing
    alpha_g1: Point
    beta_g2: Point
    gamma_g2: Point
    delta_g2: Point
    inputs: list[Point]


def proof_groups(pairing: Pairing) -> dict[str, Group]:
    return {"A": pairing.curve.g1, "B": pairing.curve.g2, "C": pairing.curve.g1}


def proof_bytes(pairing: Pairing) -> int:
    return sum(map(pairing.bytes_in_proof, proof_groups(pairing).values()))


def write_proof(pairing: Pairing, points: Sequence[Point]) -> bytes:
    return b"".join(map(pairing.to_proof, proof_groups(pairing).values(), points))


def read_proof(pairing: Pairing, proof: bytes) -> list[Point]:
    """A, B and C, each in its subgroup and not the identity."""
    if len(proof) != proof_bytes(pairing):
        raise ProofError(
            f"a proof on {pairing.curve.name} has {proof_bytes(pairing)} bytes, not {len(proof)}"
        )
    points = []
    for name, group in proof_groups(pairing).items():
        size = pairing.bytes_in_proof(group)
        try:
            points.append(pairing.from_proof(group, proof[:size]))
        except InputError as error:
            raise ProofError(f"{name} is {error}") from None
        proof = proof[size:]
    return points


def check_inputs(key: Verifier, inputs: Sequence[int]) -> None:
    if len(inputs) + 1 != len(key.inputs):
        raise InputError(f"the key is for {len(key.inputs) - 1} public inputs, not {len(inputs)}")
    order = key.pairing.curve.scalars.order
    if not all(0 <= value < order for value in inputs):
        raise ProofError("a public input is outside the field")


def verify(key: Verifier, inputs: Sequence[int], proof: bytes) -> None:
    """Raises ProofError unless the proof is valid. `inputs` leaves out the constant one."""
    verify_against(key, statement_of(key, sum_inputs(key, inputs)), proof)


def sum_inputs(key: Verifier, inputs: Sequence[int]) -> Point:
    """The one point through which the public inputs enter the check. It needs no proof."""
    check_inputs(key, inputs)
    return key.pairing.msm(key.pairing.curve.g1, key.inputs, [1, *inputs])


def statement_of(key: Verifier, input_sum: Point, is_ahead: bool = False) -> Comparison:
    """The side of the equation that needs no proof: e(α, β) · e(inputs, γ).

    Computing it ahead costs a final exponentiation of its own, and so pays only while the proof is awaited.
    """
    fix = key.pairing.computed_product if is_ahead else key.pairing.deferred_product
    return fix([key.alpha_g1, input_sum], [key.beta_g2, key.gamma_g2])


def verify_against(key: Verifier, statement: Comparison, proof: bytes) -> None:
    a, b, c = read_proof(key.pairing, proof)
    if not statement([a, key.pairing.negate(c)], [b, key.delta_g2]):
        raise ProofError("the pairing check fails")


def verify_partitions(key: Verifier, task: "Task", proof: bytes) -> None:
    each = proof_bytes(key.pairing)
    if len(proof) != each * task.partitions:
        raise ProofError(f"it has {len(proof):,} bytes, and this statement's has {each * task.partitions:,}")
    for partition in range(task.partitions):
        try:
            verify(key, task.public_inputs(partition), proof[partition * each :][:each])
        except ProofError as error:
            raise ProofError(f"partition {partition}: {error}") from None
