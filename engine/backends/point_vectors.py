"""Linear algebra over vectors of G1 points, which preparing a key needs and proving does not.

A product with a scalar costs a hundred times as much as an addition, and far more than moving a point. So
only that kernel is tuned, and the transforms arrange its operands by plain array copies.
"""

from collections.abc import Callable

import numpy as np
from numpy import uint32 as u32
from numpy import uint64 as u64
from numpy.typing import NDArray

from engine.backends.base import Backend
from engine.backends.device import Array
from engine.backends.sizes import log2
from engine.curves import Curve
from engine.progress import Progress, silent
from engine.scalars import to_scalars

_WARP = 32
_LONGEST_SUM = 64


def point_kernel_names(curve: Curve) -> list[str]:
    kernels = ("multiply_points", "lift_points", "add_subtract_points", "sum_points")
    return [f"{kernel}<{curve.g1.type}>" for kernel in kernels]


class PointVectors:
    """Operations on a back end's arrays of projective points. Only BLS12-381 has their kernels."""

    def __init__(self, backend: Backend, progress: Progress = silent) -> None:
        self.backend, self._group, self._field = backend, backend.curve.g1, backend.field
        backend.load_kernels(point_kernel_names(backend.curve), progress)

    def identities(self, count: int) -> Array:
        return self.backend.device.arrays.zeros((count, 2 * self._group.point_words), u64)

    def lift(self, affine: Array) -> Array:
        """The same points in projective form."""
        points = self.backend.projective(self._group, len(affine))
        self._run("lift_points", len(points), points, affine)
        return points

    def multiply(self, points: Array, scalars: Array) -> None:
        """In place. With fewer scalars than points, each multiplies a run of the same length."""
        run = len(points) // len(scalars)
        self._run("multiply_points", len(points), points, scalars, u64(run), u32(run >= _WARP))

    def scale(self, points: Array, scalar: int) -> None:
        self.multiply(points, self.backend.put(to_scalars([scalar % self._field.order])))

    def add_subtract(self, low: Array, high: Array) -> None:
        """Leaves low + high in `low`, and low − high in `high`."""
        self._run("add_subtract_points", len(low), low, high)

    def sum_groups(
        self, points: Array, starts: NDArray[np.intp], entries: NDArray[np.intp], run: int
    ) -> Array:
        """Run g of the result sums the runs of points listed in entries[starts[g] : starts[g + 1]]."""
        # One thread makes each sum, so a long group is first summed in parts.
        while np.diff(starts).max() > _LONGEST_SUM:
            cuts = np.union1d(starts, np.arange(0, len(entries), _LONGEST_SUM))
            points = self._sum(points, cuts, entries, run)
            starts, entries = np.searchsorted(cuts, starts), np.arange(len(cuts) - 1)
        return self._sum(points, starts, entries, run)

    def transform(self, points: Array, node: int, levels: int, *, inverse: bool = False) -> None:
        """In place, levels of the NTT of kernels/butterfly.hpp, from this node down or back up to it."""
        steps = [(0, 1)] * (levels % 2) + [(depth, 2) for depth in range(levels % 2, levels, 2)]
        for depth, bits in reversed(steps) if inverse else steps:
            by_node = points.reshape(1 << depth, 1 << bits, -1, points.shape[1])
            parts = by_node.transpose(1, 0, 2, 3).copy()
            twiddles = self._twiddles(node, depth, bits, -1 if inverse else 1)
            self._butterflies(parts.reshape(1 << bits, -1, points.shape[1]), twiddles, inverse)
            by_node[...] = parts.transpose(1, 0, 2, 3)
            del parts

    def _butterflies(self, parts: Array, twiddles: Array, inverse: bool) -> None:
        """One level for two parts, or two levels for four.

        Two levels together take three general products and one by √−1, where apart they take four general
        ones. On BLS12-381 that root is the cube of the curve's parameter, and costs two fifths as much.
        """
        half, words = len(parts) // 2, parts.shape[2]
        root = self._field.root_of_unity(4)
        steps: list[Callable[[], None]] = [
            lambda: self.multiply(parts[1:].reshape(-1, words), twiddles),
            lambda: self.add_subtract(parts[:half].reshape(-1, words), parts[half:].reshape(-1, words)),
        ]
        if half == 2:
            steps += [
                lambda: self.scale(parts[3], -root if inverse else root),
                lambda: self.add_subtract(parts[0], parts[1]),
                lambda: self.add_subtract(parts[2], parts[3]),
            ]
        for step in reversed(steps) if inverse else steps:
            step()

    def _twiddles(self, node: int, depth: int, bits: int, sign: int) -> Array:
        """For each part q from 1, and each descendant of the node at this depth, v^(sign · q).

        v is the descendant's w for a step of one level, and the square root of that for a step of two.
        """
        order = self._field.order
        roots = [self._field.root_of_unity(2 << bits + i) for i in range(depth + node.bit_length())]
        first = 1
        for i, root in enumerate(roots[depth:]):
            first = first * root ** (node >> i & 1) % order
        out = self.backend.scalars((1 << bits) - 1 << depth)
        for q, part in enumerate(out.reshape(-1, 1 << depth, out.shape[1]), 1):
            first_power, *powers = (pow(value, sign * q, order) for value in (first, *roots[:depth]))
            self.backend.fill_products(part, first_power, powers)
        return out

    def _sum(self, points: Array, starts: NDArray[np.intp], entries: NDArray[np.intp], run: int) -> Array:
        sums = self.backend.projective(self._group, (len(starts) - 1) * run)
        lists = (self.backend.put(array.astype(u32)) for array in (starts, entries))
        self._run("sum_points", len(sums), sums, points, *lists, u64(run))
        return sums

    def _run(self, kernel: str, count: int, *arguments: object) -> None:
        self.backend.run_kernel(kernel, self._group.type, count, *arguments)


def bit_reversal(size: int) -> NDArray[np.intp]:
    """For each index below this power of two, the index with the same bits in reverse order."""
    order = np.zeros(1, np.intp)
    for _ in range(log2(size)):
        order = np.concatenate([2 * order, 2 * order + 1])
    return order
