"""The CUDA back end: how the kernels of kernels/cuda are sized and chained."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
from numpy import uint32 as u32
from numpy import uint64 as u64
from numpy.typing import NDArray

from engine.backends.base import (
    SCALAR_BITS,
    Array,
    Backend,
    ceil_div,
    check_msm,
    count_windows,
    host_point,
    log2,
)
from engine.curves import Curve, Group

# As in kernels/cuda.
_TILE_BITS = 10
_NTT_THREADS = 256
_POINT_THREADS = 128
_POINT_BLOCKS = 3
_SORT_THREADS = 256

# Two full additions of 14 products, out of registers, against one mixed addition of 10.
_BUCKET_COST = 4
_WIDEST_WINDOW = 22
_SHORTEST_RUN, _LONGEST_RUN = 8, 192
_LARGEST_GROUP_BITS = 6
_MERGE_FAN = 4


class Device(Protocol):
    name: str
    multiprocessors: int
    arrays: Any
    """A module with NumPy's interface, for the device's memory."""

    def launch(
        self, kernel: str, blocks: tuple[int, int], threads: int, arguments: Sequence[Any]
    ) -> None: ...

    def to_host(self, array: Any) -> Any: ...

    def named_errors(self) -> AbstractContextManager[None]: ...


class CudaBackend(Backend):
    points_per_inversion = 32
    chunk = 2**22
    # An MSM takes as many windows at a time as these allow: 1 GiB of entries, 1.5 GiB of G1 buckets.
    most_entries = 2**28
    most_buckets = 2**23

    def __init__(self, curve: Curve, device: Device) -> None:
        super().__init__(curve)
        self.device = device
        self.name = f"cuda ({device.name})"
        self._resident_threads = device.multiprocessors * _POINT_BLOCKS * _POINT_THREADS

    def named_errors(self) -> AbstractContextManager[None]:
        return self.device.named_errors()

    def empty(self, shape: int | tuple[int, ...], dtype: type = u64) -> Array:
        return self.device.arrays.empty(shape, dtype)

    def put(self, array: NDArray[Any]) -> Array:
        return self.device.arrays.asarray(np.ascontiguousarray(array))

    def get(self, array: Array) -> NDArray[Any]:
        return np.asarray(self.device.to_host(array))

    def ntt(self, values: Array, *, inverse: bool = False, coset: bool = False) -> None:
        bits, twiddles = log2(len(values)), self._twiddles_for(len(values))
        passes = ceil_div(bits, _TILE_BITS)
        kernel = f"ntt_pass<{self.field.type}, {str(inverse).lower()}>"
        tiles = ceil_div(len(values), 1 << _TILE_BITS)
        for step in range(passes) if inverse else reversed(range(passes)):
            lowest, end = ceil_div(bits * step, passes), ceil_div(bits * (step + 1), passes)
            arguments = (values, u32(bits), u32(coset), twiddles, u32(lowest), u32(end - lowest))
            self.device.launch(kernel, (tiles, 1), _NTT_THREADS, arguments)

    def msm(self, group: Group, points: Array, scalars: Array, index: Array = None) -> bytes:
        check_msm(points, scalars, index)
        count = max(len(scalars), 1)
        windows = count_windows(count, _BUCKET_COST, _WIDEST_WINDOW)
        bucket_bits = ceil_div(SCALAR_BITS, windows) - 1
        most = max(1, min(self.most_entries // count, self.most_buckets >> bucket_bits))
        sums = []
        for batch in np.array_split(range(windows), ceil_div(windows, most)):
            entries, bounds = self._sort(scalars, index, int(batch[0]), len(batch), windows, bucket_bits)
            run = self._run_length(len(entries))
            slots = self._fill_buckets(group, points, entries, bounds, run, count)
            sums.append(self._weigh_buckets(group, slots, bounds, run, len(batch), bucket_bits))
            del entries, slots
        weighted = np.concatenate([self.get(groups)[0::2] for groups in sums])
        return host_point("join_windows", group, weighted, windows)

    def subset_sum(self, group: Group, points: Array, bits: Array, members: Array) -> bytes:
        entries, bounds = self.empty(len(points), u32), self.device.arrays.zeros(3, u32)
        self._launch(
            "list_subset<void>", len(members), bounds[1:], entries, bits, members, threads=_SORT_THREADS
        )
        # About half the bits are set.
        run = self._run_length(len(points) // 2)
        slots = self._fill_buckets(group, points, entries, bounds, run, len(points))
        total = self._weigh_buckets(group, slots, bounds, run, 1, 0)
        return host_point("join_windows", group, self.get(total), 1)

    def _sort(
        self, scalars: Array, index: Array, first: int, taken: int, windows: int, bucket_bits: int
    ) -> tuple[Array, Array]:
        """The entries of `taken` windows by bucket, and the buckets' bounds with one more after them."""
        entries = self.empty(len(scalars) * taken, u32)
        counts = self.device.arrays.zeros((taken << bucket_bits) + 2, u32)
        digits = (scalars, index, u32(first), u32(windows), u32(bucket_bits))
        self._launch(
            "sort_digits<false>", len(scalars), counts[2:], None, *digits, rows=taken, threads=_SORT_THREADS
        )
        bounds = self.device.arrays.cumsum(counts, dtype=u32)
        self._launch(
            "sort_digits<true>", len(scalars), bounds[1:], entries, *digits, rows=taken, threads=_SORT_THREADS
        )
        return entries, bounds

    def _run_length(self, entries: int) -> int:
        """Entries for each thread, such that the threads fill the card a whole number of times."""
        waves = max(1, ceil_div(entries, self._resident_threads * _LONGEST_RUN))
        return max(_SHORTEST_RUN, ceil_div(entries, self._resident_threads * waves))

    def _fill_buckets(
        self, group: Group, points: Array, entries: Array, bounds: Array, run: int, fullest: int
    ) -> Array:
        runs, buckets = ceil_div(len(entries), run), len(bounds) - 2
        slots, last = self._projective(group, runs + buckets), self.empty(runs, u32)
        self._each("add_runs", group.type, runs, slots, last, points, entries, bounds, u32(buckets), u32(run))
        stride = 1
        while stride <= ceil_div(fullest, run):
            self._each(
                "merge_runs", group.type, runs, slots, last, bounds, u32(run), u64(stride), u32(_MERGE_FAN)
            )
            stride *= _MERGE_FAN
        return slots

    def _weigh_buckets(
        self, group: Group, slots: Array, bounds: Array, run: int, windows: int, bucket_bits: int
    ) -> Array:
        """Two points for each window, of which the first is Σ (b + 1) · bucket b."""
        per_thread = (windows << bucket_bits) // self._resident_threads
        size_bits = min(max(per_thread.bit_length() - 1, 0), _LARGEST_GROUP_BITS, bucket_bits)
        count = windows << bucket_bits - size_bits
        groups = self._projective(group, 2 * count)
        self._each("group_buckets", group.type, count, groups, slots, bounds, u32(run), u32(size_bits))
        while count > windows:
            count //= 2
            groups, halves = self._projective(group, 2 * count), groups
            self._launch(f"join_groups<{group.type}>", count, groups, halves, rows=2)
        return groups

    def _each(self, kernel: str, field: str, count: int, *arguments: Any) -> None:
        self._launch(f"{kernel}<{field}>", count, *arguments)

    def _launch(
        self, kernel: str, count: int, *arguments: Any, rows: int = 1, threads: int = _POINT_THREADS
    ) -> None:
        if count:
            self.device.launch(kernel, (ceil_div(count, threads), rows), threads, (u64(count), *arguments))
