"""The values of the pairing, which arkworks' Python module can neither raise to a power nor encode."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.backends.device import Array
from engine.backends.native import host_kernel
from engine.curves import BLS12_381
from engine.errors import InputError

_KERNELS = "bls12_381::Pairing"
_MODULUS, _ORDER = BLS12_381.modulus, BLS12_381.scalars.order
# The curve's parameter is −X, and the group's order is below X⁴.
_X, _DIGITS = 0xD201000000010000, 4
_COEFFICIENT_BYTES = 48
_MONTGOMERY = 2 ** (8 * _COEFFICIENT_BYTES)
_TO_PLAIN = pow(_MONTGOMERY, -1, _MODULUS)
_ZERO, _ONE, _MINUS_ONE = ([value, 0, 0, 0, 0, 0] for value in (0, 1, _MODULUS - 1))

COMPRESSED_BYTES = 6 * _COEFFICIENT_BYTES


@dataclass(frozen=True)
class Gt:
    """An element even + odd · w of the field of degree 12, as kernels/cpu/tower.hpp keeps it."""

    raw: bytes

    def __bytes__(self) -> bytes:
        """All twelve coefficients, as a transcript takes them."""
        return _pack(self._coefficients())

    def compressed(self) -> bytes:
        """The six coefficients of g = (even + 1) / odd. An element of norm 1 is then (g + w) / (g − w)."""
        first, *rest = self._coefficients()
        g = _quotient([first + 1, *rest[:5], *_ZERO], [*rest[5:], *_ZERO])
        return bytes(g)[:COMPRESSED_BYTES]

    @staticmethod
    def from_compressed(data: bytes) -> "Gt":
        if max(g := _unpack(data)) >= _MODULUS:
            raise InputError("a number outside the field")
        element = _quotient(g + _ONE, g + _MINUS_ONE)
        verdict = np.zeros(1, np.uint8)
        host_kernel("is_in_target_group", _KERNELS)(verdict, _array(element.raw))
        if not verdict[0]:
            raise InputError("not a value of the pairing")
        return element

    def _coefficients(self) -> list[int]:
        return [value * _TO_PLAIN % _MODULUS for value in _unpack(self.raw)]


def pairing_products(rows: Array, g2: Array) -> list[Gt]:
    """For each row of points in G1, the product of their pairings with the points in G2."""
    rows, g2 = np.ascontiguousarray(rows), np.ascontiguousarray(g2)
    if rows.shape[1] != len(g2):
        raise ValueError("a pairing needs a point of each group")
    products = np.empty((len(rows), 2 * COMPRESSED_BYTES), np.uint8)
    host_kernel("pairing_products", _KERNELS)(products, rows, len(rows), g2, len(g2))
    return [Gt(product.tobytes()) for product in products]


def product_of_powers(bases: Sequence[Gt], exponents: Sequence[int]) -> Gt:
    """The bases must be values of the pairing, on which a power of X is a Frobenius map."""
    if len(bases) != len(exponents):
        raise ValueError("each base needs an exponent")
    joined = _array(b"".join(base.raw for base in bases))
    digits = [exponent % _ORDER // _X**place % _X for exponent in exponents for place in range(_DIGITS)]
    return _run("product_of_powers", joined, np.array(digits, np.uint64), len(bases))


def _quotient(dividend: list[int], divisor: list[int]) -> Gt:
    operands = (_pack([value * _MONTGOMERY % _MODULUS for value in each]) for each in (dividend, divisor))
    return _run("quotient", *map(_array, operands))


def _run(kernel: str, *arguments: object) -> Gt:
    result = np.empty(2 * COMPRESSED_BYTES, np.uint8)
    host_kernel(kernel, _KERNELS)(result, *arguments)
    return Gt(result.tobytes())


def _array(raw: bytes) -> Array:
    """A copy, which unlike the bytes is aligned for the kernels."""
    return np.frombuffer(raw, np.uint64).copy()


def _pack(values: list[int]) -> bytes:
    return b"".join(value.to_bytes(_COEFFICIENT_BYTES, "little") for value in values)


def _unpack(data: bytes) -> list[int]:
    starts = range(0, len(data), _COEFFICIENT_BYTES)
    return [int.from_bytes(data[start : start + _COEFFICIENT_BYTES], "little") for start in starts]
