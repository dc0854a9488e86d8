"""BN254 on every back end, and its pairing, against py_ecc."""

import functools
import itertools
import math
import operator
import random

import numpy as np
import pytest
from py_ecc import optimized_bn128 as ecc
from support.instructions import INSTRUCTIONS, only
from support.variants import each_way_to_add

from engine import _native
from engine.backends.cuda import CudaBackend
from engine.backends.nvrtc import kernel_names
from engine.curves import BN254
from engine.errors import InputError, ProofError
from engine.groth16.endomorphisms import LATTICES
from engine.groth16.keys import VerifyingKey
from engine.groth16.pairings import PAIRINGS
from engine.progress import silent
from engine.r1cs.wires import to_members
from engine.scalars import to_integers, to_scalars
from engine.workers.verification import VerificationWorker

R, Q, PAIRING = ecc.curve_order, ecc.field_modulus, PAIRINGS["bn128"]
G1, G2 = BN254.g1, BN254.g2
_rng = random.Random(0)
X, Y, Z = (_rng.randrange(R) for _ in range(3))
LOGARITHMS = [0, 1, 2, X, R - X, Y, Z]
EDGES = [0, 1, 2, R - 1, R - 2, R // 2, 2**32 - 1, 2**64, 2**253, 2**253 - 1, 2**256 % R, X]
each_group = pytest.mark.parametrize("group", [G1, G2], ids=["g1", "g2"])


def encode(group, point):
    if ecc.is_inf(point):
        return group.identity
    parts = [part for c in ecc.normalize(point) for part in (c.coeffs[::-1] if group == G2 else [c])]
    return b"".join(int(part).to_bytes(32) for part in parts)


@functools.cache
def multiple(group, scalar):
    return encode(group, ecc.multiply(ecc.G1 if group == G1 else ecc.G2, scalar % R))


@pytest.fixture(scope="session")
def bn(backend):
    if isinstance(backend, CudaBackend):
        backend.device.load_kernels(kernel_names(BN254), silent)
    return backend.over(BN254.scalars)


def load(bn, group, logarithms):
    points = bn.points(group, len(logarithms))
    encoded = b"".join(multiple(group, k) for k in logarithms)
    assert bn.decode_points(group, np.frombuffer(encoded, np.uint8), points) is None
    return points


def test_the_constants():
    assert (BN254.modulus, BN254.scalars.order) == (Q, R)
    assert (G1.generator, G2.generator) == (multiple(G1, 1), multiple(G2, 1))


def test_products(bn):
    pairs = list(itertools.product(EDGES, EDGES))
    a, b = (bn.put(to_scalars(side)) for side in zip(*pairs, strict=True))
    bn.multiply(a, a, b)
    assert to_integers(bn.get(a)) == [x * y % R for x, y in pairs]


@pytest.mark.parametrize("size", [1, 2, 64, 4096])
def test_the_coset_is_the_odd_powers_in_order(bn, size):
    coefficients = random.Random(size).choices(EDGES, k=size)
    values, root = bn.put(to_scalars(coefficients)), pow(5, (R - 1) // (2 * size), R)
    bn.ntt(values, bn.twiddles(size), coset=True)
    bn.bit_reverse(values)
    found = to_integers(bn.get(values))
    for i in {0, size // 3, size // 2, size - 1}:
        point = pow(root, 2 * i + 1, R)
        assert found[i] == functools.reduce(lambda total, c: (total * point + c) % R, coefficients[::-1], 0)


@each_group
@pytest.mark.parametrize(
    "scalars", [EDGES, [0, 1], [0] * 50 + [1] * 50 + [X]], ids=["any", "bits", "mostly bits"]
)
@each_way_to_add
def test_msm(bn, group, scalars):
    rng = random.Random(1)
    logarithms, scalars = rng.choices(LOGARITHMS, k=700), rng.choices(scalars, k=700)
    total = bn.msm(group, load(bn, group, logarithms), bn.put(to_scalars(scalars)))
    assert total == multiple(group, sum(k * s for k, s in zip(logarithms, scalars, strict=True)))


@each_group
@each_way_to_add
def test_msm_of_distinct_points(bn, group):
    count = 300
    points = bn.multiply_base(bn.tabulate_generator(group, count), bn.powers(X, count))
    total = bn.msm(group, points, bn.powers(Y, count))
    assert total == multiple(group, sum(pow(X * Y, i, R) for i in range(count)))


@each_group
@each_way_to_add
def test_subset_sum(bn, group):
    logarithms, bits = random.Random(2).choices(LOGARITHMS, k=320), np.random.default_rng(0).random(320) < 0.5
    chosen, members = to_members(bits)[:, 0], to_members(np.ones(320, bool))
    total = bn.start_subset_sum(group, load(bn, group, logarithms), bn.put(chosen), bn.put(members))()
    assert total == multiple(group, sum(itertools.compress(logarithms, bits)))


@each_group
def test_points_off_the_curve_or_out_of_the_field_are_found(bn, group):
    good = bn.get(load(bn, group, LOGARITHMS))
    assert bn.check_points(group, bn.put(good)) is None
    flipped, unreduced, no_y = good.copy(), good.copy(), good.copy()
    flipped[3, 0] ^= 1
    unreduced[4, :4] = to_scalars([to_integers(good[4:5, :4])[0] + Q])[0]
    no_y[5, group.point_words // 2 :] = 0
    assert [bn.check_points(group, bn.put(points)) for points in (flipped, unreduced, no_y)] == [3, 4, 5]


@pytest.fixture(params=INSTRUCTIONS)
def instructions(request):
    with only(request.param):
        yield


@pytest.mark.parametrize(("group", "eigenvalue", "bits"), [(G1, Q**10, 127), (G2, Q, 65)], ids=["g1", "g2"])
def test_a_scalar_splits_into_short_parts(group, eigenvalue, bits):
    rng = random.Random(3)
    for scalar in [*EDGES, *(rng.randrange(R) for _ in range(200))]:
        parts = LATTICES[group].split(scalar)
        assert sum(part * eigenvalue**i for i, part in enumerate(parts)) % R == scalar
        assert all(min(part, R - part) < 2**bits for part in parts)


@each_group
@pytest.mark.usefixtures("instructions")
@pytest.mark.parametrize("scalar", [*EDGES, Q % R, Q**10 % R])
def test_single_points(group, scalar):
    point = PAIRING.decode(group, multiple(group, Y))
    total = PAIRING.add(group, [PAIRING.scalar_multiply(group, point, scalar), point])
    assert PAIRING.encode(group, total) == multiple(group, Y * scalar + Y)


def is_one(pairs):
    g1, g2 = (
        [PAIRING.decode(group, multiple(group, pair[i])) for pair in pairs]
        for i, group in enumerate((G1, G2))
    )
    values = set()
    for name in INSTRUCTIONS[: _native.instructions().value + 1]:
        with only(name):
            values.add(bytes(PAIRING.product(g1, g2)))
            for walked in {0, len(g2) // 2, max(len(g2) - 2, 0)}:
                values.add(bytes(PAIRING.product_ending_in(g2[walked:])(g1, g2[:walked])))
    (value,) = values
    return value == (2**256 % Q).to_bytes(12 * 32, "little")


@pytest.mark.parametrize("off_by", [0, 1])
def test_the_pairing_check_agrees_with_py_ecc(off_by):
    pairs, product = [(X, Y), (R - 1, X * Y + off_by)], ecc.FQ12.one()
    for a, b in pairs:
        product *= ecc.pairing(ecc.multiply(ecc.G2, b % R), ecc.multiply(ecc.G1, a), final_exponentiate=False)
    assert is_one(pairs) == (ecc.final_exponentiate(product) == ecc.FQ12.one()) == (off_by == 0)


def test_pairs_with_the_identity_come_to_one():
    assert is_one([])
    assert is_one([(0, X), (Y, 0)])


@pytest.mark.parametrize("seed", [*range(11), 24])
def test_the_pairing_is_bilinear_and_not_degenerate(seed):
    rng = random.Random(seed)
    pairs = [(rng.choice(LOGARITHMS), rng.choice(LOGARITHMS)) for _ in range(seed)]
    total = sum(a * b for a, b in pairs)
    assert is_one([*pairs, (-total, 1)])
    assert not is_one([*pairs, (rng.choice(LOGARITHMS[1:]) - total, 1)])


@each_group
@pytest.mark.usefixtures("instructions")
@pytest.mark.parametrize("count", [0, 2, 8, 9, 129])
def test_a_few_multiples_add_up(group, count):
    rng = random.Random(count)
    for _ in range(10):
        logarithms, scalars = rng.choices(LOGARITHMS, k=count), rng.choices([0, 1, R - 1, X, Y], k=count)
        total = PAIRING.msm(group, [PAIRING.decode(group, multiple(group, k)) for k in logarithms], scalars)
        assert PAIRING.encode(group, total) == multiple(group, sum(map(operator.mul, logarithms, scalars)))


COFACTOR_PRIMES = 10069, 5864401, 1875725156269, 197620364512881247228717050342013327560683201906968909


@functools.cache
def point_of_order(order):
    for x in (ecc.FQ2([k, 1]) for k in itertools.count()):
        # A square root, where the prime is 3 modulo 4.
        square = x**3 + ecc.b2
        half = square ** ((Q - 3) // 4)
        y = (half * half * square + ecc.FQ2.one()) ** ((Q - 1) // 2) * half * square
        if y * y == square:
            break
    return ecc.multiply((x, y, ecc.FQ2.one()), R * (2 * Q - R) // order)


@pytest.mark.usefixtures("instructions")
@pytest.mark.parametrize("order", COFACTOR_PRIMES)
def test_a_point_of_the_twist_outside_g2_is_refused(order):
    """The check is linear and the twist's group is cyclic, so a point of each prime order suffices."""
    assert math.prod(COFACTOR_PRIMES) == 2 * Q - R
    point = point_of_order(order)
    assert not ecc.is_inf(point)
    for outside in (point, ecc.add(point, ecc.G2)):
        with pytest.raises(InputError, match="outside the subgroup"):
            PAIRING.decode(G2, encode(G2, outside))
        with pytest.raises(InputError, match="outside the subgroup"):
            PAIRING.from_proof(G2, encode(G2, outside))


@pytest.mark.parametrize("order", COFACTOR_PRIMES[1:])
def test_a_sum_outside_g2_gives_no_proof(order):
    alpha, beta, gamma, delta, constant, a, b = range(2, 9)
    points = [(G1, alpha), (G1, beta), (G2, beta), (G2, gamma), (G1, delta), (G2, delta)]
    encoded = b"".join(multiple(*point) for point in points) + (1).to_bytes(4) + multiple(G1, constant)
    key = VerifyingKey.from_bytes(encoded, BN254).packed
    c = ((alpha + a) * (beta + b) - alpha * beta - constant * gamma) * pow(delta, -1, R)
    sums = {"a": [multiple(G1, a)], "b_g2": [multiple(G2, b)], "h": [multiple(G1, c)], "l": []}
    assert len(VerificationWorker().assemble(key, sums, [])[0]) == 256
    sums["b_g2"].append(encode(G2, point_of_order(order)))
    with pytest.raises(ProofError, match="B is a point outside the subgroup"):
        VerificationWorker().assemble(key, sums, [])
