"""One partition of a sector, by stage, under development keys. Exits with 1 if a bar is missed.

python benchmarks/sector.py C1_FILE [cuda|cpu]
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from timing import measure, report, wait

from engine.backends.choice import open_backend
from engine.config import BackendName
from engine.curves import BLS12_381
from engine.filecoin.circuits import load_circuit
from engine.filecoin.parameters import Parameters
from engine.groth16.prove import Prover, assemble
from engine.groth16.verify import verify
from engine.pipeline.payload import task_of
from engine.pipeline.requests import read_request

WITNESS_BARS = {"porep-8m": 0.2}
GPU_BARS = {"porep-8m": 0.15}


def main(path: Path, backend_name: BackendName) -> int:
    task, parameters = task_of(read_request(path)), Parameters.at(None, dev=True)
    name, circuit = task.circuit_name, load_circuit(task.circuit_name)
    within = report("witness, one core", measure(lambda: task.witness(circuit, 0), 5), WITNESS_BARS.get(name))
    backend = open_backend(backend_name, BLS12_381)
    report("setup, if needed", measure(lambda: parameters.make_missing(name, backend), 1, warm_up=False))
    key, witness = parameters.proving_key(name), task.witness(circuit, 0)
    report("loading the key", measure(lambda: Prover(backend, circuit, key), 1, warm_up=False))
    prover, stages = Prover(backend, circuit, key), defaultdict(list)

    @contextmanager
    def span(stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        wait(backend)
        stages[stage].append(time.perf_counter() - start)

    def prove() -> None:
        with span("upload"):
            wires = prover.upload(witness)
        sums = prover.sums(wires, span)
        with span("assembly"):
            proof = assemble(key.verifying_key, sums)
        with span("verification"):
            verify(key.verifying_key, task.public_inputs(0), proof)

    on_gpu = backend.name.startswith("cuda")
    times = measure(prove, 9 if on_gpu else 3)
    for stage, seconds in stages.items():
        report(f"  {stage}", seconds[1:])
    within &= report("witness to verified proof", times, GPU_BARS.get(name) if on_gpu else None)
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), BackendName(sys.argv[2] if sys.argv[2:] else "auto")))
