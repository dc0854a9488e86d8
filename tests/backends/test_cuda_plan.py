"""How an MSM is divided for cards that the tests do not have."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.backends.cuda_plan import Planner, Tuning
from engine.curves import BLS12_381, BN254

GIB = 2**30
H100 = SimpleNamespace(multiprocessors=132, bandwidth=12.8)
RTX_4090 = SimpleNamespace(multiprocessors=128, bandwidth=3.1)
GROUPS = [BLS12_381.g1, BLS12_381.g2, BN254.g1, BN254.g2]


@pytest.mark.parametrize("group", [BLS12_381.g1, BLS12_381.g2], ids=["g1", "g2"])
@pytest.mark.parametrize(
    ("card", "points", "memory", "is_affine"),
    [
        (H100, 2**27, 40 * GIB, True),
        (H100, 2**27, 2 * GIB, False),
        (H100, 2**16, 40 * GIB, False),
        (RTX_4090, 2**27, 40 * GIB, False),
    ],
    ids=["an H100", "little memory", "few points", "little bandwidth"],
)
def test_additions_are_affine_only_where_that_pays(group, card, points, memory, is_affine):
    assert Planner(card, group, memory, Tuning()).windows(points).is_affine == is_affine


@settings(max_examples=300)
@given(st.sampled_from(GROUPS), st.integers(1, 2**28), st.integers(0, 16 * GIB))
def test_an_msm_keeps_within_its_memory_if_any_can(group, points, memory):
    planner, frugal = (Planner(H100, group, size, Tuning()) for size in (memory, 0))
    windows = planner.windows(points)
    assert planner.msm_bytes(points, windows) <= max(memory, frugal.msm_bytes(points, frugal.windows(points)))
    assert points * windows.taken < 2**31
    # These are the sizes of the sort's counters in shared memory.
    assert windows.taken << windows.bucket_bits >> windows.range_bits <= 8192
    assert max(windows.range_bits, windows.bucket_bits - windows.range_bits) <= 11


@settings(max_examples=300)
@given(st.sampled_from(GROUPS), st.integers(2**24, 2**30), st.floats(0, 1))
def test_the_memory_for_some_entries_is_enough_for_fewer(group, room, share):
    """How many digits are not zero, and how many bits differ, is known only once they are listed."""
    planner, entries = Planner(H100, group, 2**63, Tuning()), int(room * share)
    if planner.affine_pays(entries):
        runs, slot = planner.affine_runs(entries), 2 * group.point_bytes
        waiting = runs.threads(group) // group.degree * (runs.depth * slot + slot // 4)
        used = 4 * room + runs.count * (4 * runs.length + slot + 8) + waiting
        assert runs.count * runs.length >= entries
        assert used <= planner.subset_bytes(room, is_affine=True)
