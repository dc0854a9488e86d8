"""Every back end's scalar primitives, against Python integers."""

import itertools
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.oracle import R

from engine.r1cs.wires import to_members
from engine.scalars import to_integers, to_scalars

EDGES = [
    0,
    1,
    2,
    R - 1,
    R - 2,
    R // 2,
    R // 2 + 1,
    2**32 - 1,
    2**64,
    2**192 - 1,
    2**254,
    2**254 - 1,
    2**256 % R,
]
scalars = st.sampled_from(EDGES) | st.integers(0, R - 1)


def put(backend, values):
    return backend.put(to_scalars(values))


def read(backend, array):
    return to_integers(backend.get(array))


def random_scalars(count):
    rng = random.Random(count)
    return [rng.randrange(R) for _ in range(count)]


def bit_reversed(index, bits):
    return int(f"{index:0{bits}b}"[::-1], 2)


def evaluate(coefficients, x):
    total = 0
    for coefficient in reversed(coefficients):
        total = (total * x + coefficient) % R
    return total


def test_products(backend):
    pairs = list(itertools.product(EDGES + random_scalars(20), repeat=2))
    out = backend.scalars(len(pairs))
    backend.multiply(out, *(put(backend, side) for side in zip(*pairs, strict=True)))
    assert read(backend, out) == [a * b % R for a, b in pairs]


@given(st.lists(st.tuples(scalars, scalars), max_size=9), scalars, scalars)
def test_combinations(backend, pairs, x, y):
    a, b = (put(backend, [pair[side] for pair in pairs]) for side in (0, 1))
    backend.combine(a, x, a, -y, b)
    assert read(backend, a) == [(x * u - y * v) % R for u, v in pairs]


@pytest.mark.parametrize("count", [0, 1, 2, 7, 1025])
@pytest.mark.parametrize("base", [0, 1, R - 1, 3**150])
def test_powers(backend, base, count):
    assert read(backend, backend.powers(base, count, 5)) == [5 * pow(base, i, R) % R for i in range(count)]


@pytest.mark.parametrize("bits", [0, 1, 4, 9])
def test_bit_reversal(backend, bits):
    values = put(backend, range(2**bits))
    backend.bit_reverse(values)
    assert read(backend, values) == [bit_reversed(i, bits) for i in range(2**bits)]


def test_keeping_members(backend):
    is_member = np.random.default_rng(1).random(101) < 0.4
    kept = backend.keep_members(
        put(backend, range(101)), backend.put(to_members(is_member)), int(is_member.sum())
    )
    assert read(backend, kept) == np.flatnonzero(is_member).tolist()


def test_first_difference(backend):
    values = random_scalars(999)
    changed = [value ^ (i in (300, 700)) << 200 for i, value in enumerate(values)]
    assert backend.first_difference(put(backend, values), put(backend, values)) is None
    assert backend.first_difference(put(backend, values), put(backend, changed)) == 300


@pytest.mark.parametrize("coset", [False, True])
@pytest.mark.parametrize("bits", [0, 1, 2, 5, 8, 9, 10, 11, 12, 13, 15])
def test_ntt_evaluates_and_inverts(backend, bits, coset, monkeypatch):
    monkeypatch.setattr(backend, "twiddle_bits", 11)
    size = 2**bits
    coefficients = (
        (EDGES + random_scalars(size))[-size:] if bits < 5 else (EDGES + random_scalars(size))[:size]
    )
    values, twiddles = put(backend, coefficients), backend.twiddles(size)
    backend.ntt(values, twiddles, coset=coset)
    root, evaluations = pow(7, (R - 1) // (2 * size), R), read(backend, values)
    for place in {0, size - 1, *random.Random(0).choices(range(size), k=24)}:
        assert evaluations[place] == evaluate(
            coefficients, pow(root, 2 * bit_reversed(place, bits) + coset, R)
        )
    backend.ntt(values, twiddles, inverse=True, coset=coset)
    assert read(backend, values) == [size * value % R for value in coefficients]


@pytest.mark.heavy
@pytest.mark.parametrize("coset", [False, True])
def test_ntt_of_three_passes(fast_backend, coset):
    bits, base = 21, 3**150
    size = 2**bits
    values, twiddles = fast_backend.powers(base, size), fast_backend.twiddles(size)
    fast_backend.ntt(values, twiddles, coset=coset)
    root, evaluations = pow(7, (R - 1) // (2 * size), R), fast_backend.get(values)
    for place in random.Random(0).choices(range(size), k=200):
        ratio = base * pow(root, 2 * bit_reversed(place, bits) + coset, R)
        assert to_integers(evaluations[place : place + 1]) == [
            (pow(ratio, size, R) - 1) * pow(ratio - 1, -1, R) % R
        ]
    fast_backend.ntt(values, twiddles, inverse=True, coset=coset)
    assert fast_backend.first_difference(values, fast_backend.powers(base, size, size)) is None


def test_ntt_refuses_other_lengths(backend):
    with pytest.raises(ValueError, match="power of two"):
        backend.ntt(backend.scalars(3), backend.twiddles(4))
    with pytest.raises(ValueError, match="shorter"):
        backend.ntt(backend.scalars(8), backend.twiddles(4))


@pytest.mark.parametrize("bits", [0, 1, 4, 11])
def test_a_derivative_and_its_transpose(backend, bits):
    size, rng = 2**bits, random.Random(bits)
    terms = {degree: rng.randrange(R) for degree in (0, size - 1, size // 2, rng.randrange(size))}
    points = [pow(backend.field.root_of_unity(size), i, R) for i in range(size)]
    values = [sum(k * pow(x, degree, R) for degree, k in terms.items()) % R for x in points]
    factor, twiddles = backend.derivative_factor(size), backend.twiddles(size)
    expected = [factor * sum(d * k * pow(x, d, R) for d, k in terms.items()) % R for x in points]
    backend.differentiate(derivative := put(backend, values), twiddles)
    assert read(backend, derivative) == expected

    weights = random_scalars(size)
    backend.differentiate(transposed := put(backend, weights), twiddles, transposed=True)
    assert (
        np.dot(*np.array([read(backend, transposed), values], object)) % R
        == np.dot(*np.array([weights, expected], object)) % R
    )
