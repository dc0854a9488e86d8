"""What the API adds to the engine: its forms of job and setting, its errors, and a quiet import."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.paths import DATA, ROOT, SECTOR_2K, SECTOR_2K_V1

import cuzk

WINDOW = ROOT / "examples" / "window-2KiB.json"
AFTER_IMPORT = """
import logging, os, signal, sys, threading, psutil
def state():
    process = psutil.Process()
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return process.children(), process.num_fds(), threading.enumerate(), handlers, logging.root.handlers[:]
before = state()
import cuzk
assert state() == before
assert not {"cupy", "cuda", "distributed", "grpc", "textual", "typer"} & set(sys.modules)
"""


def test_importing_starts_nothing(tmp_path):
    result = subprocess.run(
        [sys.executable, "-B", "-c", AFTER_IMPORT],
        cwd=tmp_path,
        env={"HOME": tmp_path},
        capture_output=True,
        check=False,
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    assert list(tmp_path.iterdir()) == []


def test_a_dictionary_is_read_as_its_file_is(tmp_path, monkeypatch):
    document = {"id": "a", "kind": "porep", "priority": "HIGH", "inputs": ["c1.json", {"base64": "AAE="}]}
    (tmp_path / "job.json").write_text(json.dumps(document))
    monkeypatch.chdir(tmp_path)
    from_file = cuzk.read_job(tmp_path / "job.json")
    from_file.inputs[1].name = None
    assert cuzk.read_job(document) == from_file
    assert cuzk.read_job(document | {"inputs": [Path("c1.json"), {"base64": b"\0\1"}]}) == from_file


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"kind": "porp", "inputs": ["c1.json"]}, "Did you mean porep?"),
        ({"kind": "porep", "inputs": [object()]}, "cannot hold a value of type object"),
        ({"kind": "porep", "inputs": [b"the bytes of an input"]}, 'give bytes as {"base64": data}'),
        ("no such.json", "No such file"),
    ],
)
def test_an_unusable_job_is_named(job, message):
    with pytest.raises(cuzk.InputError) as error:
        cuzk.read_job(job)
    assert message in str(error.value)


def test_keywords_override_the_environment_and_the_file(tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text('node = "file"\nbackend = "cuda"\ndev = true')
    monkeypatch.setenv("CUZK_NODE", "environment")
    monkeypatch.setenv("CUZK_BACKEND", "auto")
    given = {"backend": "cpu", "memory_host": "2GiB", "pipeline_gpus": [0, 2], "params": tmp_path}
    settings = cuzk.load_settings(str(tmp_path / "config.toml"), **given)
    assert (settings.dev, settings.node, settings.backend) == (True, "environment", "cpu")
    assert (settings.memory.host, settings.pipeline.gpus) == (2**31, [0, 2])
    # With dev, the folder that is given is that of development keys.
    assert (settings.params, settings.dev_params) == (None, tmp_path)
    with pytest.raises(cuzk.InputError, match=r"Did you mean memory_host\?"):
        cuzk.load_settings(memory_hots="2GiB")


def test_verify_accepts_a_proof_for_its_own_statement_only():
    settings = cuzk.load_settings(dev=True, params=DATA / "rust-made")
    proof = (DATA / "rust-made" / "sector-2KiB.proof").read_bytes()
    cuzk.verify(SECTOR_2K, proof, settings)
    with pytest.raises(cuzk.ProofError, match="pairing check fails"):
        cuzk.verify(SECTOR_2K_V1, proof, settings)


@pytest.mark.parametrize("form", [str, Path])
def test_a_proof_s_path_is_a_mistake_and_no_invalid_proof(form):
    settings = cuzk.load_settings(dev=True, params=DATA / "rust-made")
    with pytest.raises(cuzk.InputError, match=r"^proof: give its bytes"):
        cuzk.verify(SECTOR_2K, form(DATA / "rust-made" / "sector-2KiB.proof"), settings)


def test_development_keys_are_not_the_default_and_a_failure_leaves_no_worker():
    before = set(psutil.Process().children())
    with pytest.raises(cuzk.InputError, match=r"missing\. Fetch it"):
        cuzk.prove(WINDOW)
    assert set(psutil.Process().children()) <= before


def test_a_device_that_cannot_start_is_an_error_and_no_wait(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(cuzk.DeviceError):
        cuzk.prove(WINDOW, cuzk.load_settings(dev=True, backend="cuda"))


def test_a_circom_result_verifies_as_it_is_saved(tmp_path):
    files = ROOT / "examples" / "circom"
    section = f'[circuits.solvent]\nzkey = "{files}/solvent.zkey"\nwasm = "{files}/solvent.wasm"'
    (tmp_path / "config.toml").write_text(section)
    settings = cuzk.load_settings(tmp_path / "config.toml")
    job = {"kind": "circom", "circuit": "solvent", "inputs": [files / "input.json"]}
    result = cuzk.prove(job, settings)
    cuzk.verify(job, result.proof_file, settings)
    cuzk.verify(job, result.proof, settings)
    swapped = result.proof | {"pi_a": result.proof["pi_c"]}
    with pytest.raises(cuzk.ProofError):
        cuzk.verify(job, json.dumps(swapped).encode(), settings)
    with pytest.raises(cuzk.ProofError):
        cuzk.verify(job, swapped, settings)
