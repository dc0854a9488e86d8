"""The CPU back end. Its kernels run on threads, with the GIL released."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine import _native
from engine.backends.base import Backend, BaseTable, PendingSum, Twiddles, check_msm, check_ntt, host_point
from engine.backends.cpu_msm import MOST_BUCKETS, choose_msm
from engine.backends.device import Array, Host
from engine.backends.native import host_kernel
from engine.cores import usable_cores
from engine.curves import Curve, Group

# This covers two batches of kernels/cpu/buckets.hpp, with their products.
_BATCH_BYTES = 2**20


class CpuBackend(Backend):
    """Runs the kernels of `engine._native` on NumPy arrays, with a thread for each core."""

    points_per_inversion = 1024
    chunk = 2**17
    tile_points = 2**16
    is_gpu = overlaps = False

    def __init__(self, curve: Curve) -> None:
        self.threads = usable_cores()
        super().__init__(curve, Host(f"cpu ({self.threads} thread{'s' * (self.threads > 1)})"))
        _native.set_threads(self.threads)

    def ntt(self, values: Array, twiddles: Twiddles, *, inverse: bool = False, coset: bool = False) -> None:
        bits = check_ntt(values, twiddles)
        host_kernel("ntt", self.field.type)(
            values, bits, int(coset), int(inverse), twiddles.table, twiddles.bits
        )

    def differentiate(self, values: Array, twiddles: Twiddles, *, transposed: bool = False) -> None:
        bits = check_ntt(values, twiddles)
        host_kernel("differentiate", self.field.type)(
            values, bits, int(transposed), twiddles.table, twiddles.bits
        )

    def msm_bytes(self, group: Group, count: int) -> int:
        # A short MSM has up to 64 windows in one thread, each with fewer buckets than points.
        buckets = min(64 * count, MOST_BUCKETS)
        return self.threads * (2 * group.point_bytes * buckets + _BATCH_BYTES)

    def subset_sum_bytes(self, group: Group, points: int) -> int:
        return self.msm_bytes(group, points // 256)

    def start_msm(self, group: Group, points: Array, scalars: Array, index: Array = None) -> PendingSum:
        check_msm(points, scalars, index)
        kernel, shares = choose_msm(len(scalars), self.threads)
        total = host_point(kernel, group, points, scalars, index, len(scalars), *shares)
        return lambda: total

    def start_subset_sum(
        self, group: Group, points: Array, bits: Array, members: Array, base_bits: Array = None
    ) -> PendingSum:
        total = host_point("subset_sum", group, points, bits, base_bits, members, len(members))
        return lambda: total

    def decode_points(self, group: Group, encoded: NDArray[np.uint8], out: Array) -> int | None:
        if encoded.nbytes != out.nbytes:
            raise ValueError("there must be room for just the encoded points")
        b = np.frombuffer(group.b, np.uint8)
        return self._search("decode_points_from", group.type, len(out), out, np.ascontiguousarray(encoded), b)

    def multiply_base(self, table: BaseTable, scalars: Array) -> Array:
        products = self.points(table.group, len(scalars))
        host_kernel("multiply_base", table.group.type)(
            len(scalars), products, table.points, scalars, table.width
        )
        return products

    def run_kernel(self, kernel: str, field: str, count: int, *arguments: Any) -> None:
        host_kernel(kernel, field)(count, *arguments)
