"""The verifier."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engine.curves import Group
from engine.errors import InputError, ProofError
from engine.groth16.pairings import Pairing, Point, Product

if TYPE_CHECKING:
    from engine.specs import Task

Statement = Callable[[Point, Point, Point], bool]
"""Whether A, B and C satisfy e(A, B) = e(α, β) · e(inputs, γ) · e(C, δ), for a key and its inputs."""


@dataclass(frozen=True, eq=False)
class Verifier:
    """The points of a key that verification needs."""

    pairing: Pairing
    alpha_g1: Point
    beta_g2: Point
    gamma_g2: Point
    delta_g2: Point
    inputs: list[Point]

    @functools.cached_property
    def alpha_beta(self) -> object:
        return self.pairing.product([self.alpha_g1], [self.beta_g2])

    @functools.cached_property
    def product_with_delta_gamma(self) -> Product:
        return self.pairing.product_ending_in([self.delta_g2, self.gamma_g2])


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


def statement_of(key: Verifier, input_sum: Point) -> Statement:
    negate, product = key.pairing.negate, key.product_with_delta_gamma
    return lambda a, b, c: product([a, negate(c), negate(input_sum)], [b]) == key.alpha_beta


def statement_ahead(key: Verifier, input_sum: Point) -> Statement:
    """Pairs the inputs now. That costs a final exponentiation, and pays only while the proof is awaited."""
    pairing = key.pairing
    known = pairing.product([key.alpha_g1, input_sum], [key.beta_g2, key.gamma_g2])
    return lambda a, b, c: pairing.product([a, pairing.negate(c)], [b, key.delta_g2]) == known


def verify_against(key: Verifier, statement: Statement, proof: bytes) -> None:
    if not statement(*read_proof(key.pairing, proof)):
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
