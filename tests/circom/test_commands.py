"""From snarkjs's commands to ours, each checked by the other."""

import json
import shutil
import subprocess
import sys

import pytest
from support.circom import (
    BLS12381,
    BN128,
    FIXTURES,
    INPUT,
    PUBLIC,
    SEGMENT,
    SEGMENT_SIGNALS,
    SIGNALS,
    each_curve,
    snarkjs,
    snarkjs_accepts,
)
from support.command import cuzk, refusal
from support.paths import ROOT
from support.tasks import flip

from engine.curves import BN254
from engine.service.batch_list import MAX_LINE_BYTES

pytestmark = pytest.mark.heavy


def strictly(path):
    return json.loads(path.read_bytes().decode("ascii"))


@pytest.fixture
def files(tmp_path):
    return tmp_path / "public.json", tmp_path / "proof.json"


@each_curve
@pytest.mark.parametrize("from_wasm", [False, True], ids=["wtns", "wasm"])
def test_snarkjs_accepts_our_proofs_unedited(fixture, from_wasm, files, tmp_path):
    (tmp_path / "w.wtns").write_bytes(fixture.wtns())
    source, (public, proof) = [INPUT, "--wasm", fixture.wasm] if from_wasm else [tmp_path / "w.wtns"], files
    result = cuzk("prove", *source, "--zkey", fixture.zkey, "-o", proof, "--public", public)
    assert result.returncode == 0, result.stderr
    assert strictly(public) == PUBLIC
    assert list(strictly(proof)) == ["pi_a", "pi_b", "pi_c", "protocol", "curve"]
    assert snarkjs_accepts(fixture.vk, *files)


@each_curve
def test_we_accept_snarkjss_proofs_and_no_changed_one(fixture, files, tmp_path):
    (tmp_path / "w.wtns").write_bytes(fixture.wtns())
    public, proof = files
    assert snarkjs("groth16", "prove", fixture.zkey, tmp_path / "w.wtns", proof, public).returncode == 0
    assert cuzk("verify", *files, "--vk", fixture.vk).stdout == "Valid\n"
    # As rapidsnark writes it.
    proof.write_text(json.dumps({key: value for key, value in strictly(proof).items() if key != "curve"}))
    assert cuzk("verify", *files, "--vk", fixture.vk).stdout == "Valid\n"
    public.write_text(json.dumps(["10", *PUBLIC[1:]]))
    assert "the pairing check fails" in refusal(cuzk("verify", *files, "--vk", fixture.vk), status=1)
    assert not snarkjs_accepts(fixture.vk, *files)


@pytest.fixture(scope="module")
def proved(tmp_path_factory):
    """The example, proved as docs/circom.md first does."""
    proof = tmp_path_factory.mktemp("proved") / "proof.json"
    assert cuzk("prove", INPUT, "--zkey", BN128.zkey, "--wasm", BN128.wasm, "-o", proof).returncode == 0
    return strictly(proof.with_name("proof.public.json")), strictly(proof)


def test_other_forms_of_a_valid_statement_fail(proved, files):
    signals, document = proved
    x, y, _ = map(int, document["pi_a"])
    for public, proof, status, cause in [
        ([str(9 + BN254.scalars.order), *signals[1:]], document, 1, "a public input is outside the field"),
        (
            signals,
            document | {"pi_a": [str(x + BN254.modulus), str(y), "1"]},
            1,
            "A is not a point on the curve",
        ),
        (signals, document | {"pi_c": ["0", "1", "0"]}, 1, "C is the identity"),
        (signals, document | {"curve": "bls12381"}, 1, "it is on bls12381"),
        (signals[1:], document, 2, "public.json: the key is for 3 public inputs, not 2"),
        (document, signals, 2, "public.json: not a list of public signals"),
    ]:
        for path, content in zip(files, (public, proof), strict=True):
            path.write_text(json.dumps(content))
        assert cause in refusal(cuzk("verify", *files, "--vk", BN128.vk), status)


def test_public_signals_without_a_key_ask_for_one(proved, files):
    for path, content in zip(files, proved, strict=True):
        path.write_text(json.dumps(content, indent=1))
    assert "public.json: a list of public signals needs its verification key: add --vk" in refusal(
        cuzk("verify", *files)
    )


def test_bad_files_get_one_line_and_no_output(tmp_path):
    for name, data in {"unsound": flip(BN128.wtns(), -32), "bls": BLS12381.wtns()}.items():
        (tmp_path / f"{name}.wtns").write_bytes(data)
    key, before = ("--zkey", BN128.zkey), sorted(tmp_path.iterdir())
    for arguments, cause in [
        ((INPUT, "--zkey", FIXTURES / "plonk.zkey"), "plonk.zkey: a key for the PLONK protocol"),
        ((tmp_path / "bls.wtns", *key), "bls.wtns: is for bls12381, and the key is for bn128"),
        ((tmp_path / "unsound.wtns", *key), "the witness does not satisfy the constraints"),
        ((tmp_path / "bls.wtns",), "add --zkey"),
        ((INPUT, *key), "input.json: not a .wtns file. To prove from an input.json"),
        ((INPUT, *key, "--public", tmp_path / "proof.json"), "is named for two outputs"),
        ((tmp_path / "bls.wtns", *key, "--public", tmp_path / "bls.wtns"), "would be overwritten"),
    ]:
        assert cause in refusal(cuzk("prove", *arguments, "-o", tmp_path / "proof.json"))
    assert sorted(tmp_path.iterdir()) == before


def test_another_circuits_witness_fails_alone_in_a_batch(tmp_path):
    shutil.copy(BN128.zkey, tmp_path / "my key.zkey")
    (tmp_path / "config.toml").write_text(f'[circuits.solvent]\nzkey = "my key.zkey"\nwasm = "{BN128.wasm}"')
    inputs = {"a": BN128.wtns(), "other": SEGMENT.wtns(SEGMENT_SIGNALS), "b": json.dumps(SIGNALS).encode()}
    with (tmp_path / "jobs.jsonl").open("w") as jobs:
        for id, data in inputs.items():
            (tmp_path / id).write_bytes(data)
            print(json.dumps({"id": id, "kind": "circom", "circuit": "solvent", "inputs": [id]}), file=jobs)
    out = tmp_path / "out"
    command = ("batch", tmp_path / "jobs.jsonl", "--out", out, "--config", tmp_path / "config.toml")
    assert cuzk(*command).returncode == 1
    results = {r["id"]: r for r in map(json.loads, (out / "results.jsonl").read_text().splitlines())}
    assert "it has 8 signals, and the key has 54" in results["other"]["error"]
    for id in "ab":
        assert (results[id]["proof"], results[id]["public"]) == (strictly(out / f"{id}.proof"), PUBLIC)
    assert snarkjs_accepts(BN128.vk, out / "b.public.json", out / "b.proof")

    first = (out / "a.proof").read_bytes()
    (out / "a.public.json").unlink()
    (out / "results.jsonl").unlink()
    assert cuzk(*command).returncode == 1
    assert ((out / "a.proof").read_bytes(), strictly(out / "a.public.json")) == (first, PUBLIC)
    rebuilt = {r["id"]: r for r in map(json.loads, (out / "results.jsonl").read_text().splitlines())}
    assert (rebuilt["a"]["circuit"], rebuilt["a"]["key_id"]) == ("solvent", BN128.registered().key_id)


def test_snarkjs_proves_with_the_benchmarks_key(files, tmp_path):
    key, vk, witness = tmp_path / "key.zkey", tmp_path / "vk.json", tmp_path / "w.wtns"
    subprocess.run(
        [sys.executable, ROOT / "benchmarks" / "circom_key.py", FIXTURES / "solvent.r1cs", key], check=True
    )
    witness.write_bytes(BN128.wtns())
    assert snarkjs("groth16", "prove", key, witness, *files[::-1]).returncode == 0
    assert snarkjs("zkey", "export", "verificationkey", key, vk).returncode == 0
    assert snarkjs_accepts(vk, *files)


def test_jobs_before_an_overlong_line_are_proved(tmp_path):
    (tmp_path / "config.toml").write_text(f'[circuits.solvent]\nzkey = "{BN128.zkey}"\nwasm = "{BN128.wasm}"')
    with (tmp_path / "jobs").open("w") as jobs:
        print(
            json.dumps({"id": "a", "kind": "circom", "circuit": "solvent", "inputs": [str(INPUT)]}), file=jobs
        )
        jobs.truncate(2 * MAX_LINE_BYTES)
    result = cuzk("batch", tmp_path / "jobs", "--out", tmp_path / "out", "--config", tmp_path / "config.toml")
    assert (result.returncode, strictly(tmp_path / "out" / "a.public.json")) == (2, PUBLIC)
    assert "line 2 is longer than the limit" in result.stderr


def test_a_folder_of_jobs_can_hold_its_own_results(tmp_path):
    (tmp_path / "config.toml").write_text(f'[circuits.solvent]\nzkey = "{BN128.zkey}"\nwasm = "{BN128.wasm}"')
    (tmp_path / "a.json").write_text(
        json.dumps({"kind": "circom", "circuit": "solvent", "inputs": [str(INPUT)]})
    )
    for _ in range(2):
        result = cuzk("batch", tmp_path, "--out", tmp_path, "--config", tmp_path / "config.toml")
        assert result.returncode == 0, result.stdout
    assert strictly(tmp_path / "a.public.json") == PUBLIC


@each_curve
def test_calldata_is_snarkjss(fixture, files, tmp_path):
    public, proof = files
    cuzk("prove", INPUT, "--wasm", fixture.wasm, "--zkey", fixture.zkey, "-o", proof, "--public", public)
    theirs = snarkjs("zkey", "export", "soliditycalldata", *files).stdout
    assert cuzk("calldata", *files).stdout == cuzk("calldata", cwd=tmp_path).stdout == theirs != ""
    assert "not a list of public signals" in refusal(cuzk("calldata", proof, public))
    proof.write_text(json.dumps(strictly(proof) | {"pi_a": ["1", "3", "1"]}))
    assert "invalid: A is not a point on the curve" in refusal(cuzk("calldata", *files), 1)
