"""The catalog: whose fault an error is, and keys that arrive late."""

import pickle
import shutil
import subprocess
import sys

import pytest
import wasmtime
from support.circom import BLS12381, BN128, INPUT, SEGMENT

from engine.catalog import Catalog
from engine.circom.witness import load_program
from engine.config import CircuitFiles, Settings
from engine.errors import InputError, UnknownCircuitError, UnusableKeyError
from engine.specs import Source

FIELDS = {"circuit": "solvent"}


def catalog_of(zkey=BN128.zkey, wasm=BN128.wasm):
    return Catalog.of(Settings(circuits={"solvent": CircuitFiles(zkey, wasm)}))


def witness(catalog, data=None):
    task = catalog.task("circom", FIELDS, [Source("input", data or INPUT.read_bytes())])
    return task.witness(catalog.circuit("solvent"), 0)


def with_damaged_alpha(data):
    at = data.index(BN128.registered().open().head[:64])
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize("spoil", [None, lambda data: data[:2000], with_damaged_alpha])
def test_a_key_that_becomes_usable_is_taken_up(tmp_path, spoil):
    zkey = tmp_path / "key.zkey"
    if spoil:
        zkey.write_bytes(spoil(BN128.zkey.read_bytes()))
    catalog = catalog_of(zkey)
    assert catalog.refreshed() is catalog
    for call in (catalog.circuit, catalog.layouts, catalog.prepare, catalog.verifying_key):
        with pytest.raises(UnusableKeyError, match=r"key\.zkey"):
            call("solvent")
    shutil.copy(BN128.zkey, zkey)
    refreshed = pickle.loads(pickle.dumps(catalog.refreshed()))
    assert refreshed.refreshed() is refreshed
    assert refreshed.key_id("solvent") == catalog_of().key_id("solvent") is not None
    assert witness(refreshed).numbers.any()


def test_a_key_that_is_replaced_is_not_taken_up(tmp_path):
    catalog = catalog_of(shutil.copy(BN128.zkey, tmp_path / "key.zkey"))
    shutil.copy(BLS12381.zkey, tmp_path / "key.zkey")
    assert catalog.refreshed() is catalog
    with pytest.raises(UnusableKeyError, match="has changed"):
        catalog.verifying_key("solvent")


@pytest.mark.parametrize("has_run", [False, True])
def test_a_wasm_that_is_replaced_is_never_run(tmp_path, monkeypatch, has_run):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    catalog = catalog_of(wasm=shutil.copy(BN128.wasm, tmp_path / "own.wasm"))
    before = witness(catalog) if has_run else None
    assert catalog.unusable_circuits() == {}
    shutil.copy(SEGMENT.wasm, tmp_path / "own.wasm")
    # This leaves the process as a new worker would be.
    load_program.cache_clear()
    assert catalog.refreshed() is catalog
    assert "own.wasm: has changed since cuzk read it" in catalog.unusable_circuits()["solvent"]
    if has_run:
        assert (witness(catalog).numbers == before.numbers).all()
    else:
        with pytest.raises(UnusableKeyError, match=r"own\.wasm: has changed"):
            witness(catalog)


def test_a_wasm_that_was_being_copied_is_taken_up_once_it_is_whole(tmp_path):
    (wasm := tmp_path / "own.wasm").write_bytes(BN128.wasm.read_bytes()[:5000])
    catalog = catalog_of(wasm=wasm)
    assert "own.wasm: damaged" in catalog.unusable_circuits()["solvent"]
    shutil.copy(BN128.wasm, wasm)
    assert witness(catalog.refreshed()).numbers.any()


def test_a_wasm_s_memory_is_known_before_it_runs():
    module = wasmtime.Module(wasmtime.Engine(), BN128.wasm.read_bytes())
    pages = next(each.type.limits.min for each in module.exports if each.name == "memory")
    assert catalog_of().synthesis_bytes("solvent") == pages * 2**16 + witness(catalog_of()).numbers.nbytes
    assert catalog_of(wasm=None).synthesis_bytes("solvent") == catalog_of().synthesis_bytes("wpost-2k") == 0


@pytest.mark.parametrize("wasm", [BN128.folder / "gone.wasm", INPUT, SEGMENT.wasm, BLS12381.wasm])
def test_a_bad_wasm_is_the_circuits_fault(wasm):
    with pytest.raises(UnusableKeyError, match=wasm.name):
        witness(catalog_of(wasm=wasm))


def test_a_bad_input_is_the_jobs_fault():
    with pytest.raises(InputError) as caught:
        witness(catalog_of(), b'{"nothing": 1}')
    assert type(caught.value) is InputError


def test_an_unknown_circuit_refuses_a_new_job_and_holds_a_stored_one():
    catalog = Catalog.of(Settings())
    with pytest.raises(InputError, match="no circom circuit") as caught:
        catalog.check_job("circom", FIELDS)
    assert type(caught.value) is UnknownCircuitError
    with pytest.raises(UnusableKeyError, match="no circom circuit"):
        catalog.task("circom", FIELDS, [])


@pytest.mark.parametrize("content", [None, b"", bytes(5000)])
def test_bad_filecoin_keys_are_the_circuits_fault(tmp_path, cpu, content):
    catalog = Catalog.of(Settings(params=tmp_path))
    for suffix in ("vk", "params") if content is not None else ():
        catalog.filecoin.parameters.path("wpost-2k", suffix).write_bytes(content)
    with pytest.raises(UnusableKeyError, match=r"\.vk"):
        catalog.verifying_key("wpost-2k")
    with pytest.raises(UnusableKeyError, match=r"\.params"):
        catalog.proving_key("wpost-2k", cpu)


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("engine.catalog", {"wasmtime"}),
        ("engine.groth16.assemble", {"engine.catalog", "engine.r1cs", "engine.filecoin"}),
    ],
)
def test_an_import_brings_only_what_it_needs(modules, unwanted):
    code = f"import sys, {modules}; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
