"""How an MSM is divided on a card: into windows, batches of windows, and runs of entries."""

import math
from dataclasses import dataclass

from engine.backends.cuda_device import POINT_THREADS, CudaDevice
from engine.backends.sizes import SCALAR_BITS, ceil_div, count_windows
from engine.curves import BLS12_381, Group

# These must equal the constants of the same names in kernels/cuda.
_POINT_BLOCKS, _AFFINE_BLOCKS, _SUM_BLOCKS = (3, 2), (4, 3), (2, 2)
"""Blocks on a multiprocessor, in G1 and in G2."""
_MOST_RANGES = 8192

# A bucket takes two full additions of 14 products, through memory, and a point one mixed addition of 10.
_BUCKET_COST = 4
_WIDEST_WINDOW = 22
_SHORTEST_RUN, _LONGEST_RUN = 8, 192
_LARGEST_GROUP_BITS = 4


@dataclass(frozen=True)
class Windows:
    """The windows of an MSM's scalars."""

    count: int
    taken: int
    """The most that are sorted and added up at a time."""
    is_affine: bool

    @property
    def bucket_bits(self) -> int:
        return ceil_div(SCALAR_BITS, self.count) - 1

    @property
    def range_bits(self) -> int:
        """The sort first groups 2^range_bits neighbouring buckets. See kernels/cuda/sort.cuh."""
        fewest = (ceil_div(self.taken << self.bucket_bits, _MOST_RANGES) - 1).bit_length()
        return max(ceil_div(self.bucket_bits, 2), fewest)


@dataclass(frozen=True)
class Runs:
    """Sorted entries, cut into runs of one length."""

    count: int
    length: int
    shortest: int
    """The card shortens the runs down to this if there are fewer entries than there is room for."""
    depth: int = 0
    """How many runs a thread adds up in affine coordinates. With 0, each has one run and no inversion."""

    @property
    def few_parts(self) -> int:
        """A bucket with no more parts is merged as it is weighed. Most span a few short affine runs."""
        return 4 if self.depth else 1

    def threads(self, group: Group) -> int:
        """An affine kernel's, in whole blocks."""
        return ceil_div(ceil_div(self.count, self.depth) * group.degree, POINT_THREADS) * POINT_THREADS


@dataclass(frozen=True)
class Tuning:
    """The limits that tests and benchmarks change."""

    most_entries: int = 6 * 2**27
    most_buckets: int = 2**24
    affine_bandwidth: float = 8.5
    """With fewer bytes a cycle for each multiprocessor, affine additions in BLS12-381's G1 would wait for
    memory for longer than they save. An H100 has 12.8, and most consumer cards from 3 to 7."""
    fewest_affine: int = 400
    """With fewer entries for each thread, inversions and merging cost what affine additions save."""
    inversion_cost: float = 1.2
    """An inversion's time, over that of starting a run and merging it with the next."""
    additions_a_launch: int = 600
    """For each thread of an affine kernel. After those 8 ms or so, critical work can have the card."""


@dataclass(frozen=True)
class Planner:
    """Chooses the quickest way to sum in one group on one card, within `memory` bytes if there is one."""

    device: CudaDevice
    group: Group
    memory: int
    tuning: Tuning

    def windows(self, points: int) -> Windows:
        count, tuning = count_windows(points, _BUCKET_COST, _WIDEST_WINDOW), self.tuning
        least = Windows(count, 1, is_affine=False)
        most = min(count, tuning.most_entries // points, tuning.most_buckets >> least.bucket_bits)
        # Only those sizes count that make the batches about equal.
        sizes = sorted({ceil_div(count, ceil_div(count, size)) for size in range(1, most + 1)}, reverse=True)
        choices = [Windows(count, size, True) for size in sizes if self.affine_pays(points * size)]
        choices += [Windows(count, size, False) for size in sizes]
        return next((each for each in choices if self.msm_bytes(points, each) <= self.memory), least)

    def is_subset_affine(self, points: int) -> bool:
        return self.affine_pays(points) and self.subset_bytes(points, is_affine=True) <= self.memory

    def affine_pays(self, entries: int) -> bool:
        # An addition's bytes grow with the size of the prime and its time with the square of that. In G2 it
        # moves twice the bytes in three times the time.
        bandwidth = self.device.bandwidth * self.group.point_bytes * (1 if self.group.degree == 1 else 3 / 4)
        # Affine runs are cut for counts that are read back, which a recording cannot wait for.
        return (
            not self.device.is_recording
            and bandwidth >= self.tuning.affine_bandwidth * BLS12_381.g1.point_bytes
            and entries > self.tuning.fewest_affine * self._resident(_AFFINE_BLOCKS)
        )

    def affine_runs(self, entries: int) -> Runs:
        """Runs that fill the card once, as deep as makes the inversions and the merging cost the least."""
        threads = self._resident(_AFFINE_BLOCKS)
        length = 8 * max(1, round(math.sqrt(entries / threads / self.tuning.inversion_cost) / 8))
        count = ceil_div(entries, length)
        return Runs(count, length, length, ceil_div(count, threads))

    def runs(self, entries: int, expected: int) -> Runs:
        """Runs of which the expected entries fill the card a whole number of times."""
        threads = self._resident(_POINT_BLOCKS)
        waves = max(1, ceil_div(expected, threads * _LONGEST_RUN))
        length = max(_SHORTEST_RUN, ceil_div(expected, threads * waves))
        return Runs(ceil_div(entries, length), length, _SHORTEST_RUN if expected == entries else length)

    def group_bits(self, windows: int, bucket_bits: int) -> int:
        """Groups of buckets as large as still leave one for every thread."""
        per_thread = (windows << bucket_bits) // self._resident(_SUM_BLOCKS)
        return min(max(per_thread.bit_length() - 1, 0), _LARGEST_GROUP_BITS, bucket_bits)

    def msm_bytes(self, points: int, windows: Windows) -> int:
        entries, buckets = points * windows.taken, windows.taken << windows.bucket_bits
        # A batch of fewer windows may have more groups, which are smaller.
        groups = min(buckets, max(2 * self._resident(_SUM_BLOCKS), buckets >> _LARGEST_GROUP_BITS))
        adding = self._adding_bytes(entries, entries, buckets + 4 * groups, windows.is_affine)
        return 8 * buckets + max(12 * entries, adding)

    def subset_bytes(self, points: int, is_affine: bool) -> int:
        return self._adding_bytes(points, points // 2, 3, is_affine)

    def _adding_bytes(self, entries: int, expected: int, more_slots: int, is_affine: bool) -> int:
        slot = 2 * self.group.point_bytes
        total = 4 * entries + slot * more_slots + (slot + 4) * self.runs(entries, expected).count
        if not is_affine:
            return total
        # Fewer entries can have shorter runs, and so up to one more run for each thread.
        runs = self.affine_runs(entries).count * 5 // 4 + 2 * self._resident(_AFFINE_BLOCKS)
        return max(total, 8 * entries + slot * more_slots + (2 * slot + 8) * runs)

    def _resident(self, blocks: tuple[int, int]) -> int:
        """The threads that fit on the card at once. Those that share their points count as one."""
        degree = self.group.degree
        return self.device.multiprocessors * blocks[degree - 1] * POINT_THREADS // degree
