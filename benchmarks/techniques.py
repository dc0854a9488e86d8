"""What each technique buys on a GPU, measured with it on and off. The switches exist only here.

    python benchmarks/techniques.py LARGE_C1 SMALL_C1

Every proof is verified. For the overlap of synthesis and GPU, compare `cuzk bench proof porep-32g` with the
same under CUZK_PIPELINE_SLOTS=1.
"""

import statistics
import sys
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cupy

from engine.backends import cuda_plan
from engine.backends.base import Backend, PendingSum
from engine.backends.choice import open_backend
from engine.config import BackendName
from engine.curves import BLS12_381, Group
from engine.filecoin.circuits import load_circuit
from engine.filecoin.key_files import params_layout
from engine.groth16.assemble import assemble
from engine.groth16.plan import Plan, footprint
from engine.groth16.prove import BatchItem, Prover
from engine.groth16.setup import NewKey
from engine.groth16.verify import verify
from engine.jobs.payload import task_of
from engine.jobs.requests import read_request

FIXED_WINDOWS = 16


class Partition:
    def __init__(self, backend: Backend, path: Path) -> None:
        task = task_of(read_request(path))
        self.backend, self.name, self.circuit = backend, task.circuit_name, load_circuit(task.circuit_name)
        self.witness, self.inputs = task.witness(self.circuit, 0), task.public_inputs(0)
        self.key = NewKey(backend, params_layout(self.circuit))
        self.prover: Prover | None = None

    def load(self, plan: Plan | None) -> Prover:
        if self.prover:
            self.prover.close()
        self.prover = None
        self.backend.device.release_memory()
        self.prover = Prover(self.backend, self.key, plan)
        self.backend.device.release_memory()
        return self.prover

    def seconds(self, batch: int = 1, repeats: int = 3) -> float:
        """For each partition, from its witness on the host to its sums."""
        assert self.prover
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            members = [BatchItem(self.prover.upload(self.witness)) for _ in range(batch)]
            self.prover.compute(members)
            times.append((time.perf_counter() - start) / batch)
            verify(self.key.verifying_key, self.inputs, assemble(self.key.verifying_key, members[-1].sums))
        return statistics.median(times)

    def compare(self, technique: str, on: float, switch: AbstractContextManager[Any], **how: Any) -> None:
        with switch:
            off = self.seconds(**how)
        print(
            f"| {technique} | {self.name} | {on * 1e3:,.1f} | {off * 1e3:,.1f} | {off / on:.2f}× |",
            flush=True,
        )


def as_general_msm(
    backend: Backend, group: Group, points: Any, bits: Any, members: Any, base_bits: None
) -> PendingSum:
    """Bit wires as full-width scalars of an ordinary MSM."""

    def unpacked(words: Any) -> Any:
        return cupy.unpackbits(cupy.ascontiguousarray(words).view(cupy.uint8), bitorder="little")

    scalars = cupy.zeros((len(points), 4), cupy.uint64)
    scalars[:, 0] = unpacked(bits)[unpacked(members[:, 0]).astype(bool)]
    return backend.start_msm(group, points, scalars)


def main(large_path: Path, small_path: Path) -> None:
    backend = open_backend(BackendName.CUDA, BLS12_381)
    print(f"{backend.name}\n| Technique | Circuit | On, ms | Off, ms | Gain |\n|-|-|-|-|-|")
    small = Partition(backend, small_path)
    prover = small.load(None)
    small.compare(
        "B_G2 and the other wire queries beside h",
        small.seconds(repeats=9),
        patch.object(prover, "runs_beside", False),
        repeats=9,
    )

    prover = small.load(Plan(0, footprint(backend, small.key.layout).points))
    on = small.seconds(batch=4)
    small.compare("Batches of 4, with the whole key streamed", on, nullcontext())
    on = small.seconds()
    # Closing unpins the points, and leaves them where they are.
    prover.close()
    small.compare("Pinned buffers, with the whole key streamed", on, nullcontext())

    large = Partition(backend, large_path)
    large.load(None)
    on = large.seconds()
    large.compare(
        "A window for each MSM, not 16 bits",
        on,
        patch.object(cuda_plan, "count_windows", lambda *_: FIXED_WINDOWS),
    )
    large.compare("Affine additions", on, patch.object(backend.device, "bandwidth", 0))
    large.compare(
        "A subset sum for bit wires", on, patch.object(type(backend), "start_subset_sum", as_general_msm)
    )
    large.compare(
        "Reused buffers",
        on,
        cupy.cuda.using_allocator(lambda size: cupy.cuda.MemoryPointer(cupy.cuda.Memory(size), 0)),
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
