"""Single points and pairings, for assembling and verifying proofs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from py_arkworks_bls12381 import GT, G1Point, G2Point, Scalar

from engine import _native
from engine.backends.cpu_msm import choose_msm
from engine.backends.native import host_kernel
from engine.curves import BLS12_381, BN254, SCALAR_BYTES, Curve, Group
from engine.errors import InputError
from engine.groth16.endomorphisms import LATTICES

Point = Any
"""In whatever form its `Pairing` keeps it."""
Product = Callable[[Sequence[Point], Sequence[Point]], object]
"""Multiplies the pairings of points of G1 and G2. Its results are only for comparing with each other."""

_OFF_THE_CURVE = "not a point on the curve"
# Among more points than this, the doublings that a split saves are a small part of an MSM.
_MOST_TO_SPLIT = 8
_BN254_BYTES = BN254.g1.point_bytes // 2
"""The size of an element of its base field."""


class Pairing(ABC):
    """A curve's two groups and its pairing, on the host."""

    curve: Curve

    def decode(self, group: Group, data: bytes) -> Point:
        """A point of the prime-order subgroup, as in key files."""
        return self._in_subgroup(group, self.decode_sum(group, [data]))

    def decode_sum(self, group: Group, parts: Sequence[bytes]) -> Point:
        """The sum of encoded points of the curve, which may be outside the prime-order subgroup."""
        if any(len(part) != group.point_bytes for part in parts):
            raise InputError(_OFF_THE_CURVE)
        points = [self._not_identity(self.decode_unchecked(group, p)) for p in parts if p != group.identity]
        return points[0] if len(points) == 1 else self.add(group, points)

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

    def product_ending_in(self, fixed: Sequence[Point]) -> Product:
        """As `product`, with these points of G2 after the given ones. A curve may prepare them once."""
        return lambda g1, g2: self.product(g1, [*g2, *fixed])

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
    def product(self, g1: Sequence[Point], g2: Sequence[Point]) -> object:
        """The plain `Product`."""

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

    def product(self, g1: Sequence[Point], g2: Sequence[Point]) -> object:
        return GT.multi_pairing(list(g1), list(g2))

    def pairing_check(self, g1: Sequence[Point], g2: Sequence[Point]) -> bool:
        """Whether the product of the pairs' pairings is 1."""
        return GT.pairing_check(list(g1), list(g2))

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
    """By kernels/cpu/pairing.hpp. A point is the bytes in which the kernels keep it.

    It uses no NumPy, whose import would take a verification worker as long as all the rest of its start.
    """

    curve = BN254

    def encode(self, group: Group, point: Point) -> bytes:
        host_kernel("encode_points", group.type)(1, encoded := bytearray(group.point_bytes), point)
        return bytes(encoded)

    def add(self, group: Group, points: Sequence[Point]) -> Point:
        return self._point("add_points", group, b"".join(points), len(points))

    def negate(self, point: Point) -> Point:
        y = int.from_bytes(point[_BN254_BYTES:], "little")
        return point[:_BN254_BYTES] + (-y % BN254.modulus).to_bytes(_BN254_BYTES, "little")

    def scalar_multiply(self, group: Group, point: Point, scalar: int) -> Point:
        return self.msm(group, [point], [scalar])

    def msm(self, group: Group, points: Sequence[Point], scalars: Sequence[int]) -> Point:
        bases = bytearray().join(points)
        if len(points) <= _MOST_TO_SPLIT and max(scalars, default=0) >> (lattice := LATTICES[group]).bits:
            scalars = [part for scalar in scalars for part in lattice.split(scalar)]
            given, bases = bases, bytearray(len(scalars) * group.point_bytes)
            host_kernel("images", group.type)(bases, given, len(points), len(lattice.basis))
        kernel, shares = choose_msm(len(scalars), threads=1)
        packed = b"".join([scalar.to_bytes(SCALAR_BYTES, "little") for scalar in scalars])
        return self._point(kernel, group, bases, packed, None, len(scalars), *shares)

    def product(self, g1: Sequence[Point], g2: Sequence[Point]) -> object:
        return self.product_ending_in([])(g1, g2)

    def product_ending_in(self, fixed: Sequence[Point]) -> Product:
        tables = [bytearray(_native.LINE_TABLE_BYTES) for _ in fixed]
        for table, point in zip(tables, fixed, strict=True):
            _native.tabulate_lines(table, point)
        lines = b"".join(tables)

        def product(g1: Sequence[Point], g2: Sequence[Point]) -> object:
            if len(g1) != len(g2) + len(fixed):
                raise ValueError("a pairing needs a point of each group")
            value = bytearray(12 * _BN254_BYTES)
            _native.short_product(value, b"".join(g1), b"".join([*g2, *fixed]), len(g1), lines, len(fixed))
            return value

        return product

    def decode_unchecked(self, group: Group, data: bytes) -> Point:
        point, first_bad = bytearray(data), bytearray(b"\xff" * 8)
        host_kernel("decode_points", group.type)(1, point, group.b, first_bad)
        if not any(first_bad):
            raise InputError(_OFF_THE_CURVE)
        return bytes(point)

    def _is_in_subgroup(self, group: Group, point: Point) -> bool:
        # G1 is the whole curve.
        if group.degree == 1:
            return True
        _native.is_in_g2(verdict := bytearray(1), point)
        return bool(verdict[0])

    def _is_identity(self, point: Point) -> bool:
        return not any(point)

    @staticmethod
    def _point(kernel: str, group: Group, *arguments: Any) -> Point:
        host_kernel(kernel, group.type)(point := bytearray(group.point_bytes), *arguments)
        return bytes(point)


BLS12_381_PAIRING = _Bls12381()
PAIRINGS: dict[str, Pairing] = {pairing.curve.name: pairing for pairing in (BLS12_381_PAIRING, _Bn254())}
"""By the curve's name."""
