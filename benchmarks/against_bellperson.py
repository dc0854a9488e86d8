"""Aggregating 1,024 proofs beside bellperson, on the same cores. Exits with 1 above half of its time.

    cargo build --release --manifest-path tests/reference/Cargo.toml
    PYTHONPATH=tests python benchmarks/against_bellperson.py tests/reference/target/release/reference

The proofs are those of 102 sectors of 32 GiB, padded. Both sides go from bytes to bytes,
and each counts its best of three runs. bellperson keeps its SRS between runs, and cuzk reads it every time.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from support.sectors import aggregate_job, request_of, write_keys

from engine import _native
from engine.catalog import Catalog
from engine.config import Settings
from engine.filecoin.aggregation import SealAggregation
from engine.groth16.snarkpack.prove import aggregate
from engine.jobs.payload import task_of

SECTORS, SEAL_32_GIB, RUNS, BAR = 102, 8, 3, 0.5


def best(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(RUNS))


def compare(reference: str, folder: Path) -> float:
    job, theirs = folder / "job.json", folder / "theirs"
    job.write_text(json.dumps(document := aggregate_job(SECTORS, SEAL_32_GIB)))
    catalog = Catalog.of(Settings(dev=True, dev_params=write_keys(folder, 1024, "porep-32g")))
    whole = catalog.aggregation(task_of(request_of(document), catalog))
    assert isinstance(whole, SealAggregation)

    variables = os.environ | {"FIL_PROOFS_PARAMETER_CACHE": str(folder)}
    lines = subprocess.check_output(
        [reference, "aggregate", job, theirs, "--runs", str(RUNS + 1)], env=variables
    )
    first, *later = (json.loads(line)["seconds"] for line in lines.splitlines())
    print(f"bellperson: {min(later):.2f} s, and {first:.2f} s with the reading of its SRS")

    srs, proofs = whole.parameters.srs(1024), b"".join(filter(None, whole.given.values()))
    ratios, most = [], _native.instructions()
    for instructions in dict.fromkeys([most, _native.limit_instructions(_native.Instructions.AVX2)]):
        _native.limit_instructions(instructions)
        assert whole.make(b"") == theirs.read_bytes()
        alone = best(lambda: aggregate(srs, proofs, bytes(32), 2).to_bytes())
        ratios.append(alone / min(later))
        print(
            f"cuzk, {instructions.name}: {alone:.2f} s, or {ratios[-1]:.2f} of bellperson's. "
            f"With its verification: {best(lambda: whole.make(b'')):.2f} s"
        )
    print(f"Peak memory of this process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MiB")
    return ratios[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(compare(sys.argv[1], Path(name)) > BAR)
