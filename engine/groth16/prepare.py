"""Preparing a key from its points alone. docs/architecture.md derives the formulas that this follows.

A vector of n points is a matrix of `height` rows that each fit on a card. An NTT's top levels pair points
of different rows, and are done on tiles of whole columns. Its other levels stay within one row.
"""

import hashlib
import os
from collections.abc import Callable
from functools import partial

import numpy as np

from engine.backends.base import Backend
from engine.backends.device import Array
from engine.backends.point_vectors import PointVectors, bit_reversal
from engine.backends.sizes import ceil_div, log2
from engine.curves import SCALAR_WORDS
from engine.groth16.assemble import assemble
from engine.groth16.keys import Base, KeySource
from engine.groth16.layout import KeyLayout
from engine.groth16.passes import Journal, Pass, StoredVector, Tile, Turns, run_passes
from engine.groth16.plan import Plan
from engine.groth16.point_columns import PointColumns, instance_ranges
from engine.groth16.prepared_file import VERSION, Offsets, complete_file, digest_of_key, digest_of_wires
from engine.groth16.prove import Prover
from engine.groth16.qap import evaluate_matrix
from engine.groth16.reductions import differentiate
from engine.groth16.verify import verify
from engine.progress import Progress, Warn, silent
from engine.r1cs.circuit import A, B, C
from engine.r1cs.witness import Witness
from engine.scalars import to_integers

PREPARING = "Preparing the key"
"""The task of nearly all of the progress."""

_JOURNAL_BYTES = 512
# A level of an NTT takes this many scalar multiplications for each point, with its additions.
_LEVEL_COST = 0.44


def working_bytes(layout: KeyLayout) -> int:
    """The size that the file of a key with this prepared layout has until it is complete."""
    end = Offsets.of(layout).l + 3 * _scratch_bytes(layout)
    return ceil_div(end, _JOURNAL_BYTES) * _JOURNAL_BYTES + _JOURNAL_BYTES


def prepare_from_points(
    backend: Backend,
    plain: KeySource,
    base: Witness | None,
    descriptor: int,
    progress: Progress = silent,
    warn: Warn = lambda _: None,
) -> None:
    """Makes an open file the prepared key. If it holds part of the same work, this goes on from there.

    The key must have the `Quotient` reduction, and the base must satisfy its circuit. None is a base of zero.
    """
    layout = plain.layout.prepared(base is not None)
    work = _Preparation(PointVectors(backend, progress), plain, base, descriptor)
    journal = Journal(descriptor, working_bytes(layout) - _JOURNAL_BYTES, work.digest())
    if not journal.finished():
        # A file ends in zeros until its first tile is recorded, and then no work is lost.
        if any(os.pread(descriptor, _JOURNAL_BYTES, max(os.fstat(descriptor).st_size - _JOURNAL_BYTES, 0))):
            warn("is damaged, or holds work for another back end, key or base. Starting from the beginning")
        os.ftruncate(descriptor, 0)
        os.ftruncate(descriptor, working_bytes(layout))
    # This comes first, so that a plain key which gives no valid proofs costs no more time.
    summed = _with_sums(backend, plain, base, progress) if base else None
    backend.device.release_memory()
    run_passes(backend, work.turns, work.passes(), journal, PREPARING, progress)
    complete_file(descriptor, plain, summed, progress)


def _scratch_bytes(layout: KeyLayout) -> int:
    """A scratch vector holds a point for each row, or for each wire and then each port."""
    circuit = layout.circuit
    return max(circuit.domain, circuit.wires + len(circuit.instances.ports)) * layout.curve.g1.point_bytes


def _with_sums(backend: Backend, plain: KeySource, witness: Witness, progress: Progress) -> Base:
    progress("Proving the base", 0, 1)
    prover, key = Prover(backend, plain, Plan(0)), plain.verifying_key
    sums, pairing = prover.sums(prover.upload(witness)), key.pairing
    verify(key, to_integers(witness.numbers[: len(key.inputs) - 1]), assemble(key, sums))
    sums["l"] += sums.pop("h")
    totals = {}
    for query, parts in sums.items():
        group = plain.layout.queries[query].group
        totals[query] = pairing.encode(group, pairing.add(group, [pairing.decode(group, p) for p in parts]))
    progress("Proving the base", 1, 1)
    return Base(witness, totals)


class _Preparation:
    """The passes that make a prepared key's queries. Each method that takes a tile's number does one tile."""

    def __init__(
        self, vectors: PointVectors, plain: KeySource, base: Witness | None, descriptor: int
    ) -> None:
        self._vectors, self._backend, self._plain, self._base = vectors, vectors.backend, plain, base
        self._circuit, self._group = plain.layout.circuit, plain.layout.curve.g1
        self._n, self._tile_points = self._circuit.domain, self._backend.tile_points
        # An odd level is left to the top, where its twiddle is 1.
        self._row_bits = min(log2(self._tile_points), log2(self._n)) // 2 * 2
        self._row, self._height = 1 << self._row_bits, self._n >> self._row_bits
        self._width = max(1, self._row // self._height)
        self._row_reversal = self._backend.put(bit_reversal(self._row))
        layout = plain.layout.prepared(base is not None)
        offsets, scratch = Offsets.of(layout), _scratch_bytes(layout)
        self.turns = Turns(self._backend.device)
        self._g = StoredVector(vectors, self.turns, descriptor, offsets.h)
        self._l, self._x, self._y = (
            StoredVector(vectors, self.turns, descriptor, offsets.l + i * scratch) for i in range(3)
        )

    def digest(self) -> bytes:
        """Differs if anything differs that the finished tiles depend on."""
        parts = [f"{VERSION} {self._tile_points}".encode(), digest_of_key(self._plain)]
        parts.append(digest_of_wires(self._plain.layout))
        parts += [self._base.bits.tobytes(), self._base.numbers.tobytes()] if self._base else []
        return hashlib.sha256(b"".join(parts)).digest()

    def passes(self) -> list[Pass]:
        x, y, columns, rows = self._x, self._y, self._row // self._width, self._height
        top, bottom = _LEVEL_COST * max(log2(rows) - 2, 0) + 0.3, _LEVEL_COST * self._row_bits

        def plain(tiles: int, cost: float, do: Callable[..., None], *arguments: object) -> Pass:
            return Pass(tiles, cost, lambda: partial(do, *arguments))

        passes = [
            # G is the inverse NTT of H, scaled.
            plain(columns, 1, self._scale_h, x),
            plain(rows, bottom, self._invert_row, x, y, False),
            plain(columns, top, self._invert_column, y, self._g, None),
            # The forward NTT of G is known, so the weights of C take one more transform and not two.
            plain(rows, bottom + 0.4, self._invert_row, x, y, True),
            plain(columns, top, self._invert_column, y, x, None),
            self._weighing(C, x, None, y),
        ]
        # The place of l is scratch too until the last pass. The total moves there, and back to y.
        for which, other, total, free in ((A, B, y, self._l), (B, A, self._l, y)) if self._base else ():
            passes += [
                Pass(columns, top + 0.3, partial(self._with_base, other, False, self._forward_column, x)),
                plain(rows, 2 * bottom + 0.3, self._turn_row, x, free),
                Pass(columns, top + 1.2, partial(self._with_base, other, True, self._invert_column, free, x)),
                self._weighing(which, x, total, free),
            ]
        return [*passes, self._finishing(y)]

    def _column_tile(self, number: int) -> Tile:
        return Tile(number * self._width, self._width, self._height, self._row)

    def _row_tile(self, number: int) -> Tile:
        return Tile(number * self._row, self._row)

    def _read_plain(self, query: str, first: int, count: int) -> Array:
        """Points of a query of the plain key, with the identity wherever the range lies outside it."""
        points = self._backend.device.arrays.zeros((count, self._group.point_words), np.uint64)
        start, end = max(first, 0), min(first + count, self._plain.layout.queries[query].count)
        if start < end:
            self._plain.reader(self._backend, query)(start, points[start - first : end - first])
        return self._vectors.lift(points)

    def _scale_h(self, out: StoredVector, number: int) -> None:
        """Writes H / n³ in bit-reversed order, but for the order within each row."""
        count = self._width * self._height
        points = self._read_plain("h", number * count, count)
        self._vectors.scale(points, self._backend.field.inverse(self._n**3))
        order = bit_reversal(self._height)[:, None] + self._height * np.arange(self._width)
        points = points[self._backend.put(order.reshape(-1))]
        out.write(self._column_tile(number), points)

    def _invert_row(self, source: StoredVector, out: StoredVector, is_for_c: bool, number: int) -> None:
        points = self._vectors.lift(source.read_affine(self._row_tile(number))[self._row_reversal])
        if is_for_c:
            self._vectors.multiply(points, self._degrees(number, -self._n))
        self._vectors.transform(points, number, self._row_bits, inverse=True)
        out.write(self._row_tile(number), points)

    def _turn_row(self, source: StoredVector, out: StoredVector, number: int) -> None:
        """The middle of Dᵀ: the end of the forward NTT, the degrees, and the start of the inverse."""
        points = source.read(self._row_tile(number))
        self._vectors.transform(points, number, self._row_bits)
        self._vectors.multiply(points, self._degrees(number, 1))
        self._vectors.transform(points, number, self._row_bits, inverse=True)
        out.write(self._row_tile(number), points)

    def _forward_column(self, out: StoredVector, factors: Array, number: int) -> None:
        """Begins Dᵀ(factors ∘ G)."""
        points = self._times_g(factors, number)
        self._vectors.transform(points, 0, log2(self._height))
        out.write(self._column_tile(number), points)

    def _invert_column(self, source: StoredVector, out: StoredVector, factors: Array, number: int) -> None:
        """Ends an inverse NTT, and adds factors ∘ G if there are any."""
        points = source.read(self._column_tile(number))
        self._vectors.transform(points, 0, log2(self._height), inverse=True)
        if factors is not None:
            self._vectors.add_subtract(points, self._times_g(factors, number))
        out.write(self._column_tile(number), points)

    def _times_g(self, factors: Array, number: int) -> Array:
        points = self._g.read(self._column_tile(number))
        scalars = factors.reshape(self._height, -1, self._width, SCALAR_WORDS)[:, number].copy()
        self._vectors.multiply(points, scalars.reshape(-1, SCALAR_WORDS))
        return points

    def _degrees(self, number: int, factor: int) -> Array:
        """For each place of a row of a bit-reversed vector, its index in the usual order, times `factor`."""
        degrees = self._backend.device.arrays.zeros((self._row, SCALAR_WORDS), np.uint64)
        degrees[:, 0] = self._row_reversal * self._height + int(bit_reversal(self._height)[number])
        self._backend.combine(degrees, factor, degrees, 0, degrees)
        return degrees

    def _with_base(
        self, which: int, is_derivative: bool, do: Callable[..., None], *arguments: object
    ) -> Callable[[int], None]:
        """Binds `do` to its arguments and then the base's rows of A or B, or D of those."""
        assert self._base
        values = evaluate_matrix(self._backend, self._circuit, which, self._base)
        if is_derivative:
            differentiate(self._backend, values)
        return partial(do, *arguments, values)

    def _weighing(
        self, which: int, weights: StoredVector, total: StoredVector | None, out: StoredVector
    ) -> Pass:
        """The pass that writes total + Mᵀ · weights. What the ports receive is kept after the wires."""
        circuit, ranges = self._circuit, instance_ranges(self._circuit, self._tile_points)

        def weigh(columns: PointColumns, number: int) -> None:
            part = ranges[number]
            results = columns.weigh(part, weights.read_affine(Tile.between(part.rows.start, part.rows.stop)))
            for points, places, shift in zip(
                results, (part.wires, part.ports), (0, circuit.wires), strict=True
            ):
                tile = Tile.between(shift + places.start, shift + places.stop)
                if total:
                    self._vectors.add_subtract(points, total.read(tile))
                out.write(tile, points)

        def begin() -> Callable[[int], None]:
            return partial(weigh, PointColumns(self._vectors, circuit, which, self._tile_points // 2))

        return Pass(len(ranges), 1.2, begin)

    def _finishing(self, total: StoredVector) -> Pass:
        """The pass that adds to each wire's total what its ports received, and its point of the plain l."""
        circuit, ports, step = self._circuit, self._circuit.instances.ports, self._tile_points // 2

        def finish(at_ports: Array, number: int) -> None:
            first, end = number * step, min((number + 1) * step, circuit.wires)
            points = total.read(Tile.between(first, end))
            self._vectors.add_subtract(points, self._read_plain("l", first - circuit.inputs, end - first))
            mine = np.flatnonzero((ports >= first) & (ports < end))
            mine = mine[np.argsort(ports[mine], kind="stable")]
            starts = np.searchsorted(ports[mine], np.arange(first, end + 1))
            received = self._vectors.lift(at_ports[self._backend.put(mine)])
            self._vectors.add_subtract(
                points, self._vectors.sum_groups(received, starts, np.arange(len(mine)), 1)
            )
            self._l.write(Tile.between(first, end), points)

        def begin() -> Callable[[int], None]:
            return partial(finish, total.read_affine(Tile(circuit.wires, len(ports))))

        return Pass(ceil_div(circuit.wires, step), 1, begin)
