"""Filecoin's Rust crates read our samples, and find their vanilla proofs sound."""

import json

import pytest
from support.reference import rust_accepts
from support.tasks import file_task, prove

from engine.filecoin.circuits import CIRCUITS, load_circuit
from engine.filecoin.parameters import Parameters
from engine.filecoin.samples import sample
from engine.scalars import to_integers

pytestmark = pytest.mark.reference

SLOW = {"wpost-32g", "wpost-64g"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CIRCUITS]
)
def test_the_vanilla_proofs_hold(name, tmp_path):
    (tmp_path / "sample").write_bytes(sample(name))
    assert rust_accepts("check", tmp_path / "sample")


@pytest.mark.parametrize("name", ["porep-2k", "porep-8m", "porep-32g"])
def test_the_vanilla_proofs_of_a_sector_with_data_hold(name, tmp_path):
    (tmp_path / "sample").write_bytes(sample(name, has_data=True))
    assert rust_accepts("check", tmp_path / "sample")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("porep-2k", {"seed": [1] * 32}),
        ("wpost-2k", {"randomness": "01" * 32}),
        ("snap-2k", {"comm_r_new": "01" * 32}),
    ],
)
def test_they_do_not_hold_for_another_statement(name, change, tmp_path):
    (tmp_path / "sample").write_text(json.dumps(json.loads(sample(name)) | change))
    assert not rust_accepts("check", tmp_path / "sample")


@pytest.mark.parametrize("name", ["porep-2k", "wpost-8m"])
def test_the_rust_verifier_accepts_a_samples_proof(cpu, name, tmp_path):
    data, parameters = sample(name), Parameters.at(None, dev=True)
    (tmp_path / "sample").write_bytes(data)
    (tmp_path / "proof").write_bytes(prove(cpu, file_task(data), parameters))
    assert rust_accepts("verify", tmp_path / "sample", tmp_path / "proof", params=parameters.folder)


@pytest.mark.parametrize("name", ["porep-32g", "snap-32g"])
def test_every_partition_of_a_full_size_sample_passes_our_checks(name):
    task, circuit, witness = file_task(sample(name)), load_circuit(name), None
    for partition in range(task.partitions):
        witness = task.witness(circuit, partition, witness)
        assert to_integers(witness.numbers[: circuit.inputs - 1]) == task.public_inputs(partition)
