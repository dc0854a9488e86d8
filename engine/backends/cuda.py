"""The CUDA back end: how the kernels of kernels/cuda are sized and chained."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy import uint32 as u32
from numpy import uint64 as u64

from engine.backends.base import (
    SCALAR_BITS,
    Backend,
    Pause,
    Twiddles,
    ceil_div,
    check_msm,
    check_ntt,
    count_windows,
    host_point,
    log2,
)
from engine.backends.device import Array, Device
from engine.backends.nvrtc import kernel_names
from engine.curves import Curve, Group
from engine.progress import Progress, silent

# These must equal the constants of the same names in kernels/cuda.
_TILE_BITS = 10
_NTT_THREADS = 256
_POINT_THREADS = 128
_POINT_BLOCKS, _G2_BLOCKS = 3, 2
_SORT_THREADS = 256

# A bucket takes two full additions of 14 products, through memory, and a point one mixed addition of 10.
_BUCKET_COST = 4
_WIDEST_WINDOW = 22
_SHORTEST_RUN, _LONGEST_RUN = 8, 192
_LARGEST_GROUP_BITS = 6
_MERGE_FAN = 4


class CudaDevice(Device, Protocol):
    """A device that runs CUDA kernels by name."""

    multiprocessors: int

    def load_kernels(self, kernels: Sequence[str], progress: Progress) -> None:
        """Compiles and loads those of the kernels that are not loaded yet."""

    def launch(
        self, kernel: str, blocks: tuple[int, int], threads: int, arguments: Sequence[Any]
    ) -> None: ...


class CudaBackend(Backend):
    """Launches kernels on the calling thread's stream. Only a result for the host waits for them."""

    device: CudaDevice
    is_gpu = overlaps = True
    points_per_inversion = 32
    chunk = 2**20
    tile_points = 2**22
    # An MSM takes as many windows at a time as these allow: 1.5 GiB each of entries and of G1 buckets.
    most_entries = 3 * 2**27
    most_buckets = 2**23
    # The buckets that are filled together keep a 32-byte sector each in the second-level cache.
    range_bits = 18

    def __init__(self, curve: Curve, device: CudaDevice) -> None:
        super().__init__(curve, device)
        self._resident_threads = device.multiprocessors * _POINT_BLOCKS * _POINT_THREADS

    def load_kernels(self, names: Sequence[str], progress: Progress = silent) -> None:
        self.device.load_kernels(names, progress)

    def warm_up(self, progress: Progress = silent) -> None:
        self.load_kernels(kernel_names(self.curve), progress)
        # A kernel's first launch loads it, and makes CUDA set aside stacks for it.
        scalars = self.powers(3, 256, self.field.inverse(5))
        for inverse in (False, True):
            self.ntt(scalars, self.twiddles(len(scalars)), inverse=inverse)
        for group in (self.curve.g1, self.curve.g2):
            self.msm(group, self.multiply_base(self.tabulate_generator(group, 1), scalars), scalars)

    def msm_bytes(self, group: Group, count: int) -> int:
        count = max(count, 1)
        _, bucket_bits, taken = self._windows(group, count)
        return self._batch_bytes(group, count, taken, bucket_bits)

    def _batch_bytes(self, group: Group, count: int, taken: int, bucket_bits: int) -> int:
        entries, buckets = count * taken, taken << bucket_bits
        groups = buckets >> self._group_bits(taken, bucket_bits)
        runs = ceil_div(entries, self._run_length(group, entries))
        points = 2 * group.point_bytes * (runs + buckets + 4 * groups)
        # The digits are freed before the points are needed.
        return 4 * (entries + runs + 2 * buckets) + max(4 * entries, points)

    def ntt(self, values: Array, twiddles: Twiddles, *, inverse: bool = False, coset: bool = False) -> None:
        self._transform(values, twiddles, _passes(check_ntt(values, twiddles)), inverse, coset)

    def differentiate(self, values: Array, twiddles: Twiddles, *, transposed: bool = False) -> None:
        (_, levels), *upper = _passes(check_ntt(values, twiddles)) or [(0, 0)]
        self._transform(values, twiddles, upper, inverse=False)
        self._pass(f"derivative_pass<{self.field.type}>", values, transposed, twiddles, u32(levels))
        self._transform(values, twiddles, upper, inverse=True)

    def _transform(
        self,
        values: Array,
        twiddles: Twiddles,
        passes: list[tuple[int, int]],
        inverse: bool,
        coset: bool = False,
    ) -> None:
        kernel = f"ntt_pass<{self.field.type}, {str(inverse).lower()}>"
        for lowest, levels in passes if inverse else reversed(passes):
            self._pass(kernel, values, coset, twiddles, u32(lowest), u32(levels))

    def _pass(self, kernel: str, values: Array, flag: bool, twiddles: Twiddles, *levels: u32) -> None:
        """Launches a kernel of kernels/cuda/ntt.cuh, with a block for each tile."""
        arguments = (values, u32(log2(len(values))), u32(flag), twiddles.table, u32(twiddles.bits), *levels)
        self.device.launch(kernel, (ceil_div(len(values), 1 << _TILE_BITS), 1), _NTT_THREADS, arguments)

    def msm(
        self, group: Group, points: Array, scalars: Array, index: Array = None, pause: Pause = None
    ) -> bytes:
        check_msm(points, scalars, index)
        count = max(len(scalars), 1)
        windows, bucket_bits, taken = self._windows(group, count)
        sums: list[Array] = []
        for batch in np.array_split(range(windows), ceil_div(windows, taken)):
            if pause and sums:
                self.device.wait()
                pause()
            entries, bounds = self._sort(scalars, index, int(batch[0]), len(batch), windows, bucket_bits)
            run = self._run_length(group, len(entries))
            slots = self._fill_buckets(group, points, entries, bounds, run, count)
            sums.append(self._weigh_buckets(group, slots, bounds, run, len(batch), bucket_bits))
            del entries, slots
        weighted = np.concatenate([self.get(groups)[0::2] for groups in sums])
        return host_point("join_windows", group, weighted, windows)

    def subset_sum(
        self, group: Group, points: Array, bits: Array, members: Array, base_bits: Array = None
    ) -> bytes:
        entries, bounds = self.empty(len(points), u32), self.device.arrays.zeros(3, u32)
        self._launch(
            "list_subset<void>",
            len(members),
            bounds[1:],
            entries,
            bits,
            base_bits,
            members,
            threads=_SORT_THREADS,
        )
        # About half of the bits differ from the base's.
        run = self._run_length(group, len(points) // 2)
        slots = self._fill_buckets(group, points, entries, bounds, run, len(points))
        total = self._weigh_buckets(group, slots, bounds, run, 1, 0)
        return host_point("join_windows", group, self.get(total), 1)

    def _windows(self, group: Group, count: int) -> tuple[int, int, int]:
        """How many windows, the bits of a bucket's number, and the most windows to take at a time."""
        windows = count_windows(count, _BUCKET_COST, _WIDEST_WINDOW)
        bucket_bits = ceil_div(SCALAR_BITS, windows) - 1
        most = max(1, min(self.most_entries // count, self.most_buckets >> bucket_bits))
        while most > 1 and self._batch_bytes(group, count, min(most, windows), bucket_bits) > self.msm_memory:
            most = min(most, windows) - 1
        return windows, bucket_bits, ceil_div(windows, ceil_div(windows, most))

    def _group_bits(self, windows: int, bucket_bits: int) -> int:
        """Groups of buckets as large as still leave one for every thread."""
        per_thread = (windows << bucket_bits) // self._resident_threads
        return min(max(per_thread.bit_length() - 1, 0), _LARGEST_GROUP_BITS, bucket_bits)

    def _sort(
        self, scalars: Array, index: Array, first: int, taken: int, windows: int, bucket_bits: int
    ) -> tuple[Array, Array]:
        """The entries of `taken` windows by bucket, and the buckets' bounds with one more after them."""
        fours = ceil_div(len(scalars), 4)
        digits, counts = (
            self.empty(4 * fours * taken, u32),
            self.device.arrays.zeros((taken << bucket_bits) + 2, u32),
        )
        split = (u32(first), u32(windows), u32(bucket_bits))
        source = (scalars, index, u64(len(scalars)), *split)
        self._launch(
            "count_digits<void>", 4 * fours, counts[2:], digits, *source, rows=taken, threads=_SORT_THREADS
        )
        bounds, entries = self.device.arrays.cumsum(counts, dtype=u32), self.empty(len(scalars) * taken, u32)
        range_bits = min(bucket_bits, self.range_bits)
        placing = (bounds[1:], entries, digits, index, *split, u32(range_bits))
        self._launch(
            "place_digits<void>",
            fours,
            *placing,
            rows=taken << bucket_bits - range_bits,
            threads=_SORT_THREADS,
        )
        return entries, bounds

    def _run_length(self, group: Group, entries: int) -> int:
        """Entries for each thread, such that the threads fill the card a whole number of times."""
        blocks = _POINT_BLOCKS if group.degree == 1 else _G2_BLOCKS
        resident = self.device.multiprocessors * blocks * _POINT_THREADS // group.degree
        waves = max(1, ceil_div(entries, resident * _LONGEST_RUN))
        return max(_SHORTEST_RUN, ceil_div(entries, resident * waves))

    def _fill_buckets(
        self, group: Group, points: Array, entries: Array, bounds: Array, run: int, fullest: int
    ) -> Array:
        runs, buckets = ceil_div(len(entries), run), len(bounds) - 2
        slots, last = self.projective(group, runs + buckets), self.empty(runs, u32)
        self.run_kernel(
            "add_runs",
            group.type,
            runs * group.degree,
            slots,
            last,
            points,
            entries,
            bounds,
            u32(buckets),
            u32(run),
        )
        stride = 1
        while stride <= ceil_div(fullest, run):
            self.run_kernel(
                "merge_runs", group.type, runs, slots, last, bounds, u32(run), u64(stride), u32(_MERGE_FAN)
            )
            stride *= _MERGE_FAN
        return slots

    def _weigh_buckets(
        self, group: Group, slots: Array, bounds: Array, run: int, windows: int, bucket_bits: int
    ) -> Array:
        """Two points for each window, of which the first is Σ (b + 1) · bucket b."""
        size_bits = self._group_bits(windows, bucket_bits)
        count = windows << bucket_bits - size_bits
        groups = self.projective(group, 2 * count)
        self.run_kernel("group_buckets", group.type, count, groups, slots, bounds, u32(run), u32(size_bits))
        while count > windows:
            count //= 2
            groups, halves = self.projective(group, 2 * count), groups
            self._launch(f"join_groups<{group.type}>", count, groups, halves, rows=2)
        return groups

    def run_kernel(self, kernel: str, field: str, count: int, *arguments: Any) -> None:
        self._launch(f"{kernel}<{field}>", count, *arguments)

    def _launch(
        self, kernel: str, count: int, *arguments: Any, rows: int = 1, threads: int = _POINT_THREADS
    ) -> None:
        if count:
            self.device.launch(kernel, (ceil_div(count, threads), rows), threads, (u64(count), *arguments))


def _passes(bits: int) -> list[tuple[int, int]]:
    """The lowest index bit and the number of levels of each pass of an NTT, from the lowest bits up."""
    count = ceil_div(bits, _TILE_BITS)
    borders = [ceil_div(bits * step, count) for step in range(count)] + [bits]
    return [(lowest, end - lowest) for lowest, end in pairwise(borders)]
