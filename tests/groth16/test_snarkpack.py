"""SnarkPack's arithmetic against py_ecc and arkworks. tests/with_reference compares whole aggregates."""

import math
import random

import numpy as np
import pytest
from py_ecc import optimized_bls12_381 as ecc
from support.instructions import INSTRUCTIONS, only
from support.oracle import Q, R, multiple
from support.sectors import g1, g2

from engine.errors import InputError
from engine.groth16.snarkpack.target_group import Gt, pairing_products, product_of_powers
from engine.groth16.snarkpack.vectors import G1, G2, PAIRING, Vectors

X = 0xD201000000010000


@pytest.fixture(params=INSTRUCTIONS)
def vectors(request):
    with only(request.param):
        yield Vectors()


def pairing_of_generators(vectors):
    return pairing_products(vectors.of(G1, [g1(1)])[None], vectors.of(G2, [g2(1)]))[0]


def test_the_pairing_is_a_power_of_py_eccs():
    """py_ecc leaves out the sign of the curve's parameter, and blst's factor 3."""
    assert in_py_ecc(pairing_of_generators(Vectors())) * ecc.pairing(ecc.G2, ecc.G1) ** 3 == ecc.FQ12.one()


@pytest.mark.parametrize("count", [1, 3, 8, 21, 272])
def test_products_of_pairings_are_bilinear(vectors, count):
    chance = random.Random(count)
    *rows, right = ([chance.randrange(1, R) for _ in range(count)] for _ in range(3))
    in_g1 = np.stack([vectors.of(G1, map(g1, row)) for row in rows])
    exponents = [sum(a * b for a, b in zip(row, right, strict=True)) % R for row in rows]
    expected = [product_of_powers([pairing_of_generators(vectors)], [each]) for each in exponents]
    assert pairing_products(in_g1, vectors.of(G2, map(g2, right))) == expected


@pytest.mark.parametrize(("group", "point"), [(G1, g1), (G2, g2)], ids=["G1", "G2"])
@pytest.mark.parametrize("factor", [1, 2, X**2, R - 2, random.Random(0).randrange(R)])
def test_folding(vectors, group, point, factor):
    """The two halves have a run of equal points, as padding makes them."""
    low, high = [*range(3, 14)], [*range(3, 11), 20, 21, 22]
    (folded,) = vectors.folded(group, vectors.of(group, map(point, low + high))[None], factor)
    assert vectors.points(group, folded) == [point(a + factor * b) for a, b in zip(low, high, strict=True)]
    assert PAIRING.encode(group, vectors.points(group, folded)[0]) == multiple(group, 3 + 3 * factor)


def test_only_values_of_the_pairing_are_decompressed():
    value = product_of_powers([pairing_of_generators(Vectors())], [12345])
    data = value.compressed()
    assert Gt.from_compressed(data) == value
    alias = (int.from_bytes(data[:48], "little") + Q).to_bytes(48, "little") + data[48:]
    for bad, cause in (
        (alias, "outside the field"),
        (bytes(288), "not a value"),
        (data[48:] + data[:48], "not a"),
    ):
        with pytest.raises(InputError, match=cause):
            Gt.from_compressed(bad)


def in_py_ecc(value):
    """In its basis u = w⁶ − 1."""
    data = bytes(value)
    values, ours = [int.from_bytes(data[at : at + 48], "little") for at in range(0, 576, 48)], [0] * 12
    for power, real, imaginary in zip((0, 2, 4, 1, 3, 5), values[::2], values[1::2], strict=True):
        ours[power], ours[power + 6] = (real - imaginary) % Q, imaginary
    return ecc.FQ12(ours)


@pytest.mark.parametrize("exponent", [0, 1, X - 1, X, X**3, R - 1, R, random.Random(1).randrange(R)])
def test_powers_are_py_eccs(exponent):
    base = pairing_of_generators(Vectors())
    assert in_py_ecc(product_of_powers([base, base], [exponent, 1])) == in_py_ecc(base) ** (exponent + 1)


def test_an_element_of_the_cyclotomic_subgroup_with_another_order_is_refused():
    assert math.gcd(Q**4 - Q**2 + 1, Q + X) == R
    of_norm_one = (ecc.FQ12([5, 1, *[0] * 10])) / ecc.FQ12([5, -1, *[0] * 10])
    cyclotomic = of_norm_one ** (Q**2 + 1)
    even, odd = (ecc.FQ12([c * (i % 2 == part) for i, c in enumerate(cyclotomic.coeffs)]) for part in (0, 1))
    g = [int(c) for c in ((even + ecc.FQ12.one()) * ecc.FQ12([0, 1, *[0] * 10]) / odd).coeffs]
    parts = [part for power in (0, 2, 4) for part in ((g[power] + g[power + 6]) % Q, g[power + 6])]
    with pytest.raises(InputError, match="not a value"):
        Gt.from_compressed(b"".join(part.to_bytes(48, "little") for part in parts))
