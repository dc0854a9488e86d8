"""The fuzzers' targets, on a fixed few of their inputs."""

from contextlib import suppress

import pytest
from fuzz.caps import memory_cap
from fuzz.changes import LARGE_LENGTHS, change
from fuzz.targets import MOST_BYTES, TARGETS
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tasks import put

from engine.errors import InputError


@pytest.fixture(scope="module")
def target(request):
    """Its seeds must parse, which also loads what it needs before any cap."""
    chosen = TARGETS[request.param]
    for seed in chosen.seeds():
        chosen.parse(seed)
    return chosen


@pytest.mark.parametrize("target", TARGETS, indirect=True)
@settings(max_examples=100)
@given(random=st.randoms(use_true_random=True), changes=st.integers(1, 3))
def test_a_changed_input_is_taken_or_refused_in_little_memory(target, random, changes):
    data = random.choice(target.seeds())
    for _ in range(changes):
        data = change(data, random)
    with memory_cap(MOST_BYTES), suppress(InputError):
        target.parse(data)


@pytest.mark.parametrize(
    ("target", "width", "order"),
    [("window-post", 8, "little"), ("snap", 8, "little"), ("params", 4, "big"), ("vk", 4, "big")],
    indirect=["target"],
)
def test_a_false_length_is_refused_in_little_memory(target, width, order):
    """Hashes and points are random, so the small numbers in a file are its lengths and indices."""
    seed = target.seeds()[0]
    places = [
        at for at in range(0, len(seed) - width, 4) if 0 < int.from_bytes(seed[at : at + width], order) < 2000
    ]
    assert places
    for at in places[:40]:
        for length in LARGE_LENGTHS:
            with memory_cap(MOST_BYTES), pytest.raises(InputError):
                target.parse(put(seed, at, length.to_bytes(width, order)))
