"""Circuits against the fingerprints of Filecoin's Rust crates, taken here and now."""

import json

import pytest
from support.circuits import fingerprint
from support.paths import DATA
from support.reference import reference

from engine.filecoin.circuits import CIRCUITS, load_circuit

pytestmark = pytest.mark.reference

SLOW = {"porep-32g", "porep-64g", "wpost-32g", "wpost-64g", "snap-512m", "snap-32g", "snap-64g"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CIRCUITS]
)
def test_fingerprints(name):
    theirs = json.loads(reference("fingerprint", name).stdout)
    assert theirs == json.loads((DATA / "fingerprints.json").read_text())[name]
    assert fingerprint(load_circuit(name)) == theirs
