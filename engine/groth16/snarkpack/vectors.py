"""Vectors of points and of scalars. A vector of points is an array, and a single point is arkworks'."""

import itertools
from collections.abc import Iterable

import numpy as np

from engine.backends.cpu import CpuBackend
from engine.backends.device import Array
from engine.backends.native import host_kernel
from engine.backends.point_vectors import PointVectors
from engine.curves import BLS12_381, Group
from engine.groth16.pairings import BLS12_381_PAIRING, Point
from engine.scalars import to_scalars

PAIRING = BLS12_381_PAIRING
G1, G2, ORDER = BLS12_381.g1, BLS12_381.g2, BLS12_381.scalars.order


def powers(base: int, count: int) -> list[int]:
    return list(itertools.accumulate(range(count - 1), lambda last, _: last * base % ORDER, initial=1))


class Vectors:
    """Operations on all the host's cores. Their points are trusted to be in the subgroups."""

    def __init__(self) -> None:
        self.backend = CpuBackend(BLS12_381)

    def of(self, group: Group, points: Iterable[Point]) -> Array:
        encoded = np.frombuffer(b"".join(PAIRING.encode(group, point) for point in points), np.uint8)
        vector = self.backend.points(group, len(encoded) // group.point_bytes)
        self.backend.decode_points(group, encoded, vector)
        return vector

    def points(self, group: Group, vector: Array) -> list[Point]:
        encoded = self.backend.encode_points(group, vector).reshape(len(vector), -1)
        return [PAIRING.decode_unchecked(group, row.tobytes()) for row in encoded]

    def msm(self, group: Group, vector: Array, scalars: list[int]) -> Point:
        total = self.backend.msm(group, np.ascontiguousarray(vector), to_scalars(scalars))
        return PAIRING.decode_unchecked(group, total)

    def scaled(self, vector: Array, scalars: list[int]) -> Array:
        """Each point of G1 times its own scalar."""
        operations = PointVectors(self.backend)
        operations.multiply(products := operations.lift(vector), to_scalars(scalars))
        return self.backend.normalise(G1, products)

    def folded(self, group: Group, rows: Array, factor: int) -> Array:
        """For each row, its first half plus `factor` times its second."""
        low, high = map(np.ascontiguousarray, np.split(rows, 2, axis=1))
        count, sums = low.size // group.point_words, np.empty_like(low)
        host_kernel("fold_points", group.type)(count, sums, low, high, to_scalars([factor % ORDER]))
        return sums
