"""The CPU back end. Its kernels run on threads, with the GIL released."""

from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

from engine import _native
from engine.backends.base import (
    Array,
    Backend,
    ceil_div,
    check_msm,
    count_windows,
    host_kernel,
    host_point,
    log2,
)
from engine.curves import Curve, Group

# Two full additions of 14 products, against one affine addition of about 7.
_BUCKET_COST = 4
_WIDEST_WINDOW = 18
# Bounds the memory that a thread sorts in.
_LONGEST_PIECE = 2**23


class CpuBackend(Backend):
    points_per_inversion = 1024
    chunk = 2**17

    def __init__(self, curve: Curve) -> None:
        super().__init__(curve)
        # Unlike os.cpu_count, this heeds the affinity mask and a container's quota.
        self.threads: int = joblib.cpu_count()
        self.name = f"cpu ({self.threads} thread{'s' * (self.threads > 1)})"
        _native.set_threads(self.threads)

    def empty(self, shape: int | tuple[int, ...], dtype: type = np.uint64) -> Array:
        return np.empty(shape, dtype)

    def put(self, array: NDArray[Any]) -> Array:
        return np.ascontiguousarray(array)

    def get(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def ntt(self, values: Array, *, inverse: bool = False, coset: bool = False) -> None:
        twiddles = self._twiddles_for(len(values))
        host_kernel("ntt", self.field.type)(values, log2(len(values)), int(coset), int(inverse), twiddles)

    def msm(self, group: Group, points: Array, scalars: Array, index: Array = None) -> bytes:
        check_msm(points, scalars, index)
        count = len(scalars)
        pieces = max(ceil_div(count, _LONGEST_PIECE), ceil_div(self.threads, 16))
        windows = count_windows(count // pieces, _BUCKET_COST, _WIDEST_WINDOW)
        return host_point("msm", group, points, scalars, index, count, windows, pieces)

    def subset_sum(self, group: Group, points: Array, bits: Array, members: Array) -> bytes:
        return host_point("subset_sum", group, points, bits, members, len(members))

    def _each(self, kernel: str, field: str, count: int, *arguments: Any) -> None:
        host_kernel(kernel, field)(count, *arguments)
