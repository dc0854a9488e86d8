"""The CPU's MSMs and NTT beside gnark-crypto's, in turns on the same cores. Exits with 1 if a bar is missed.

    python benchmarks/against_gnark.py [--instructions AVX2] [--cpu-time] [BITS ...]

It needs Go. Each figure is the median of five runs after a warm-up, and every MSM's result is checked.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from cuzk_tui.bench.kernels import checked_msm, resident_ntt, some_points
from engine import _native
from engine.backends.cpu import CpuBackend
from engine.curves import BLS12_381, BN254, Curve

BARS = {"G1": 0.5, "G2": 0.5, "NTT": 1.0}
RUNS = 5


def our_work(curve: Curve, operation: str, size: int) -> Callable[[], None]:
    backend = CpuBackend(curve)
    if operation == "NTT":
        return resident_ntt(backend, size)
    group = curve.g1 if operation == "G1" else curve.g2
    return checked_msm(backend, group, some_points(backend, group, size))


def holds(peer: subprocess.Popen[str], curve: Curve, operation: str, bits: int, by_cpu: bool) -> bool:
    assert peer.stdin and peer.stdout
    work, clock = our_work(curve, operation, 2**bits), time.process_time if by_cpu else time.perf_counter
    runs = []
    for _ in range(RUNS + 1):
        print(curve.name, operation, bits, file=peer.stdin, flush=True)
        their_seconds = float(peer.stdout.readline().split()[by_cpu])
        start = clock()
        work()
        runs.append((clock() - start, their_seconds))
    ours, theirs = map(statistics.median, zip(*runs[1:], strict=True))
    is_within = ours / theirs <= BARS[operation]
    print(
        f"{curve.name} {operation} 2^{bits}: {ours * 1e3:,.2f} ms, gnark-crypto {theirs * 1e3:,.2f} ms: "
        f"{ours / theirs:.2f}, {'within' if is_within else 'MISSES'} {BARS[operation]}",
        flush=True,
    )
    return is_within


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bits", nargs="*", type=int, default=[12, 14, 16, 18, 20])
    parser.add_argument("--instructions", choices=_native.Instructions.__members__, default="IFMA")
    parser.add_argument("--cpu-time", action="store_true", help="for a host that has other work")
    given = parser.parse_args()
    print("Instructions:", _native.limit_instructions(_native.Instructions[given.instructions]).name)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["go", "build", "-o", folder], cwd=Path(__file__).parent / "peers/gnark", check=True)
        pipe = subprocess.PIPE
        with subprocess.Popen(Path(folder, "gnark-peer"), stdin=pipe, stdout=pipe, text=True) as peer:
            results = [
                holds(peer, curve, operation, bits, given.cpu_time)
                for curve in (BN254, BLS12_381)
                for operation in BARS
                for bits in given.bits
            ]
    sys.exit(not all(results))
