"""Samples are provable. tests/with_reference has Filecoin's crates check them too."""

import json
from random import Random

import pytest
from support.command import cuzk, refusal
from support.tasks import file_task, satisfies

from engine.filecoin.samples import sample
from engine.filecoin.samples.porep import c1_output
from engine.filecoin.seal import SealProof, Variant
from engine.filecoin.sectors import SECTOR_SIZES


@pytest.mark.heavy
@pytest.mark.parametrize(
    "name",
    [
        "porep-2k",
        "porep-8m",
        "wpost-2k",
        "wpost-8m",
        "wpost-512m",
        "winning-2k",
        "winning-64g",
        "snap-2k",
        "snap-8m",
    ],
)
def test_a_sample_satisfies_its_circuit(cpu, name):
    task = file_task(sample(name))
    assert task.circuit_name == name
    assert satisfies(cpu, task, task.partitions - 1)


@pytest.mark.heavy
def test_a_whole_sector_answers_challenges_that_depend_on_comm_r(cpu):
    proof = SealProof(Variant.NON_INTERACTIVE, SECTOR_SIZES[0])
    task = file_task(c1_output(proof, 7, Random(0), has_data=True, is_whole=True))
    assert task.partitions == 13
    assert satisfies(cpu, task, 12)


@pytest.mark.parametrize("name", ["porep-2k", "wpost-2k", "winning-2k", "snap-2k"])
def test_the_seed_decides_the_statement(name):
    assert sample(name, 1) == sample(name, 1)
    assert len({tuple(file_task(sample(name, seed)).public_inputs(0)) for seed in (-1, 0, 1)}) == 3


@pytest.mark.heavy
def test_a_sector_with_data_has_another_path_of_tree_d_for_each_challenge(cpu):
    def lowest_siblings(has_data):
        (partitions,) = json.loads(sample("porep-512m", has_data=has_data))["vanilla_proofs"].values()
        paths = [challenge["comm_d_proofs"]["data"]["Single"]["path"]["path"] for challenge in partitions[0]]
        return [{bytes(path[level]["hashes"][0]) for path in paths} for level in range(20)]

    assert {len(siblings) for siblings in lowest_siblings(has_data=False)} == {1}
    assert {len(siblings) for siblings in lowest_siblings(has_data=True)} == {2}
    assert satisfies(cpu, file_task(sample("porep-2k", has_data=True)), 0)


@pytest.mark.heavy
def test_the_command_makes_a_sector_with_data(tmp_path):
    assert cuzk("sample", "porep-2k", "--data", "-o", tmp_path / "c1.json").returncode == 0
    assert (tmp_path / "c1.json").read_bytes() == sample("porep-2k", has_data=True) != sample("porep-2k")
    assert "wpost-2k is not a PoRep" in refusal(
        cuzk("sample", "wpost-2k", "--data", "-o", tmp_path / "other")
    )


def test_the_command(tmp_path):
    assert cuzk("sample", "wpost-2k", "-o", tmp_path / "job.json", "--seed", 7).returncode == 0
    assert (tmp_path / "job.json").read_bytes() == sample("wpost-2k", 7)
    assert "Did you mean wpost-2k?" in refusal(cuzk("sample", "wpost2k", "-o", tmp_path / "other"))
    assert "folder is missing" in refusal(cuzk("sample", "wpost-2k", "-o", tmp_path / "missing" / "job.json"))
    assert [path.name for path in tmp_path.iterdir()] == ["job.json"]
