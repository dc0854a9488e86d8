import json

import pytest
from support.command import cuzk, refusal

from engine.filecoin.circuits import load_circuit
from engine.groth16.plan import witness_bytes

pytestmark = pytest.mark.heavy


def bench(*arguments):
    result = cuzk("bench", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_proofs_stages_make_its_wall_time_and_what_is_kept_verifies(tmp_path):
    figures = bench("proof", "wpost-2k", "--repeats", 1, "--keep", tmp_path)["figures"]
    stages = list(figures)[: list(figures).index("file to verified proof")]
    assert {"synthesis", "msm_h", "unaccounted"} <= set(stages)
    assert not {"msm_b_g1", "aggregation"} & set(stages)
    assert sum(figures[name]["median"] for name in stages) == pytest.approx(
        figures["file to verified proof"]["median"]
    )
    kept = (tmp_path / "wpost-2k.json", tmp_path / "wpost-2k.proof")
    assert cuzk("verify", *kept, "--dev", "--params", tmp_path).returncode == 0
    assert "never overwritten" in refusal(cuzk("bench", "proof", "wpost-2k", "--keep", tmp_path))


@pytest.mark.parametrize("command", ["proof", "sustained"])
def test_a_limit_on_the_card_is_refused_on_the_cpu(command):
    result = cuzk("bench", command, "wpost-2k", "--backend", "cpu", "--gpu-memory", "1GiB")
    assert "--gpu-memory limits a card, and this run would be on the CPU" in refusal(result)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("command", ["proof wpost-2k --repeats 2", "sustained wpost-2k --jobs 2"])
def test_with_a_resident_key_little_more_than_the_witness_crosses_the_bus(command):
    witness = witness_bytes(load_circuit("wpost-2k"))
    assert witness <= bench(*command.split())["figures"]["across the bus for a proof"]["median"] < 2 * witness


def test_compare_tells_a_move_from_noise(tmp_path):
    run = bench("kernels", 6)
    samples = {
        "slower": [2, 2.1, 2.2],
        "faster": [0.5] * 3,
        "within the noise": [0.9, 1.3, 1.4],
        "too few samples to tell": [9],
    }

    def save(name, values):
        figures = {
            key: {"unit": "seconds", "median": v[len(v) // 2], "least": v[0], "most": v[-1], "samples": v}
            for key, v in values.items()
        }
        (tmp_path / name).write_text(json.dumps(run | {"figures": figures}))
        return tmp_path / name

    rows = bench("compare", save("a", dict.fromkeys(samples, (1, 1.1, 1.2))), save("b", samples))
    assert [row["verdict"] for row in rows] == list(samples)
    assert len(run["figures"]["MSM 2^6"]["samples"]) == 3
