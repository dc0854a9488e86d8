"""Verifying an aggregate."""

import math
from collections.abc import Iterable, Sequence

from engine.curves import Group
from engine.errors import ProofError
from engine.groth16.pairings import Point
from engine.groth16.snarkpack.aggregate import Aggregate, Products, padded
from engine.groth16.snarkpack.srs import Srs
from engine.groth16.snarkpack.target_group import Gt, pairing_products, product_of_powers
from engine.groth16.snarkpack.transcript import Transcript
from engine.groth16.snarkpack.vectors import G1, G2, ORDER, PAIRING, Vectors, powers
from engine.groth16.verify import Verifier, check_inputs


def verify_aggregate(
    key: Verifier,
    srs: Srs,
    inputs: Iterable[Sequence[int]],
    count: int,
    data: bytes,
    context: bytes,
    version: int,
) -> None:
    """Raises a ProofError unless `data` aggregates a valid proof for each of `count` statements."""
    aggregate = Aggregate.from_bytes(data, count)
    whole = aggregate.products
    transcript = Transcript(version, context, whole.ab_commitments + whole.c_commitments)
    transcript.begin(whole)
    for both in aggregate.rounds:
        transcript.fold(both)
    if _followed(aggregate, transcript) != _products_of_folded(aggregate, transcript):
        raise ProofError("it is damaged, or is for other sectors or another order of them")
    if not _keys_are_folded(aggregate, transcript, srs):
        raise ProofError("it was not made with this SRS")

    weights = powers(transcript.r, padded(count))
    weights[count - 1 :] = [sum(weights[count - 1 :])]
    sums = [0] * len(key.inputs)
    for weight, values in zip(weights, inputs, strict=True):
        check_inputs(key, values)
        sums = [total + weight * value for total, value in zip(sums, (1, *values), strict=True)]
    alpha = PAIRING.scalar_multiply(G1, key.alpha_g1, sums[0] % ORDER)
    public = PAIRING.msm(G1, key.inputs, [total % ORDER for total in sums])
    if _pairing([alpha, public, whole.c], [key.beta_g2, key.gamma_g2, key.delta_g2]) != whole.ab:
        raise ProofError("the pairing check fails")


def _followed(aggregate: Aggregate, transcript: Transcript) -> Products:
    """The products that the folded vectors must have, if the whole ones had those that are claimed."""
    terms = [aggregate.products, *(half for both in aggregate.rounds for half in both)]
    exponents = [1, *(each for factor in transcript.folds for each in (pow(factor, -1, ORDER), factor))]
    columns = zip(*((*term.ab_commitments, *term.c_commitments, term.ab) for term in terms), strict=True)
    values = tuple(product_of_powers(column, exponents) for column in columns)
    return Products(
        values[:2], values[2:4], values[4], PAIRING.msm(G1, [term.c for term in terms], exponents)
    )


def _products_of_folded(aggregate: Aggregate, transcript: Transcript) -> Products:
    a, b, c, vs, ws = aggregate.folded
    return Products(
        tuple(_pairing([a, w], [v, b]) for v, w in zip(vs, ws, strict=True)),
        tuple(_pairing([c], [v]) for v in vs),
        _pairing([a], [b]),
        PAIRING.scalar_multiply(G1, c, _evaluated(transcript.key_factors()[0], transcript.r)),
    )


def _keys_are_folded(aggregate: Aggregate, transcript: Transcript, srs: Srs) -> bool:
    """Checks four KZG openings: with s for a secret, that key − f(z) = (s − z) · opening."""
    folded, (of_v, of_w) = aggregate.folded, transcript.key_factors()
    z = transcript.opening_point(folded)
    v_at_z, w_at_z = _evaluated(of_v, z), _evaluated(of_w, z) * pow(z, 2 ** len(of_w), ORDER) % ORDER
    for row, ((g, g_secret), (h, h_secret)) in enumerate(
        zip(srs.powers(G1, 2), srs.powers(G2, 2), strict=True)
    ):
        for_v = (
            [-g, _minus(G1, g_secret, z, g)],
            [_minus(G2, folded.v[row], v_at_z, h), aggregate.v_openings[row]],
        )
        for_w = (
            [_minus(G1, folded.w[row], w_at_z, g), aggregate.w_openings[row]],
            [-h, _minus(G2, h_secret, z, h)],
        )
        if not (PAIRING.pairing_check(*for_v) and PAIRING.pairing_check(*for_w)):
            return False
    return True


def _minus(group: Group, point: Point, scalar: int, generator: Point) -> Point:
    return point - PAIRING.scalar_multiply(group, generator, scalar)


def _evaluated(factors: list[int], point: int) -> int:
    """∏ (1 + factors[j] · X^(2^j)) at a point."""
    return math.prod(1 + factor * pow(point, 2**j, ORDER) for j, factor in enumerate(factors)) % ORDER


def _pairing(g1: list[Point], g2: list[Point]) -> Gt:
    vectors = Vectors()
    return pairing_products(vectors.of(G1, g1)[None], vectors.of(G2, g2))[0]
