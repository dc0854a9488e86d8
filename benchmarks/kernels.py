"""G1 MSM and NTT on the GPU, with the data resident. Exits with 1 if a bar is missed.

python benchmarks/kernels.py [LOG_SIZE ...]
"""

import sys

import numpy as np
from timing import measure, report, wait

from engine.backends.base import Backend
from engine.backends.choice import open_backend
from engine.backends.device import Array
from engine.config import BackendName
from engine.curves import BLS12_381, to_scalars

# Seconds for sppark 0.1.15 on an H100 80GB HBM3, recorded in another run.
SPPARK_MSM = {20: 0.021, 22: 0.054, 24: 0.156, 26: 0.560, 27: 1.101}
SPPARK_NTT = {20: 0.00027, 22: 0.00105, 24: 0.00443, 27: 0.0423}
ALLOWED_RATIO = 1.25
X, Y = 3**160, 5**109
G1, R = BLS12_381.g1, BLS12_381.scalars.order


def multiples(backend: Backend, scalars: Array) -> Array:
    table, points = backend.tabulate_generator(G1, len(scalars)), backend.points(G1, len(scalars))
    for start in range(0, len(scalars), backend.chunk):
        points[start : start + backend.chunk] = backend.multiply_base(
            table, scalars[start : start + backend.chunk]
        )
    return points


def time_msm(backend: Backend, points: Array, base: int) -> list[float]:
    """The points are X^i · G and the scalars Y · base^i, so the sum is a geometric series."""
    count, ratio = len(points), X * base % R
    scalars = backend.powers(base, count, Y)
    total = Y * (pow(ratio, count, R) - 1) * pow(ratio - 1, -1, R) % R
    expected = backend.encode_points(G1, multiples(backend, backend.put(to_scalars([total]))))
    if backend.msm(G1, points, scalars) != np.asarray(expected).tobytes():
        sys.exit("the MSM is wrong")
    return measure(lambda: backend.msm(G1, points, scalars), 5)


def time_ntt(backend: Backend, size: int, inverse: bool) -> list[float]:
    values, twiddles = backend.powers(Y, size), backend.twiddles(size)

    def transform() -> None:
        backend.ntt(values, twiddles, inverse=inverse)
        wait(backend)

    return measure(transform, 9)


def main() -> int:
    backend, results = open_backend(BackendName.CUDA, BLS12_381), []
    for bits in map(int, sys.argv[1:] or (20, 22, 24)):
        msm_bar, ntt_bar = (
            ALLOWED_RATIO * peer[bits] if bits in peer else None for peer in (SPPARK_MSM, SPPARK_NTT)
        )
        points = multiples(backend, backend.powers(X, 2**bits))
        results.append(report(f"G1 MSM 2^{bits}", time_msm(backend, points, Y), msm_bar))
        results.append(report(f"G1 MSM 2^{bits}, equal scalars", time_msm(backend, points, 1), msm_bar))
        del points
        results.append(report(f"NTT 2^{bits}", time_ntt(backend, 2**bits, False), ntt_bar))
        results.append(report(f"inverse NTT 2^{bits}", time_ntt(backend, 2**bits, True), ntt_bar))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
