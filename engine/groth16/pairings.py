"""Single points and pairings, for assembling and verifying proofs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from py_arkworks_bls12381 import GT, G1Point, G2Point, Scalar

from engine import _native
from engine.backends.base import host_kernel
from engine.backends.cpu_msm import choose_msm
from engine.curves import BLS12_381, BN254, SCALAR_BYTES, Curve, Group, to_integers, to_scalars
from engine.errors import InputError
from engine.groth16.endomorphisms import LATTICES

Point = Any
"""In whatever form its `Pairing` keeps it."""
Comparison = Callable[[Sequence[Point], Sequence[Point]], bool]
"""Whether the pairings of these points of G1 and G2 multiply to a value that was fixed earlier."""

_OFF_THE_CURVE = "not a point on the curve"
# Among more points than this, the doublings that a split saves are a small part of an MSM.
_MOST_TO_SPLIT = 8


class Pairing(ABC):
    """A curve's two groups and its pairing, on the host."""

    curve: Curve

    def decode(self, group: Group, data: bytes) -> Point:
        """A point of the prime-order subgroup, as in key files."""
        return self.decode_sum(group, [data])

    def decode_sum(self, group: Group, parts: Sequence[bytes]) -> Point:
        """The sum of encoded points of the curve. One check shows that it is in the prime-order subgroup."""
        if any(len(part) != group.point_bytes for part in parts):
            raise InputError(_OFF_THE_CURVE)
        points = [self._not_identity(self.decode_unchecked(group, p)) for p in parts if p != group.identity]
        return self._in_subgroup(group, points[0] if len(points) == 1 else self.add(group, points))

    def from_proof(self, group: Group, data: bytes) -> Point:
        """A point of the prime-order subgroup other than the identity."""
        return self._checked(group, self.decode_unchecked(group, data))

    def encoding_from_proof(self, group: Group, data: bytes) -> bytes:
        """As `encode` of `from_proof`, without the checks, for a proof that has passed them."""
        return data

    def to_proof(self, group: Group, point: Point) -> bytes:
        return self.encode(group, point)

    def bytes_in_proof(self, group: Group) -> int:
        return group.point_bytes

    def computed_product(self, g1: Sequence[Point], g2: Sequence[Point]) -> Comparison:
        """As `deferred_product`, but a curve does now whatever makes the comparison quicker."""
        return self.deferred_product(g1, g2)

    def deferred_product(self, g1: Sequence[Point], g2: Sequence[Point]) -> Comparison:
        """Compares with the product of these pairs' pairings, in one check of all the pairs."""
        negated = [self.negate(point) for point in g1]
        return lambda other_g1, other_g2: self.pairing_check([*other_g1, *negated], [*other_g2, *g2])

    @abstractmethod
    def encode(self, group: Group, point: Point) -> bytes: ...

    @abstractmethod
    def add(self, group: Group, points: Sequence[Point]) -> Point: ...

    @abstractmethod
    def negate(self, point: Point) -> Point:
        """In G1."""

    @abstractmethod
    def scalar_multiply(self, group: Group, point: Point, scalar: int) -> Point: ...

    @abstractmethod
    def msm(self, group: Group, points: Sequence[Point], scalars: Sequence[int]) -> Point:
        """Σ scalars[i] · points[i]."""

    @abstractmethod
    def pairing_check(self, g1: Sequence[Point], g2: Sequence[Point]) -> bool:
        """Whether the product of the pairs' pairings is 1."""

    @abstractmethod
    def decode_unchecked(self, group: Group, data: bytes) -> Point:
        """Any point of the curve, from its one encoding."""

    @abstractmethod
    def _is_in_subgroup(self, group: Group, point: Point) -> bool: ...

    @abstractmethod
    def _is_identity(self, point: Point) -> bool: ...

    def _not_identity(self, point: Point) -> Point:
        if self._is_identity(point):
            raise InputError("the identity")
        return point

    def _in_subgroup(self, group: Group, point: Point) -> Point:
        if not self._is_in_subgroup(group, point):
            raise InputError("a point outside the subgroup")
        return point

    def _checked(self, group: Group, point: Point) -> Point:
        return self._in_subgroup(group, self._not_identity(point))


class _Bls12381(Pairing):
    """By arkworks, so it shares no arithmetic with the prover. Proofs have Zcash's compressed points."""

    curve = BLS12_381

    def from_proof(self, group: Group, data: bytes) -> Point:
        return self._checked(group, self.decompress(group, data))

    def encoding_from_proof(self, group: Group, data: bytes) -> bytes:
        return self.encode(group, self.decompress(group, data))

    def decompress(self, group: Group, data: bytes) -> Point:
        """Any point of the curve, from its one compressed encoding."""
        try:
            point = self._kind(group).from_compressed_bytes_unchecked(data)
        except ValueError:
            raise InputError(_OFF_THE_CURVE) from None
        if point.to_compressed_bytes() != data:
            raise InputError(_OFF_THE_CURVE)
        return point

    def to_proof(self, group: Group, point: Point) -> bytes:
        return bytes(point.to_compressed_bytes())

    def bytes_in_proof(self, group: Group) -> int:
        return group.point_bytes // 2

    def encode(self, group: Group, point: Point) -> bytes:
        return group.identity if self._is_identity(point) else self._swapped(group, point.to_xy_bytes_be())

    def add(self, group: Group, points: Sequence[Point]) -> Point:
        return sum(points, self._kind(group).identity())

    def negate(self, point: Point) -> Point:
        return -point

    def scalar_multiply(self, group: Group, point: Point, scalar: int) -> Point:
        return point * Scalar(scalar)

    def msm(self, group: Group, points: Sequence[Point], scalars: Sequence[int]) -> Point:
        # A scalar is made from bytes ten times as fast as from an integer.
        converted = [Scalar.from_le_bytes(value.to_bytes(SCALAR_BYTES, "little")) for value in scalars]
        return self._kind(group).multiexp_unchecked(list(points), converted)

    def pairing_check(self, g1: Sequence[Point], g2: Sequence[Point]) -> bool:
        return GT.pairing_check(list(g1), list(g2))

    def computed_product(self, g1: Sequence[Point], g2: Sequence[Point]) -> Comparison:
        product = GT.multi_pairing(list(g1), list(g2))
        return lambda other_g1, other_g2: GT.multi_pairing(list(other_g1), list(other_g2)) == product

    def decode_unchecked(self, group: Group, data: bytes) -> Point:
        try:
            point = self._kind(group).from_xy_bytes_unchecked_be(self._swapped(group, data))
        except ValueError:
            raise InputError(_OFF_THE_CURVE) from None
        if self._swapped(group, point.to_xy_bytes_be()) != data:
            raise InputError(_OFF_THE_CURVE)
        return point

    def _is_in_subgroup(self, group: Group, point: Point) -> bool:
        return bool(point.is_in_subgroup())

    def _is_identity(self, point: Point) -> bool:
        return bool(point == type(point).identity())

    @staticmethod
    def _kind(group: Group) -> Any:
        return G1Point if group.degree == 1 else G2Point

    @staticmethod
    def _swapped(group: Group, data: bytes) -> bytes:
        """Zcash puts each coordinate's c1 first, and arkworks its c0."""
        return data if group.degree == 1 else b"".join(data[48 * i :][:48] for i in (1, 0, 3, 2))


class _Bn254(Pairing):
    """By kernels/cpu/pairing.hpp. A point is an array, as the kernels keep it."""

    curve = BN254

    def encode(self, group: Group, point: Point) -> bytes:
        encoded = np.empty(group.point_bytes, np.uint8)
        host_kernel("encode_points", group.type)(1, encoded, point)
        return encoded.tobytes()

    def add(self, group: Group, points: Sequence[Point]) -> Point:
        return self._point("add_points", group, np.array(points, np.uint64), len(points))

    def negate(self, point: Point) -> Point:
        x, y = to_integers(point.reshape(2, -1))
        return to_scalars([x, -y % BN254.modulus]).ravel()

    def scalar_multiply(self, group: Group, point: Point, scalar: int) -> Point:
        return self.msm(group, [point], [scalar])

    def msm(self, group: Group, points: Sequence[Point], scalars: Sequence[int]) -> Point:
        bases = np.array(points, np.uint64)
        if len(points) <= _MOST_TO_SPLIT:
            lattice = LATTICES[group]
            scalars = [part for scalar in scalars for part in lattice.split(scalar)]
            given, bases = bases, np.empty((len(points) * len(lattice.basis), group.point_words), np.uint64)
            host_kernel("images", group.type)(bases, given, len(given), len(lattice.basis))
        kernel, shares = choose_msm(len(bases), threads=1)
        return self._point(kernel, group, bases, to_scalars(scalars), None, len(bases), *shares)

    def pairing_check(self, g1: Sequence[Point], g2: Sequence[Point]) -> bool:
        if len(g1) != len(g2):
            raise ValueError("a pairing needs a point of each group")
        verdict = np.zeros(1, np.uint8)
        _native.pairing_check(verdict, np.array(g1, np.uint64), np.array(g2, np.uint64), len(g1))
        return bool(verdict[0])

    def decode_unchecked(self, group: Group, data: bytes) -> Point:
        point, first_bad = np.frombuffer(data, np.uint64).copy(), np.ones(1, np.uint64)
        host_kernel("decode_points", group.type)(1, point, np.frombuffer(group.b, np.uint8), first_bad)
        if first_bad[0] == 0:
            raise InputError(_OFF_THE_CURVE)
        return point

    def _is_in_subgroup(self, group: Group, point: Point) -> bool:
        # G1 is the whole curve.
        if group.degree == 1:
            return True
        _native.is_in_g2(verdict := np.zeros(1, np.uint8), point)
        return bool(verdict[0])

    def _is_identity(self, point: Point) -> bool:
        return not np.count_nonzero(point)

    @staticmethod
    def _point(kernel: str, group: Group, *arguments: Any) -> Point:
        point = np.empty(group.point_words, np.uint64)
        host_kernel(kernel, group.type)(point, *arguments)
        return point


BLS12_381_PAIRING = _Bls12381()
PAIRINGS: dict[str, Pairing] = {pairing.curve.name: pairing for pairing in (BLS12_381_PAIRING, _Bn254())}
"""By the curve's name."""
