"""BLS12-381 by py_ecc, which shares no code with the prover or the verifier."""

import functools

from py_ecc import optimized_bls12_381 as ecc

from engine.curves import BLS12_381

R = ecc.curve_order
Q = ecc.field_modulus
GENERATORS = {BLS12_381.g1: ecc.G1, BLS12_381.g2: ecc.G2}


def encode(point):
    """Uncompressed, as in key files."""
    is_g2 = isinstance(point[0], ecc.FQ2)
    if ecc.is_inf(point):
        return b"\x40" + bytes(191 if is_g2 else 95)
    parts = [part for value in ecc.normalize(point) for part in (value.coeffs[::-1] if is_g2 else [value])]
    return b"".join(int(part).to_bytes(48) for part in parts)


def decode(data):
    parts = [int.from_bytes(data[start : start + 48]) for start in range(0, len(data), 48)]
    if len(parts) == 2:
        return (*map(ecc.FQ, parts), ecc.FQ.one())
    return ecc.FQ2(parts[1::-1]), ecc.FQ2(parts[:1:-1]), ecc.FQ2.one()


@functools.cache
def multiple(group, scalar):
    """The encoding of scalar times the group's generator."""
    return encode(ecc.multiply(GENERATORS[group], scalar % R))
