"""Every way in which a back end adds up points, for the tests of tests/backends."""

from dataclasses import replace

import pytest

from support.instructions import INSTRUCTIONS

CPUS = [f"cpu-{name}" for name in INSTRUCTIONS]
each_way_to_add = pytest.mark.parametrize(
    "backend", [*CPUS, "emulated", "emulated-affine", "gpu", "gpu-affine"], indirect=True
)
each_fast_way_to_add = pytest.mark.parametrize("fast_backend", [*CPUS, "gpu", "gpu-affine"], indirect=True)


def add_in_affine_coordinates(backend, monkeypatch):
    """On any card and at any size, with several runs for each thread and several launches."""
    forced = replace(backend.tuning, affine_bandwidth=0, fewest_affine=0, additions_a_launch=6)
    monkeypatch.setattr(type(backend), "tuning", forced)
    monkeypatch.setattr(backend.device, "multiprocessors", 1)
