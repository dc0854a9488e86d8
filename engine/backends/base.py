"""The primitives that Groth16 is written over. Scalars are rows of four words, plain and reduced.

Most are one kernel source for both back ends, and are driven from here. A back end adds a device, a
way to launch those kernels, and its own NTT, MSM and subset sum.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import uint32 as u32
from numpy import uint64 as u64
from numpy.typing import NDArray

from engine import _native
from engine.backends.device import Array, Device
from engine.curves import SCALAR_BYTES, SCALAR_WORDS, Curve, Field, Group, curve_of, to_scalars
from engine.progress import Progress, silent

Pause = Callable[[], object] | None
"""Called between the steps of a long MSM on a GPU, while none of it runs. It may block."""

SCALAR_BITS = 8 * SCALAR_BYTES
MAX_POINTS = 2**31
"""In one MSM or subset sum: an entry keeps its top bit for the sign."""
_NOTHING_FOUND = 2**64 - 1


@dataclass(frozen=True, repr=False)
class Vector:
    """`numbers`, or if `wide` is given, packed `bits` except at its members, whose values are `numbers`."""

    numbers: Array
    bits: Array = None
    wide: Array = None


@dataclass(frozen=True)
class LoadedMatrix:
    """The arrays of an `engine.r1cs.matrix.Matrix`."""

    blocks: Array
    ports: Array
    starts: Array
    terms: Array
    coefficients: Array


@dataclass(frozen=True)
class BaseTable:
    """Multiples of one point, for each window of `width` bits."""

    group: Group
    width: int
    points: Array


@dataclass(frozen=True)
class Twiddles:
    """The table of kernels/butterfly.hpp, for transforms of up to `size` points."""

    size: int
    bits: int
    table: Array


class Backend(ABC):
    points_per_inversion: int
    chunk: int
    """How many points to make at once."""
    overlaps: bool
    """Whether two streams of work finish sooner side by side."""
    twiddle_bits = 24
    """Larger transforms multiply two twiddles in their last levels, to keep the table to 512 MiB."""

    def __init__(self, curve: Curve, device: Device) -> None:
        self.curve, self.field, self.device = curve, curve.scalars, device

    @property
    def name(self) -> str:
        return self.device.name

    def over(self, field: Field) -> Self:
        """The back end for that field and its curve, on the same device."""
        if field == self.field:
            return self
        other = copy.copy(self)
        other.curve, other.field = curve_of(field), field
        return other

    @abstractmethod
    def ntt(self, values: Array, twiddles: Twiddles, *, inverse: bool = False, coset: bool = False) -> None:
        """In place, from coefficients to evaluations in bit-reversed order, or back and times n.

        The points are the n-th roots of 1, or for the coset those of −1.
        """

    @abstractmethod
    def msm(
        self, group: Group, points: Array, scalars: Array, index: Array = None, pause: Pause = None
    ) -> bytes:
        """Σ scalars[i] · points[i], encoded. With `index`, scalar i has point index[i], or none if ABSENT."""

    @abstractmethod
    def subset_sum(self, group: Group, points: Array, bits: Array, members: Array) -> bytes:
        """The encoded sum of the points, one for each member, of the members whose bit is set."""

    @abstractmethod
    def _each(self, kernel: str, field: str, count: int, *arguments: Any) -> None:
        """Runs a kernel of kernels/*.hpp for `count` indices."""

    @abstractmethod
    def msm_bytes(self, group: Group, count: int) -> int:
        """A bound on the working memory of an MSM."""

    def warm_up(self, progress: Progress = silent) -> None:  # noqa: B027 (the CPU needs none)
        """Does what would otherwise slow the first proof."""

    def empty(self, shape: int | tuple[int, ...], dtype: type = u64) -> Array:
        return self.device.arrays.empty(shape, dtype)

    def put(self, array: NDArray[Any]) -> Array:
        """The array in this back end's memory, which may be the same array."""
        return self.device.put(np.ascontiguousarray(array))

    def get(self, array: Array) -> NDArray[Any]:
        return self.device.get(array)

    def scalars(self, count: int) -> Array:
        return self.empty((count, SCALAR_WORDS))

    def points(self, group: Group, count: int) -> Array:
        return self.empty((count, group.point_words))

    def powers(self, base: int, count: int, first: int = 1) -> Array:
        """first · base^i."""
        out, bits = self.scalars(count), max(count - 1, 0).bit_length()
        self._products(out, first, [pow(base, 1 << i, self.field.order) for i in range(bits)])
        return out

    def twiddle_count(self, size: int) -> int:
        return min(size, 1 << self.twiddle_bits) + ceil_div(size, 1 << self.twiddle_bits)

    def twiddles(self, size: int) -> Twiddles:
        bits, one = min(log2(size), self.twiddle_bits), self.field.montgomery(1)
        roots = [self.field.root_of_unity(4 << i) for i in range(log2(size))]
        table = self.scalars(self.twiddle_count(size))
        self._products(table[: 1 << bits], one, roots[:bits])
        self._products(table[1 << bits :], one, roots[bits:])
        return Twiddles(size, bits, table)

    def multiply(self, out: Array, a: Array, b: Array) -> None:
        self._each("multiply", self.field.type, len(out), out, a, b)

    def combine(self, out: Array, x: int, a: Array, y: int, b: Array) -> None:
        """out = x · a + y · b."""
        weights = self.put(to_scalars(map(self.field.montgomery, (x, y))))
        self._each("combine", self.field.type, len(out), out, a, b, weights)

    def bit_reverse(self, values: Array) -> None:
        self._each("bit_reverse", self.field.type, len(values), values, u32(log2(len(values))))

    def keep_members(self, values: Array, members: Array, count: int) -> Array:
        """The values at the places of the `count` members."""
        kept = self.scalars(count)
        self._each("keep_members", self.field.type, len(values), kept, values, members)
        return kept

    def ranks(self, members: Array, places: NDArray[np.uint32], first: int) -> Array:
        """For each place, counted from `first`, its position among the members or ABSENT."""
        ranked = self.empty(len(places), u32)
        self.device.copy_in(ranked, places)
        self._each("rank_places", self.field.type, len(places), ranked, members, u32(first))
        return ranked

    def first_difference(self, a: Array, b: Array) -> int | None:
        return self._search("first_difference", self.field.type, len(a), a, b)

    def apply(self, matrix: LoadedMatrix, vector: Vector, outputs: int, add_to: Array = None) -> Array:
        out = self.scalars(outputs) if add_to is None else add_to
        placements = (matrix.blocks, u32(len(matrix.blocks)), matrix.ports)
        rows = (matrix.starts, matrix.terms, matrix.coefficients)
        values = (vector.bits, vector.wide, vector.numbers)
        self._each("apply_matrix", self.field.type, outputs, out, *placements, *rows, *values, add_to)
        return out

    def decode_points(self, group: Group, encoded: NDArray[np.uint8], out: Array) -> int | None:
        """Fills `out`, and gives the index of the first point that is not on the curve, if one is not."""
        self.device.copy_in(out, encoded)
        return self._search(
            "decode_points", group.type, len(out), out, self.put(np.frombuffer(group.b, np.uint8))
        )

    def check_points(self, group: Group, points: Array) -> int | None:
        """The index of the first point that is not on the curve, if one is not."""
        b = self.put(np.frombuffer(group.b, np.uint8))
        return self._search("check_points", group.type, len(points), points, b)

    def encode_points(self, group: Group, points: Array) -> NDArray[np.uint8]:
        encoded = self.empty(len(points) * group.point_bytes, np.uint8)
        self._each("encode_points", group.type, len(points), encoded, points)
        return self.get(encoded)

    def tabulate_generator(self, group: Group, uses: int) -> BaseTable:
        width = 16 if uses > 2**16 else 8
        generator = self.points(group, 1)
        self.decode_points(group, np.frombuffer(group.generator, np.uint8), generator)
        entries, run = SCALAR_BITS // width << width - 1, 16 * width
        table = self._projective(group, entries)
        self._each("tabulate_base", group.type, entries // run, table, generator, u32(width), u32(run))
        return BaseTable(group, width, self._normalise(group, table))

    def multiply_base(self, table: BaseTable, scalars: Array) -> Array:
        products = self._projective(table.group, len(scalars))
        self._each(
            "multiply_base", table.group.type, len(scalars), products, table.points, scalars, u32(table.width)
        )
        return self._normalise(table.group, products)

    def _projective(self, group: Group, count: int) -> Array:
        return self.empty((count, 2 * group.point_words))

    def _normalise(self, group: Group, projective: Array) -> Array:
        count = len(projective)
        affine = self.points(group, count)
        self._each(
            "normalise",
            group.type,
            ceil_div(count, self.points_per_inversion),
            affine,
            projective,
            u64(count),
        )
        return affine

    def _search(self, kernel: str, field: str, count: int, *arguments: Any) -> int | None:
        first = self.put(np.array([_NOTHING_FOUND], u64))
        self._each(kernel, field, count, *arguments, first)
        found = int(self.get(first)[0])
        return None if found == _NOTHING_FOUND else found

    def _products(self, out: Array, first: int, factors: list[int]) -> None:
        """Element i is `first` times the factors that the bits of i choose."""

        def table(start: int, chosen: list[int]) -> Array:
            values = [start % self.field.order]
            for factor in chosen:
                values += [value * factor % self.field.order for value in values]
            return self.put(to_scalars(values))

        split = len(factors) // 2
        low, high = table(first, factors[:split]), table(self.field.montgomery(1), factors[split:])
        self._each("outer_product", self.field.type, len(out), out, low, high, u32(split))


def host_kernel(kernel: str, field: str) -> Any:
    return getattr(_native, f"{kernel}<{field}>")


def host_point(kernel: str, group: Group, *arguments: Any) -> bytes:
    """Runs a host kernel whose first parameter receives a point."""
    point, encoded = np.empty(group.point_words, u64), np.empty(group.point_bytes, np.uint8)
    host_kernel(kernel, group.type)(point, *arguments)
    host_kernel("encode_points", group.type)(1, encoded, point)
    return encoded.tobytes()


def count_windows(count: int, bucket_cost: float, widest: int) -> int:
    """The cheapest split of the scalars, where a bucket costs as much as `bucket_cost` points."""

    def cost(windows: int) -> float:
        width, wider = divmod(SCALAR_BITS, windows)
        return windows * count + bucket_cost * (windows + wider << width - 1)

    return min(range(ceil_div(SCALAR_BITS, widest), SCALAR_BITS // 4 + 1), key=cost)


def check_ntt(values: Array, twiddles: Twiddles) -> int:
    """The number of levels."""
    if len(values) > twiddles.size:
        raise ValueError("the twiddles are for a shorter transform")
    return log2(len(values))


def check_msm(points: Array, scalars: Array, index: Array) -> None:
    if len(scalars) != len(points if index is None else index) or max(len(points), len(scalars)) > MAX_POINTS:
        raise ValueError("an MSM needs as many scalars as points, and at most 2^31")


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def log2(size: int) -> int:
    if size.bit_count() != 1:
        raise ValueError(f"{size} is not a power of two")
    return size.bit_length() - 1
