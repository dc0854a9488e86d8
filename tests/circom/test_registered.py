"""The commands that take a circuit's name, on circuits that the config registers."""

import json
import shutil

import pytest
from support.circom import BLS12381, BN128, FIXTURES, INPUT, SEGMENT, zkey_with_a_bit_flipped
from support.command import cuzk, refusal


def entry(name, zkey, wasm=None):
    return f'[circuits.{name}]\nzkey = "{zkey}"\n' + (f'wasm = "{wasm}"\n' if wasm else "")


@pytest.fixture
def config(tmp_path):
    shutil.copy(BN128.zkey, tmp_path / "key.zkey")
    path = tmp_path / "config.toml"
    path.write_text('backend = "cpu"\npreload = ["solvent"]\n' + entry("solvent", "key.zkey", BN128.wasm))
    return path


@pytest.fixture
def job(tmp_path):
    path = tmp_path / "job.json"
    path.write_text(json.dumps({"kind": "circom", "circuit": "solvent", "inputs": [str(INPUT)]}))
    return path


def test_the_doctor_lists_a_preloaded_circuit(config):
    result = cuzk("doctor", "--config", config)
    assert result.returncode == 0, result.stderr
    assert ["solvent", "✓", "yes"] in map(str.split, result.stdout.splitlines())
    assert "has keys for 0 of" in result.stdout
    assert "This host can prove solvent." in result.stdout


def test_the_doctor_names_each_bad_file(config):
    config.with_name("damaged.zkey").write_bytes(zkey_with_a_bit_flipped(7, 128))
    bad = {
        "B2 point 1 is not on the curve": entry("damaged", "damaged.zkey"),
        "gone.zkey: No such file": entry("gone", "gone.zkey"),
        "a key for the PLONK protocol": entry("plonk", FIXTURES / "plonk.zkey"),
        f"{SEGMENT.wasm}: is for another circuit": entry("mixed", BN128.zkey, SEGMENT.wasm),
    }
    config.write_text("".join([config.read_text(), entry("porep-bls", BLS12381.zkey), *bad.values()]))
    result = cuzk("doctor", "--config", config, "--json")
    report = json.loads(result.stdout)
    problems = [check["found"] for check in report["checks"] if check["level"] == "problem"]
    assert result.returncode == 1
    assert all(cause in found for cause, found in zip(bad, problems, strict=True))
    assert [each["circuit"] for each in report["circuits"] if each["can_prove"]] == ["solvent", "porep-bls"]


def test_a_registered_circuit_is_counted(config):
    counts = json.loads(cuzk("circuit", "solvent", "--config", config, "--json").stdout)
    assert (counts["rows"], counts["inputs"], counts["aux"]) == (64, 4, 50)
    assert "Did you mean solvent?" in refusal(cuzk("circuit", "solvant", "--config", config))


def test_a_proof_is_not_written_over_a_registered_key(config, job, tmp_path):
    key = tmp_path / "key.zkey"
    assert "would be overwritten" in refusal(cuzk("prove", job, "--config", config, "-o", key))
    assert key.read_bytes() == BN128.zkey.read_bytes()


def test_dev_does_not_call_a_circom_key_a_development_key(config, job, tmp_path):
    proof, options = tmp_path / "proof.json", ("--config", config, "--dev")
    assert cuzk("prove", job, "-o", proof, *options).stdout.endswith("proof.public.json\n")
    assert cuzk("verify", job, proof, *options).stdout == "Valid\n"
