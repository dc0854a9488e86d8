"""PoRep against Filecoin's Rust crates, run here and now."""

import base64
import json

import pytest
from support.circuits import every_wire, fingerprint, rows
from support.command import cuzk
from support.paths import SECTOR_2K, SECTOR_2K_V1, public_data
from support.reference import reference, rust_accepts

from engine.filecoin.circuits import load_circuit
from engine.filecoin.parameters import Parameters
from engine.filecoin.porep import PorepJob
from engine.tasks import Source

pytestmark = pytest.mark.reference
slow = pytest.mark.slow


@pytest.mark.parametrize(
    "size", ["2k", "8m", "512m", pytest.param("32g", marks=slow), pytest.param("64g", marks=slow)]
)
def test_fingerprints(size):
    assert fingerprint(load_circuit(f"porep-{size}")) == json.loads(
        reference("fingerprint", f"porep-{size}").stdout
    )


def test_a_range_of_rows():
    circuit, first, end = load_circuit("porep-2k"), 500, 4000
    theirs = map(json.loads, reference("rows", "porep-2k", first, end).stdout.splitlines())
    for their_row, our_row in zip(theirs, rows(circuit, first, end), strict=True):
        for name, terms in zip("abc", our_row, strict=True):
            named = {
                f"i{w}" if w < circuit.inputs else f"w{w - circuit.inputs}": f"{k:064x}"
                for w, k in terms.items()
            }
            assert named == their_row[name], f"{name} of row {their_row['row']}"


@pytest.mark.parametrize(("version", "path"), [("V1", SECTOR_2K_V1), ("V1_1", SECTOR_2K)])
def test_the_bundled_sectors_and_their_witnesses(version, path, tmp_path):
    reference("seal", f"StackedDrg2KiB{version}", tmp_path / "c1")
    assert (tmp_path / "c1").read_bytes() == path.read_bytes()
    reference("witness", path, tmp_path / "witness")
    circuit = load_circuit("porep-2k")
    witness = PorepJob().task([Source(path.name, path.read_bytes())]).witness(circuit, 0)
    is_same = every_wire(circuit, witness).tobytes() == (tmp_path / "witness").read_bytes()
    assert is_same


def test_verify_seal_accepts_our_proof(sector_proof):
    keys = Parameters.at(None, dev=True).folder
    assert rust_accepts("verify", SECTOR_2K, sector_proof, params=keys)
    assert not rust_accepts("verify", SECTOR_2K, sector_proof, "--sector", 2, params=keys)


def test_we_accept_the_rust_provers_proof_under_our_keys(sector_proof, tmp_path):
    reference("prove", SECTOR_2K, tmp_path / "proof", params=Parameters.at(None, dev=True).folder)
    assert cuzk("verify", SECTOR_2K, tmp_path / "proof", "--dev").returncode == 0


def test_verify_seal_accepts_our_proof_of_a_real_sector(tmp_path):
    source = public_data("c1/sector-8MiB.json")
    assert cuzk("prove", source, "-o", tmp_path / "proof", "--dev").returncode == 0
    (tmp_path / "c1").write_bytes(base64.b64decode(json.loads(source.read_text())["Phase1Out"]))
    arguments = (tmp_path / "c1", tmp_path / "proof", "--miner", 1006, "--sector", 1498)
    assert rust_accepts("verify", *arguments, params=Parameters.at(None, dev=True).folder)


@slow
def test_verify_seal_accepts_our_proof_under_rust_made_keys(tmp_path):
    reference("params", "porep-2k", params=tmp_path)
    assert cuzk("prove", SECTOR_2K, "-o", tmp_path / "proof", "--dev", "--params", tmp_path).returncode == 0
    assert rust_accepts("verify", SECTOR_2K, tmp_path / "proof", params=tmp_path)
