"""circom from Python: signals as a dictionary, and verifying from public data alone."""

import json
from types import MappingProxyType

import numpy as np
import pytest
from support.circom import BLS12381, BN128, FIXTURES, SIGNALS

import cuzk

FILES = [FIXTURES / "proved" / f"{name}.json" for name in ("verification_key", "public", "proof")]
KEY, PUBLIC, PROOF = (json.loads(path.read_text()) for path in FILES)


def job(**fields):
    return {"kind": "circom", "circuit": "solvent", **fields}


def test_signals_can_be_a_dictionary_and_lose_no_digit():
    signals = SIGNALS | {"account": 2**250 + 1}
    as_array = signals | {"trades": np.array(signals["trades"], dtype=object), "minimum": np.int64(1000)}
    for given in (signals, MappingProxyType(signals), as_array):
        (data,) = cuzk.read_job(job(signals=given)).inline
        assert BN128.task(data).public_inputs(0) == [9, 2**250 + 1, 1000]


@pytest.mark.parametrize("value", [10**5000, "\ud800"], ids=["too long", "half a character"])
def test_a_signal_that_json_cannot_hold_is_an_input_error(value):
    with pytest.raises(cuzk.InputError, match="cannot be written as JSON"):
        cuzk.read_job(job(signals=SIGNALS | {"account": value}))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"\xd7\x6d\xf8", "bytes"),  # In base64, "1234".
        ([[1, 2], (3, bytearray(b"\xd7\x6d\xf8"))], "bytes"),
        ({"x": np.array([b"\xd7\x6d\xf8"])}, "bytes"),
        ({6, 5, 4, 3, 2, 1234}, "a set"),
    ],
)
def test_a_signal_that_json_would_change_is_refused(value, cause):
    with pytest.raises(cuzk.InputError, match=f"^signals: the signal 'trades' has {cause}") as error:
        cuzk.read_job(job(signals=SIGNALS | {"trades": value}))
    assert "1234" not in str(error.value)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (job(), "needs inputs or signals"),
        (job(signals=SIGNALS, inputs=["input.json"]), "has inputs or signals, and not both"),
        ({"kind": "porep", "signals": SIGNALS}, "a porep job has no field 'signals'"),
    ],
)
def test_a_job_has_signals_or_inputs(document, cause):
    with pytest.raises(cuzk.InputError, match=cause):
        cuzk.read_job(document)


@pytest.mark.parametrize(
    "given",
    [FILES, [str(path) for path in FILES], [path.read_bytes() for path in FILES], [KEY, PUBLIC, PROOF]],
    ids=["paths", "names", "bytes", "values"],
)
def test_a_proof_verifies_for_its_own_signals_alone(given):
    key, public, proof = given
    assert cuzk.verify_circom(key, public, proof) is None
    assert cuzk.verify_circom(key, [int(value) for value in PUBLIC], proof) is None
    with pytest.raises(cuzk.ProofError, match="the pairing check fails"):
        cuzk.verify_circom(key, [int(PUBLIC[0]) + 1, *PUBLIC[1:]], proof)
    with pytest.raises(cuzk.ProofError, match="it is on bn128"):
        cuzk.verify_circom(BLS12381.vk, public, proof)
    with pytest.raises(cuzk.InputError, match=r"^public: not a list"):
        cuzk.verify_circom(key, proof, public)


def without(document, field):
    return {name: value for name, value in document.items() if name != field}


def with_two_coordinates(document):
    return {name: value[:2] if name.startswith(("pi_", "vk_")) else value for name, value in document.items()}


@pytest.mark.parametrize(
    "change",
    [
        with_two_coordinates,
        lambda document: without(without(document, "nPublic"), "vk_alphabeta_12"),
        lambda document: document | {"protocol": "groth"},
        lambda document: document | {"protocol": "", "curve": ""},
        lambda document: document | {"protocol": None, "curve": None},
    ],
    ids=["two coordinates", "no nPublic", "groth", "empty", "null"],
)
def test_files_as_other_provers_write_them(change):
    key, proof = change(KEY), change(PROOF)
    assert cuzk.verify_circom(key, PUBLIC, proof) is None
    with pytest.raises(cuzk.ProofError, match="the pairing check fails"):
        cuzk.verify_circom(key, PUBLIC, proof | {"pi_a": proof["pi_c"]})


def test_a_forgeable_key_needs_dev():
    key = FIXTURES / "forgeable" / "no-phase-2.json"
    public = [1] * json.loads(key.read_text())["nPublic"]
    with pytest.raises(cuzk.InputError, match=r"^key: anyone can forge"):
        cuzk.verify_circom(key, public, PROOF)
    with pytest.raises(cuzk.ProofError, match="the pairing check fails"):
        cuzk.verify_circom(key, public, PROOF, dev=True)
