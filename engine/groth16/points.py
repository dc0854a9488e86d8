"""Single points of BLS12-381, in the Zcash encoding that keys and proofs use."""

from typing import TypeVar

from py_arkworks_bls12381 import G1Point, G2Point

from engine.errors import InputError

G1_BYTES, G2_BYTES = 96, 192
_COORDINATE_BYTES = 48
_IDENTITY_FLAG = b"\x40"

Point = TypeVar("Point", G1Point, G2Point)


def decode(kind: type[Point], data: bytes) -> Point:
    """An uncompressed point of the prime-order subgroup."""
    if data == _IDENTITY_FLAG + bytes(len(data) - 1):
        return kind.identity()
    if kind is G2Point:
        # Zcash puts each coordinate's c1 first, and arkworks its c0.
        data = b"".join(data[i * _COORDINATE_BYTES :][:_COORDINATE_BYTES] for i in (1, 0, 3, 2))
    try:
        point = kind.from_xy_bytes_unchecked_be(data)
    except ValueError:
        raise InputError("not a point on the curve") from None
    return _checked(point, point.to_xy_bytes_be() == data)


def decompress(kind: type[Point], data: bytes) -> Point:
    """A point of the prime-order subgroup other than the identity."""
    try:
        point = kind.from_compressed_bytes_unchecked(data)
    except ValueError:
        raise InputError("not a point on the curve") from None
    return _checked(point, point.to_compressed_bytes() == data)


def _checked(point: Point, is_canonical: bool) -> Point:
    if not is_canonical:
        raise InputError("not a point on the curve")
    if point == type(point).identity():
        raise InputError("the identity")
    if not point.is_in_subgroup():
        raise InputError("a point outside the subgroup")
    return point
