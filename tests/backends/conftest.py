"""Here the CPU counts as three back ends, one for each set of instructions."""

import pytest
from support.instructions import only
from support.variants import CPUS, add_in_affine_coordinates


@pytest.fixture(scope="session", params=[*CPUS, "emulated", "gpu"])
def backend(request):
    return request.getfixturevalue(request.param.partition("-")[0])


@pytest.fixture(scope="session", params=[*CPUS, "gpu"])
def fast_backend(request):
    return request.getfixturevalue(request.param.partition("-")[0])


@pytest.fixture(autouse=True)
def variant(request, monkeypatch):
    """A variant is the whole process's, so it is chosen for one test at a time."""
    given = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    kind, _, name = (given.get("backend") or given.get("fast_backend") or "").partition("-")
    if name == "affine":
        add_in_affine_coordinates(request.getfixturevalue(kind), monkeypatch)
    if kind == "cpu":
        with only(name):
            yield
    else:
        yield
