"""The primitives that Groth16 is written over. Scalars are rows of four words, plain and reduced.

Most are one kernel source for both back ends, and are driven from here. A back end adds a device, a
way to launch those kernels, and its own NTT, MSM and subset sum.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import uint32 as u32
from numpy import uint64 as u64
from numpy.typing import NDArray

from engine.backends.device import Array, Device
from engine.backends.native import host_kernel
from engine.backends.sizes import SCALAR_BITS, ceil_div, log2
from engine.curves import SCALAR_WORDS, Curve, Field, Group, curve_of
from engine.progress import Progress, silent
from engine.scalars import to_scalars

Pause = Callable[[], object] | None
"""Called between the steps of a long MSM or NTT on a GPU, while none of it runs. It may block."""
PendingSum = Callable[[], bytes]
"""Waits for a sum and gives it encoded. Call it on the stream that started it, or once it has ended."""

MAX_POINTS = 2**31
"""In one MSM or subset sum: an entry keeps its top bit for the sign."""
_NOTHING_FOUND = 2**64 - 1


@dataclass(frozen=True, repr=False)
class Vector:
    """A vector of scalars on a device.

    Without `wide`, it is `numbers`. With it, `numbers` are only the values of that set's members, and every
    other element is its bit in `bits`, minus its bit in `base_bits` if those are given.
    """

    numbers: Array
    bits: Array = None
    wide: Array = None
    base_bits: Array = None

    @property
    def arguments(self) -> tuple[Array, ...]:
        """The arrays in the order in which kernels take them."""
        return self.bits, self.base_bits, self.wide, self.numbers


@dataclass(frozen=True)
class LoadedMatrix:
    """The arrays of an `engine.r1cs.matrix.Matrix`."""

    blocks: Array
    ports: Array
    starts: Array
    terms: Array
    coefficients: Array

    @property
    def placement(self) -> tuple[Any, ...]:
        """The kernels' arguments that A and B of one circuit have in common."""
        return self.blocks, u32(len(self.blocks)), self.ports, self.coefficients


@dataclass(frozen=True)
class Rows:
    """A circuit's matrices A and B with a witness: what gives each row of the domain its two values."""

    a: LoadedMatrix
    b: LoadedMatrix
    wires: Vector
    domain: int

    @property
    def arguments(self) -> tuple[Any, ...]:
        a, b = self.a, self.b
        return *a.placement, a.starts, a.terms, b.starts, b.terms, *self.wires.arguments


@dataclass(frozen=True)
class RowSet:
    """Some of a domain's rows. For each 32 rows, a mask of the members and their number up to its end."""

    masks: Array
    ends: Array

    def part(self, first: int, count: int) -> "RowSet":
        """The members among these rows. They must begin at a mask, and end at one or with the domain."""
        words = slice(first // 32, ceil_div(first + count, 32))
        return RowSet(self.masks[words], self.ends[words])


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
    """Field and group arithmetic over one curve, on arrays in one device's memory."""

    points_per_inversion: int
    """How many projective points share one inversion when they are made affine."""
    chunk: int
    """How many points to make at once."""
    tile_points: int
    """How many points to transform at once when a key is prepared. It is a power of four."""
    is_gpu: bool
    overlaps: bool
    """Whether two streams of work finish sooner side by side."""
    twiddle_bits = 24
    """Larger transforms multiply two twiddles in their last levels, to keep the table to 512 MiB."""
    msm_memory = 2**63
    """An MSM works within this many bytes where it can, and is slower for it."""
    pause: Pause = None

    def __init__(self, curve: Curve, device: Device) -> None:
        self.curve, self.field, self.device = curve, curve.scalars, device

    @property
    def name(self) -> str:
        return self.device.name

    def over(self, field: Field) -> Self:
        """The back end for that field and its curve, on the same device."""
        if field == self.field:
            return self
        return self._with(curve=curve_of(field), field=field)

    def with_msm_memory(self, size: int) -> Self:
        """The same back end with that `msm_memory`. With none, `msm_bytes` gives the least that will do."""
        return self._with(msm_memory=size)

    def with_pause(self, pause: Pause) -> Self:
        return self._with(pause=pause)

    def _with(self, **changes: object) -> Self:
        vars(other := object.__new__(type(self))).update(vars(self), **changes)
        return other

    @abstractmethod
    def ntt(self, values: Array, twiddles: Twiddles, *, inverse: bool = False, coset: bool = False) -> None:
        """In place, from coefficients to evaluations in bit-reversed order, or back and times n.

        The points are the n-th roots of 1, or for the coset those of −1.
        """

    @abstractmethod
    def differentiate(self, values: Array, twiddles: Twiddles, *, transposed: bool = False) -> None:
        """In place, from the values of p on the domain to those of X · p′, times `derivative_factor`.

        Both are in the rows' own order. `transposed` applies the transpose of that linear map.
        """

    @abstractmethod
    def start_msm(self, group: Group, points: Array, scalars: Array, index: Array = None) -> PendingSum:
        """Σ scalars[i] · points[i]. With `index`, scalar i has point index[i], or none if ABSENT."""

    @abstractmethod
    def start_subset_sum(
        self, group: Group, points: Array, bits: Array, members: Array, base_bits: Array = None
    ) -> PendingSum:
        """The sum of the members' points, each times its bit minus its bit in `base_bits`."""

    def msm(self, group: Group, points: Array, scalars: Array, index: Array = None) -> bytes:
        return self.start_msm(group, points, scalars, index)()

    @abstractmethod
    def run_kernel(self, kernel: str, field: str, count: int, *arguments: Any) -> None:
        """Runs a kernel of kernels/*.hpp for `count` indices."""

    @abstractmethod
    def msm_bytes(self, group: Group, count: int) -> int:
        """A bound on the working memory of an MSM."""

    @abstractmethod
    def subset_sum_bytes(self, group: Group, points: int) -> int:
        """A bound on the working memory of a subset sum."""

    def warm_up(self, progress: Progress = silent) -> None:  # noqa: B027 (the CPU needs none)
        """Does what would otherwise slow the first proof."""

    def load_kernels(self, names: Sequence[str], progress: Progress = silent) -> None:  # noqa: B027
        """Makes kernels ready that proving does not need. The CPU's are all built in."""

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
        self.fill_products(out, first, [pow(base, 1 << i, self.field.order) for i in range(bits)])
        return out

    def twiddle_count(self, size: int) -> int:
        return min(size, 1 << self.twiddle_bits) + ceil_div(size, 1 << self.twiddle_bits)

    def twiddles(self, size: int) -> Twiddles:
        bits, one = min(log2(size), self.twiddle_bits), self.field.montgomery(1)
        roots = [self.field.root_of_unity(4 << i) for i in range(log2(size))]
        table = self.scalars(self.twiddle_count(size))
        self.fill_products(table[: 1 << bits], one, roots[:bits])
        self.fill_products(table[1 << bits :], one, roots[bits:])
        return Twiddles(size, bits, table)

    def multiply(self, out: Array, a: Array, b: Array) -> None:
        self.run_kernel("multiply", self.field.type, len(out), out, a, b)

    def combine(self, out: Array, x: int, a: Array, y: int, b: Array) -> None:
        """out = x · a + y · b."""
        weights = self.put(to_scalars(map(self.field.montgomery, (x, y))))
        self.run_kernel("combine", self.field.type, len(out), out, a, b, weights)

    def bit_reverse(self, values: Array) -> None:
        self.run_kernel("bit_reverse", self.field.type, len(values), values, u32(log2(len(values))))

    def keep_members(self, values: Array, members: Array, count: int) -> Array:
        """The values at the places of the `count` members."""
        kept = self.scalars(count)
        self.run_kernel("keep_members", self.field.type, len(values), kept, values, members)
        return kept

    def ranks(self, members: Array, wanted: Array, count: int) -> Array:
        """For each of the `count` wires in `wanted`, its position among the members or ABSENT."""
        ranked = self.empty(count, u32)
        self.run_kernel("rank_places", self.field.type, len(members), ranked, wanted, members)
        return ranked

    def first_difference(self, a: Array, b: Array = None) -> int | None:
        """With no `b`, the first element that is not zero."""
        return self._search("first_difference", self.field.type, len(a), a, b)

    def apply(self, matrix: LoadedMatrix, vector: Vector, outputs: int, add_to: Array = None) -> Array:
        out = self.scalars(outputs) if add_to is None else add_to
        self._apply(out, matrix, vector, None, add_to)
        return out

    def multiply_rows(self, rows: Rows) -> Array:
        """The product of each row's values of A and B, made in a single vector."""
        out = self.apply(rows.a, rows.wires, rows.domain)
        self._apply(out, rows.b, rows.wires, out, None)
        return out

    def _apply(self, out: Array, matrix: LoadedMatrix, vector: Vector, times: Array, plus: Array) -> None:
        arguments = (*matrix.placement, matrix.starts, matrix.terms, *vector.arguments, times, plus)
        self.run_kernel("apply_matrix", self.field.type, len(out), out, *arguments)

    def evaluate(self, rows: Rows, *, with_b: bool = True, nonzero: RowSet | None = None) -> list[Array]:
        """The rows' values of A, and of B. `nonzero` receives the rows in which either is not zero."""
        a, b = self.scalars(rows.domain), self.scalars(rows.domain) if with_b else None
        flags = self.empty(rows.domain, np.uint8) if nonzero else None
        self.run_kernel("evaluate_rows", self.field.type, rows.domain, a, b, flags, *rows.arguments)
        if nonzero:
            masks, counts = nonzero.masks, nonzero.ends
            self.run_kernel("pack_flags", self.field.type, len(masks), masks, counts, flags, u64(rows.domain))
            self.device.arrays.cumsum(counts, dtype=u32, out=counts)
        return [a, b] if with_b else [a]

    def row_set(self, domain: int) -> RowSet:
        """Room for a set of rows."""
        return RowSet(*(self.empty(ceil_div(domain, 32), u32) for _ in range(2)))

    def list_rows(self, chosen: RowSet, count: int) -> Array:
        """The numbers of the set's `count` rows."""
        index = self.empty(count, u32)
        self.run_kernel("list_rows", self.field.type, len(chosen.masks), index, chosen.masks, chosen.ends)
        return index

    def count_before(self, chosen: RowSet, row: int) -> int:
        """How many members of the set come before this row, which may be one past the last."""
        if not row:
            return 0
        word, place = divmod(row - 1, 32)
        mask, end = (int(self.get(array[word : word + 1])[0]) for array in (chosen.masks, chosen.ends))
        return end - (mask >> place + 1).bit_count()

    def derivative_factor(self, size: int) -> int:
        """The constant that `differentiate` leaves in its result, which callers divide out more cheaply."""
        return size * self.field.inverse(2**32) % self.field.order

    def cross(
        self, out: Array, rows: Rows, chosen: RowSet, first: int, da: Array, db: Array, factor: int
    ) -> None:
        """Begins `out` with factor · (da ∘ b + a ∘ db) at the chosen rows. da and db begin at row `first`."""
        field, part = self.field, chosen.part(first, len(da))
        scale = self.put(to_scalars([field.montgomery(field.montgomery(factor))]))
        arguments = (u64(first), da, db, part.masks, part.ends, scale, *rows.arguments)
        self.run_kernel("cross_rows", field.type, len(da), out, *arguments)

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
        self.run_kernel("encode_points", group.type, len(points), encoded, points)
        self.device.copy_out(host := np.empty(len(encoded), np.uint8), encoded)
        return host

    def tabulate_generator(self, group: Group, uses: int) -> BaseTable:
        width = 16 if uses > 2**16 else 8
        generator = self.points(group, 1)
        self.decode_points(group, np.frombuffer(group.generator, np.uint8), generator)
        entries, run = SCALAR_BITS // width << width - 1, 16 * width
        table = self.projective(group, entries)
        self.run_kernel("tabulate_base", group.type, entries // run, table, generator, u32(width), u32(run))
        return BaseTable(group, width, self.normalise(group, table))

    def multiply_base(self, table: BaseTable, scalars: Array) -> Array:
        products = self.projective(table.group, len(scalars))
        self.run_kernel(
            "multiply_base", table.group.type, len(scalars), products, table.points, scalars, u32(table.width)
        )
        return self.normalise(table.group, products)

    def projective(self, group: Group, count: int) -> Array:
        """Room for points with denominators, as kernels/point.hpp keeps them."""
        return self.empty((count, 2 * group.point_words))

    def normalise(self, group: Group, projective: Array) -> Array:
        """The same points in affine form."""
        count = len(projective)
        affine = self.points(group, count)
        self.run_kernel(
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
        self.run_kernel(kernel, field, count, *arguments, first)
        found = int(self.get(first)[0])
        return None if found == _NOTHING_FOUND else found

    def fill_products(self, out: Array, first: int, factors: list[int]) -> None:
        """Element i is `first` times the factors that the bits of i choose."""

        def table(start: int, chosen: list[int]) -> Array:
            values = [start % self.field.order]
            for factor in chosen:
                values += [value * factor % self.field.order for value in values]
            return self.put(to_scalars(values))

        split = len(factors) // 2
        low, high = table(first, factors[:split]), table(self.field.montgomery(1), factors[split:])
        self.run_kernel("outer_product", self.field.type, len(out), out, low, high, u32(split))


def host_point(kernel: str, group: Group, *arguments: Any) -> bytes:
    """Runs a host kernel whose first parameter receives a point."""
    point, encoded = np.empty(group.point_words, u64), np.empty(group.point_bytes, np.uint8)
    host_kernel(kernel, group.type)(point, *arguments)
    host_kernel("encode_points", group.type)(1, encoded, point)
    return encoded.tobytes()


def check_ntt(values: Array, twiddles: Twiddles) -> int:
    """Gives the number of levels of the transform, or raises an error if it cannot be made."""
    if len(values) > twiddles.size:
        raise ValueError("the twiddles are for a shorter transform")
    return log2(len(values))


def check_msm(points: Array, scalars: Array, index: Array) -> None:
    if len(scalars) != len(points if index is None else index) or max(len(points), len(scalars)) > MAX_POINTS:
        raise ValueError("an MSM needs as many scalars as points, and at most 2^31")
