"""Every back end's group primitives, against py_ecc. Each point's logarithm is known, so a sum's is too."""

import functools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.oracle import Q, R, multiple
from support.variants import each_fast_way_to_add, each_way_to_add

from engine.backends.point_vectors import PointVectors
from engine.curves import BLS12_381
from engine.r1cs.wires import ABSENT, to_members
from engine.scalars import to_scalars

_rng = random.Random(0)
X, Y, *OTHERS = (_rng.randrange(R) for _ in range(8))
LOGARITHMS = [0, 1, 2, X, R - X, Y, R - Y, *OTHERS]


@pytest.fixture(params=["g1", "g2"], scope="session")
def group(request):
    return getattr(BLS12_381, request.param)


def decode(backend, group, encoded):
    points = backend.points(group, len(encoded) // group.point_bytes)
    return points, backend.decode_points(group, np.frombuffer(encoded, np.uint8), points)


def load(backend, group, logarithms):
    points, bad = decode(backend, group, b"".join(multiple(group, k) for k in logarithms))
    assert bad is None
    return points


def check_msm(backend, group, logarithms, scalars):
    total = backend.msm(group, load(backend, group, logarithms), backend.put(to_scalars(scalars)))
    assert total == multiple(group, sum(k * s for k, s in zip(logarithms, scalars, strict=True)))


def many(count, seed):
    rng = random.Random(seed)
    return rng.choices(LOGARITHMS, k=count), [rng.randrange(R) for _ in range(count)]


MSM_CASES = {
    "empty": ([], []),
    "one point": ([X], [Y]),
    "the identity": ([0], [X]),
    "scalar 0": ([X], [0]),
    "scalar 1": ([X], [1]),
    "scalar r - 1": ([X], [R - 1]),
    "equal points": ([X, X], [Y, Y]),
    "opposite points": ([X, R - X], [Y, Y]),
    "opposite scalars": ([X, X, Y], [Y, R - Y, 1]),
    "equal buckets": ([X, X], [1, 2]),
    "extreme digits": ([1, 2, X, Y, 1], [2**254 - 1, 2**254, int("8" * 63, 16), int("7" * 63, 16), 2**128]),
    "around half the order": ([X, Y, 2, 1], [R // 2, R // 2 + 1, R - 8, R - 2**64]),
    "each small digit": (many(33, 10)[0], [k % R for k in range(-16, 17)]),
    "odd length": many(77, 1),
    "all scalars equal": (many(333, 2)[0], [Y] * 333),
    "all points and scalars equal": ([X] * 129, [R - 1] * 129),
    "bits": (many(201, 3)[0], [s & 1 for s in many(201, 3)[1]]),
}


@pytest.mark.parametrize("case", MSM_CASES)
@each_way_to_add
def test_msm(backend, group, case):
    check_msm(backend, group, *MSM_CASES[case])


@pytest.mark.parametrize("case", MSM_CASES)
def test_the_host_sums_a_short_msm_by_buckets_too(cpu, monkeypatch, group, case):
    monkeypatch.setattr("engine.backends.cpu_msm._LONGEST_SHORT", -1)
    check_msm(cpu, group, *MSM_CASES[case])


@each_way_to_add
@settings(max_examples=10)
@given(
    st.lists(
        st.tuples(st.sampled_from(LOGARITHMS), st.sampled_from([0, 1, R - 1, X]) | st.integers(0, R - 1))
    )
)
def test_any_msm(backend, pairs):
    check_msm(backend, BLS12_381.g1, [k for k, _ in pairs], [s for _, s in pairs])


@each_way_to_add
def test_msm_by_index(backend, group):
    index, scalars = [5, ABSENT, 3, 3, 12, ABSENT, 0], many(7, 4)[1]
    points = load(backend, group, LOGARITHMS)
    total = backend.msm(
        group, points, backend.put(to_scalars(scalars)), backend.put(np.array(index, np.uint32))
    )
    assert total == multiple(
        group, sum(LOGARITHMS[i] * s for i, s in zip(index, scalars, strict=True) if i != ABSENT)
    )


@each_way_to_add
def test_msm_a_few_windows_at_a_time(backend):
    check_msm(backend.with_msm_memory(100_000), BLS12_381.g1, *many(99, 5))


@each_way_to_add
def test_msm_of_a_few_scalars_among_zeros(backend):
    """A block of the GPU's sort then spans more buckets than it has counters for."""
    logarithms, scalars = many(3001, 9)
    check_msm(backend, BLS12_381.g1, logarithms, [s * (i % 100 == 0) for i, s in enumerate(scalars)])


def test_msm_refuses_unequal_lengths(backend, group):
    with pytest.raises(ValueError, match="as many scalars"):
        backend.msm(group, load(backend, group, [1, 2]), backend.scalars(3))


@each_way_to_add
def test_msm_with_more_buckets_than_threads(backend):
    check_msm(backend, BLS12_381.g1, *many(1501, 6))


@each_fast_way_to_add
def test_msm_of_few_distinct_points_over_many_batches(fast_backend, group):
    """Most additions here meet an equal point, an opposite one or the identity."""
    count, rng = 9001, random.Random(8)
    index, scalars = rng.choices(range(7), k=count), rng.choices([1, R - 1, X, R - X, Y], k=count)
    points, put = load(fast_backend, group, LOGARITHMS), fast_backend.put
    total = fast_backend.msm(group, points, put(to_scalars(scalars)), put(np.array(index, np.uint32)))
    assert total == multiple(group, sum(LOGARITHMS[i] * s for i, s in zip(index, scalars, strict=True)))


@functools.cache
def multiples_by_powers(backend, group, count):
    return backend.multiply_base(backend.tabulate_generator(group, count), backend.powers(X, count))


@pytest.mark.heavy
@pytest.mark.parametrize("scalars", ["uniform", "equal", "small"])
@each_fast_way_to_add
def test_long_msm(fast_backend, group, scalars):
    backend, count = fast_backend, 70_001
    points = multiples_by_powers(backend, group, count)
    values = {"uniform": many(count, 7)[1], "equal": [Y] * count, "small": [i % 5 for i in range(count)]}[
        scalars
    ]
    expected = 0
    for value in reversed(values):
        expected = (expected * X + value) % R
    assert backend.msm(group, points, backend.put(to_scalars(values))) == multiple(group, expected)


@pytest.mark.parametrize(
    ("wires", "density"), [(1, 0), (1, 1), (31, 0.5), (64, 1), (999, 0), (9001, 0.5), (4001, 1)]
)
@each_way_to_add
def test_subset_sum(backend, group, wires, density):
    rng = np.random.default_rng(wires)
    is_member, is_set = rng.random(wires) < (0.8 if wires > 1 else density), rng.random(wires) < density
    logarithms = many(int(is_member.sum()), wires)[0]
    bits, members = backend.put(to_members(is_set)[:, 0]), backend.put(to_members(is_member))
    total = backend.start_subset_sum(group, load(backend, group, logarithms), bits, members)()
    assert total == multiple(
        group, sum(k for k, chosen in zip(logarithms, is_set[is_member], strict=True) if chosen)
    )


@pytest.fixture(scope="session")
def table(backend, group):
    return backend.tabulate_generator(group, 1)


@pytest.mark.parametrize(
    "scalars", [[], [0], [1], [R - 1, 0, 2**254, 128, 2**255 - 2**248 - 1 - R // 2, *LOGARITHMS] * 5]
)
def test_multiples_of_the_generator(backend, group, table, scalars):
    points = backend.multiply_base(table, backend.put(to_scalars(scalars)))
    assert backend.encode_points(group, points).tobytes() == b"".join(multiple(group, s) for s in scalars)


def _plus_modulus(point):
    return point[:-48] + (int.from_bytes(point[-48:]) + Q).to_bytes(48)


BAD_POINTS = {
    "off the curve": lambda point: point[:-1] + bytes([point[-1] ^ 1]),
    "outside the field": _plus_modulus,
    "compressed": lambda point: bytes([point[0] | 0x80]) + point[1:],
    "identity with coordinates": lambda point: b"\x40" + point[1:],
    "all zeros": lambda point: bytes(len(point)),
}


@pytest.mark.parametrize("fault", BAD_POINTS)
def test_decoding_finds_the_first_bad_point(backend, group, fault):
    good = multiple(group, X)
    bad = BAD_POINTS[fault](good)
    assert decode(backend, group, good * 3 + bad + good + bad)[1] == 3
    # The host reads eight points at a time, unless one of them is unusual.
    assert decode(backend, group, good * 5 + group.identity + good * 15 + bad + good * 9 + bad)[1] == 21


@each_way_to_add
def test_a_subset_sum_subtracts_the_bits_of_its_base(backend, group):
    rng, (logarithms, _) = np.random.default_rng(0), many(200, 0)
    bits, base = rng.integers(2, size=(2, 200))
    packed = [backend.put(to_members(each.astype(bool))[:, 0]) for each in (bits, base)]
    members = backend.put(to_members(np.ones(200, bool)))
    total = backend.start_subset_sum(group, load(backend, group, logarithms), packed[0], members, packed[1])()
    assert total == multiple(
        group, sum(k * int(change) for k, change in zip(logarithms, bits - base, strict=True))
    )


Z = 0xD201000000010000
"""The curve's parameter. A scalar is split into its quotient and remainder by the square of this."""
SPLIT_EDGES = [
    0,
    1,
    2,
    15,
    16,
    17,
    31,
    2**64,
    Z**2 - 1,
    Z**2,
    Z**2 + 1,
    2 * Z**2,
    Z**3,
    2**128,
    2**253,
    R // 2,
    X,
]


def assert_points(vectors, points, logarithms):
    backend, group = vectors.backend, BLS12_381.g1
    encoded = backend.encode_points(group, backend.normalise(group, points)).tobytes()
    assert encoded == b"".join(multiple(group, k % R) for k in logarithms)


@pytest.mark.parametrize("run", [1, 32], ids=["fixed windows", "sliding windows"])
def test_points_times_scalars(backend, run):
    vectors, scalars = PointVectors(backend), [sign * k % R for k in SPLIT_EDGES for sign in (1, -1)]
    logarithms = [Y, *[0] * (run - 1)] * len(scalars)
    points = vectors.lift(load(backend, BLS12_381.g1, logarithms))
    # The first product gives the points denominators.
    vectors.scale(points, 3)
    vectors.multiply(points, backend.put(to_scalars(scalars)))
    assert_points(vectors, points, [3 * k * scalars[i // run] for i, k in enumerate(logarithms)])


def test_sums_of_groups_of_any_length(backend):
    vectors, starts = PointVectors(backend), np.cumsum([0, 0, 1, 64, 0, 65, 4200, 2, 0])
    entries = np.random.default_rng(0).integers(len(LOGARITHMS), size=starts[-1])
    sums = vectors.sum_groups(vectors.lift(load(backend, BLS12_381.g1, LOGARITHMS)), starts, entries, 1)
    assert_points(
        vectors, sums, [sum(LOGARITHMS[i] for i in group) for group in np.split(entries, starts[1:-1])]
    )
