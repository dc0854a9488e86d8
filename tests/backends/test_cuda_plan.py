"""How an MSM is divided for cards that the tests do not have."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.dry_run import DryBackend

from engine.backends.cuda_plan import Planner, Tuning
from engine.curves import BLS12_381, BN254

GIB = 2**30
H100 = SimpleNamespace(multiprocessors=132, bandwidth=12.8, is_recording=False)
RTX_4090 = SimpleNamespace(multiprocessors=128, bandwidth=3.1, is_recording=False)
GROUPS = [BLS12_381.g1, BLS12_381.g2, BN254.g1, BN254.g2]
SIZES = st.integers(10, 27).flatmap(lambda bits: st.integers(2**bits, 2 ** (bits + 1)))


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
@given(st.sampled_from(GROUPS), SIZES, st.integers(0, 16 * GIB))
def test_an_msm_keeps_within_its_memory_if_any_can(group, points, memory):
    planner, frugal = (Planner(H100, group, size, Tuning()) for size in (memory, 0))
    windows = planner.windows(points)
    assert planner.msm_bytes(points, windows) <= max(memory, frugal.msm_bytes(points, frugal.windows(points)))
    assert points * windows.taken < 2**31
    # These are the sizes of the sort's counters in shared memory.
    assert windows.taken << windows.bucket_bits >> windows.range_bits <= 8192
    assert max(windows.range_bits, windows.bucket_bits - windows.range_bits) <= 11


@settings(max_examples=300)
@given(st.sampled_from(GROUPS), SIZES, st.integers(0, 34), st.floats(0, 1), st.booleans())
@example(BLS12_381.g1, 2**18, 26, 1, False).via("a last batch with fewer windows and more groups")
def test_a_sum_takes_no_more_memory_than_it_says(group, count, memory_bits, share, is_subset):
    """How many digits are not zero, and how many bits differ, is known only once they are listed."""
    backend = DryBackend().with_msm_memory(2**memory_bits)
    card = backend.device
    with card.lasting():
        points, scalars = backend.points(group, count), backend.scalars(count)
        words = backend.empty(count // 32 + 1, np.uint32)
    card.listed_share = share
    card.reserve(size := (backend.subset_sum_bytes if is_subset else backend.msm_bytes)(group, count) + 2**16)
    if is_subset:
        backend.start_subset_sum(group, points, words, words)
    else:
        backend.start_msm(group, points, scalars)
    assert card.peak["work"] <= size
