"""The CPU back end beside Rust's seal_commit_phase2, on the same cores and key. Exits with 1 if it is slower.

    cargo build --release --manifest-path tests/reference/Cargo.toml
    python benchmarks/against_rust.py tests/reference/target/release/reference

Both are timed as whole commands, from the C1 file to a verified proof, with the key in the page cache.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from engine.filecoin.parameters import Parameters

SECTOR = Path(__file__).parents[1] / "examples" / "sector-2KiB.json"
CUZK = [sys.executable, "-P", "-m", "cuzk_tui"]


def timed(name: str, command: list[str | Path], **variables: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)
    seconds = time.perf_counter() - start
    print(f"{name}: {seconds:.1f} s", flush=True)
    return seconds


if __name__ == "__main__":
    timed("setup, unless the key exists", [*CUZK, "setup", "porep-2k", "--backend", "cpu"])
    with tempfile.TemporaryDirectory() as folder:
        proof, keys = Path(folder, "proof"), str(Parameters.at(None, dev=True).folder)
        ours = timed("cuzk", [*CUZK, "prove", SECTOR, "-o", proof, "--dev", "--backend", "cpu"])
        theirs = timed("Rust", [sys.argv[1], "prove", SECTOR, proof], FIL_PROOFS_PARAMETER_CACHE=keys)
    sys.exit(ours > theirs)
