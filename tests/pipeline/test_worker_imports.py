import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("worker", "unwanted"),
    [
        (
            "workers.synthesis",
            "engine.workers.device engine.groth16.prove wasmtime asyncio importlib.metadata",
        ),
        ("workers.device", "engine.workers.synthesis engine.jobs wasmtime engine.backends.cuda"),
        (
            "workers.verification",
            "engine.catalog engine.jobs engine.backends.cpu engine.groth16.prove platformdirs numpy",
        ),
        ("service.mqtt.embedded", "engine.catalog numpy"),
    ],
)
def test_a_worker_imports_only_its_own_work(worker, unwanted):
    program = f"import sys, engine.processes.child, engine.{worker}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    never = {
        "engine.pipeline",
        "engine.scheduling",
        "engine.telemetry",
        "cuzk_tui",
        "cuzk",
        "grpc",
        "sqlite3",
        "engine.filecoin.circuits",
    }
    assert set(loaded.split()) & {*never, *unwanted.split()} == set()
