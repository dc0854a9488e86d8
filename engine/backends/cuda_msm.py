"""Sums of points on a card: how the kernels that sort, add and weigh are chained."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import uint32 as u32
from numpy import uint64 as u64

from engine.backends.base import PendingSum, host_point
from engine.backends.cuda_device import launch_each
from engine.backends.cuda_plan import Planner, Runs, Windows
from engine.backends.device import Array
from engine.backends.sizes import ceil_div

# These must equal the constants of the same names in kernels/cuda.
_SORT_THREADS, _SORT_ITEMS = 512, 8
_START_WARPS = 4

_MERGE_FAN = 4


@dataclass(frozen=True)
class _Sorted:
    """Entries in bucket order. There may be room for more than there are, and always for a multiple of 8."""

    entries: Array
    bounds: Array
    """Where each bucket begins, then where the last ends, and a last number that only the sort uses."""

    @property
    def buckets(self) -> int:
        return len(self.bounds) - 2


@dataclass(frozen=True)
class _Filled:
    """Each bucket's sum, in the slots of kernels/cuda/msm.cuh."""

    slots: Array
    bounds: Array
    runs: Runs
    length: Array
    """The runs' true length, which only the card knows."""

    @property
    def parts(self) -> tuple[Any, ...]:
        """The arguments by which a kernel finds a bucket's parts."""
        return self.bounds, self.length, u32(self.runs.few_parts)


class Summation:
    """One MSM or subset sum over some points, on the calling thread's stream."""

    def __init__(self, planner: Planner, points: Array, give_way: Callable[[], None]) -> None:
        """`give_way` is called between long steps."""
        self._planner, self._points, self._give_way = planner, points, give_way
        self._device, self._group, self._arrays = planner.device, planner.group, planner.device.arrays

    def msm(self, scalars: Array, index: Array) -> PendingSum:
        count = max(len(scalars), 1)
        windows, sums = self._planner.windows(count), []
        for batch in np.array_split(range(windows.count), ceil_div(windows.count, windows.taken)):
            if batch[0]:
                self._give_way()
            listed = self._sort(scalars, index, windows, int(batch[0]), len(batch))
            filled = self._fill_buckets(listed, len(listed.entries), count, windows.is_affine)
            sums.append(self._weigh_buckets(filled, len(batch), windows.bucket_bits))
            del listed, filled
        return lambda: self._join_windows(sums)

    def subset_sum(self, bits: Array, members: Array, base_bits: Array) -> PendingSum:
        count = len(self._points)
        listed = _Sorted(self._entries(count), self._arrays.zeros(3, u32))
        arguments = (listed.bounds[1:], listed.entries, bits, base_bits, members)
        launch_each(self._device, "list_subset<void>", len(members), *arguments)
        # About half of the bits differ from the base's.
        filled = self._fill_buckets(listed, count // 2, count, self._planner.is_subset_affine(count))
        total = self._weigh_buckets(filled, 1, 0)
        return lambda: self._join_windows([total])

    def _join_windows(self, batches: list[Array]) -> bytes:
        weighted = np.concatenate([self._device.get(groups)[0::2] for groups in batches])
        return host_point("join_windows", self._group, weighted, len(weighted))

    def _sort(self, scalars: Array, index: Array, windows: Windows, first: int, taken: int) -> _Sorted:
        def launch(kernel: str, count: int, *arguments: Any, rows: int = 1) -> None:
            shape = {"rows": rows, "threads": _SORT_THREADS, "each": _SORT_ITEMS}
            launch_each(self._device, f"{kernel}<void>", count, *arguments, u32(windows.range_bits), **shape)

        arrays, count, bucket_bits = self._arrays, len(scalars), u32(windows.bucket_bits)
        buckets, room = taken << windows.bucket_bits, count * taken
        # The digits are no longer needed once the entries are written, so one array serves for both.
        entries = self._entries(room)
        bounds, ranges = (arrays.zeros(n, u32) for n in (buckets + 2, (buckets >> windows.range_bits) + 1))
        # The records come last, so that they leave no gap in the pool's block when they are freed.
        records = arrays.empty(room, u64)
        split = (u32(first), u32(taken), u32(windows.count), bucket_bits)
        launch("count_ranges", count, ranges[1:], entries, scalars, index, *split)
        arrays.cumsum(ranges, dtype=u32, out=ranges)
        launch("place_in_ranges", count, ranges, records, entries, index, bucket_bits, rows=taken)
        launch("count_buckets", room, bounds[2:], records, ranges[-1:])
        arrays.cumsum(bounds, dtype=u32, out=bounds)
        launch("place_in_buckets", room, bounds[1:], entries, records, ranges[-1:])
        return _Sorted(entries, bounds)

    def _fill_buckets(self, listed: _Sorted, expected: int, fullest: int, may_be_affine: bool) -> _Filled:
        """`expected` is about how many entries there are, and `fullest` the most that a bucket can have."""
        room = len(listed.entries)
        if may_be_affine:
            # Affine runs must be cut for the true counts, which are worth waiting for at their sizes.
            room = expected = int(self._device.get(listed.bounds[-2:-1])[0])
            fullest = int(self._device.get((listed.bounds[1:-1] - listed.bounds[:-2]).max(keepdims=True))[0])
        is_affine = may_be_affine and self._planner.affine_pays(room)
        runs = self._planner.affine_runs(room) if is_affine else self._planner.runs(room, expected)
        slots, last = self._projective(runs.count + listed.buckets), self._arrays.empty(runs.count, u32)
        length, cut = self._arrays.empty(1, u32), (u32(max(runs.count, 1)), u32(runs.shortest))
        launch_each(self._device, "cut_runs<void>", 1, length, listed.bounds[-2:], *cut)
        if is_affine:
            self._add_affine_runs(listed, room, runs, slots, last)
        else:
            arguments = (self._points, listed.entries, listed.bounds, u32(listed.buckets), length)
            self._launch("add_runs", runs.count, slots, last, *arguments)
        filled, stride = _Filled(slots, listed.bounds, runs, length), 1
        most_parts = min(ceil_div(fullest, runs.shortest) + 1, runs.count)
        while most_parts > max(stride, runs.few_parts):
            apart = stride * _MERGE_FAN if listed.buckets == 1 else 1
            level = (u32(stride), u32(_MERGE_FAN), u32(apart))
            self._launch("merge_runs", ceil_div(runs.count, apart), slots, last, *filled.parts, *level)
            stride *= _MERGE_FAN
        return filled

    def _add_affine_runs(self, listed: _Sorted, total: int, runs: Runs, slots: Array, last: Array) -> None:
        empty, threads, buckets = self._arrays.empty, runs.threads(self._group), u32(listed.buckets)
        steps, borders = empty(runs.count * runs.length, u32), empty(runs.count, u32)
        starting = (steps, last, borders, listed.entries, listed.bounds, buckets)
        cut = (u32(runs.count), u32(runs.length))
        launch_each(self._device, "start_runs<void>", _START_WARPS * runs.count, *starting, *cut)
        share_words = self._group.point_words // 2 // self._group.degree
        waiting, products = (empty(threads * each * share_words, u64) for each in (4 * runs.depth, 1))
        state = (slots, last, borders, waiting, products, self._points, steps, listed.bounds, buckets)
        shape = (u32(total), *cut, u32(runs.depth))
        at_once = ceil_div(self._planner.tuning.additions_a_launch, runs.depth)
        for first in range(0, runs.length + 1, at_once):
            self._give_way()
            end = min(first + at_once, runs.length + 1)
            self._launch(
                "add_affine_runs", threads // self._group.degree, *state, *shape, u32(first), u32(end)
            )

    def _weigh_buckets(self, filled: _Filled, windows: int, bucket_bits: int) -> Array:
        """Two points for each window, of which the first is Σ (b + 1) · bucket b."""
        size_bits = self._planner.group_bits(windows, bucket_bits)
        count = windows << bucket_bits - size_bits
        groups = self._projective(2 * count)
        self._launch("group_buckets", count, groups, filled.slots, *filled.parts, u32(size_bits))
        while count > windows:
            count //= 2
            groups, halves = self._projective(2 * count), groups
            self._launch("join_groups", count, groups, halves, rows=2)
        return groups

    def _entries(self, count: int) -> Array:
        return self._arrays.empty(8 * ceil_div(count, 8), u32)

    def _projective(self, count: int) -> Array:
        return self._arrays.empty((count, 2 * self._group.point_words), u64)

    def _launch(self, kernel: str, count: int, *arguments: Any, rows: int = 1) -> None:
        """In G2, two threads share each of the `count` items."""
        group = self._group
        launch_each(self._device, f"{kernel}<{group.type}>", count * group.degree, *arguments, rows=rows)
