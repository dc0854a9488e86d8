"""A proof of `cuzk sample porep-32g` that an H100 made, kept with its statement and verifying key."""

import pytest
from support.paths import DATA
from support.reference import rust_accepts

pytestmark = pytest.mark.reference
KEPT = DATA / "sample-32GiB"


def test_verify_seal_accepts_it():
    arguments = ("verify", KEPT / "statement.json", KEPT / "porep-32g.proof")
    assert rust_accepts(*arguments, params=KEPT)
    assert not rust_accepts(*arguments, "--sector", 2, params=KEPT)
