"""PoSt and SnapDeals against Filecoin's Rust crates, run here and now."""

import json

import pytest
from support.paths import public_data
from support.reference import reference, rust_accepts, rust_made_keys
from support.tasks import SNAP, WINDOW, WINDOW_V1, WINNING, file_task, flip, prove, synthesise

from engine.errors import InputError
from engine.filecoin.parameters import Parameters

pytestmark = pytest.mark.reference
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("path", "kind", "registered_proof", "sectors"),
    [
        (WINDOW, "post", 10, [12, 3, 5]),
        (WINDOW_V1, "post", 5, [30, 7, 10**12]),
        (WINNING, "post", 0, [99]),
        (SNAP, "snap", 0, []),
    ],
)
def test_the_bundled_jobs_are_the_references(path, kind, registered_proof, sectors, tmp_path):
    reference(kind, registered_proof, tmp_path / "job", *sectors)
    assert (tmp_path / "job").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("path", "keys"),
    [
        (WINDOW, "rust"),
        (WINDOW_V1, "rust"),
        (WINNING, "ours"),
        (SNAP, "ours"),
        pytest.param(WINNING, "rust", marks=slow),
        pytest.param(SNAP, "rust", marks=slow),
    ],
    ids=lambda value: getattr(value, "stem", value),
)
def test_the_rust_verifier_accepts_our_proof(cpu, path, keys, tmp_path):
    """The window jobs list their sectors out of order, and end in a short partition."""
    task, proof = file_task(path.read_bytes()), tmp_path / "proof"
    parameters = Parameters.at(rust_made_keys(task.circuit_name) if keys == "rust" else None, dev=True)
    proof.write_bytes(prove(cpu, task, parameters))
    assert rust_accepts("verify", path, proof, params=parameters.folder)

    job = json.loads(path.read_bytes())
    changed = "comm_d_new" if path == SNAP else "randomness"
    (tmp_path / "other").write_text(json.dumps(job | {changed: "01" * 32}))
    assert not rust_accepts("verify", tmp_path / "other", proof, params=parameters.folder)


@slow
def test_a_real_32_gib_sector_fills_a_partition():
    path = public_data("post/window-32GiB.job.json")
    fields = json.loads(path.read_bytes())
    (vanilla,) = [public_data(f"post/{name}").read_bytes() for name in fields.pop("inputs")]
    assert rust_accepts("check", path)
    assert len(synthesise(fields, [vanilla]).numbers) > 125_000_000
    with pytest.raises(InputError, match=r"sector 1 \(partition 0, input 0\): a Merkle path does not lead"):
        synthesise(fields, [flip(vanilla, 100)])
