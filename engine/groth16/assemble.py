"""From the device's sums to a blinded proof."""

import secrets

from engine.groth16.keys import VerifyingKey
from engine.groth16.pairings import Point
from engine.groth16.verify import write_proof

Sums = dict[str, list[bytes]]
"""For each query, encoded points that add up to its share of a proof.

They are not blinded, so anyone could test a guess of the witness against them. They must stay on the host.
"""


def assemble(key: VerifyingKey, sums: Sums) -> bytes:
    """Blinds the sums into a proof, which is not yet verified. A sum that is no point is an InputError.

    Verification checks the subgroups of the proof's points, so those of the sums are not checked too.
    """
    pairing, g1, g2 = key.pairing, key.pairing.curve.g1, key.pairing.curve.g2
    a = pairing.add(g1, [key.alpha_g1, pairing.decode_sum(g1, sums["a"])])
    b = pairing.add(g2, [key.beta_g2, pairing.decode_sum(g2, sums["b_g2"])])
    c = pairing.decode_sum(g1, [*sums["h"], *sums["l"]])
    return write_proof(pairing, randomise(key, a, b, c))


def randomise(key: VerifyingKey, a: Point, b: Point, c: Point) -> list[Point]:
    """Turns a valid proof into a uniformly random one of the same statement: (A/u, u·(B + v·δ), C + v·A).

    This is theorem 3 of eprint 2020/811. Unlike Groth's own blinding, it needs no B in G1.
    """
    pairing, curve = key.pairing, key.pairing.curve
    g1, g2, add, times = curve.g1, curve.g2, pairing.add, pairing.scalar_multiply
    if pairing.encode(g1, a) == g1.identity:
        # No multiple of the identity is random. Then e(A, B) is 1, and so is e(δ, 0), which can stand for it.
        a, b = key.delta_g1, add(g2, [])
    u, v = 1 + secrets.randbelow(curve.scalars.order - 1), secrets.randbelow(curve.scalars.order)
    return [
        times(g1, a, curve.scalars.inverse(u)),
        pairing.msm(g2, [b, key.delta_g2], [u, u * v % curve.scalars.order]),
        add(g1, [c, times(g1, a, v)]),
    ]
