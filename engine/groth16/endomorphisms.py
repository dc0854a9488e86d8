"""Splits BN254's scalars into short parts, whose multiples share a half or a quarter of the doublings.

Each group has a cheap map that multiplies its points by some λ: `endomorphism`, in kernels/cpu/pairing.hpp.
With k = Σ parts[i] · λ^i, the product k · P is a sum over P's images. This is the method of Gallant, Lambert
and Vanstone, and in G2 that of Galbraith and Scott (eprint 2008/117).
"""

from dataclasses import dataclass
from operator import mul

from engine.curves import BN254

_X, _ORDER = 4965661367192848881, BN254.scalars.order


@dataclass(frozen=True)
class Lattice:
    """The vectors of parts that stand for the scalar 0."""

    basis: list[list[int]]
    unit: list[int]
    """The combination of the basis that gives (order, 0, …)."""

    @property
    def bits(self) -> int:
        """About how long the parts are. A scalar that is no longer gains nothing from a split."""
        return _ORDER.bit_length() // len(self.basis)

    def split(self, scalar: int) -> list[int]:
        """Takes the nearest vector from (scalar, 0, …). A negative part is given modulo the order."""
        nearest = [(scalar * weight + _ORDER // 2) // _ORDER for weight in self.unit]
        parts = [-sum(map(mul, nearest, column)) for column in zip(*self.basis, strict=True)]
        parts[0] += scalar
        return [part % _ORDER for part in parts]


LATTICES = {
    # With p for the curve's modulus, λ is p^10 in G1, and the parts have 127 bits.
    BN254.g1: Lattice(
        [[2 * _X + 1, -6 * _X**2 - 4 * _X - 1], [6 * _X**2 + 2 * _X, 2 * _X + 1]],
        [2 * _X + 1, 6 * _X**2 + 4 * _X + 1],
    ),
    # In G2, λ is p, and the parts have 65 bits.
    BN254.g2: Lattice(
        [
            [_X + 1, _X, _X, -2 * _X],
            [2 * _X + 1, -_X, -_X - 1, -_X],
            [2 * _X, 2 * _X + 1, 2 * _X + 1, 2 * _X + 1],
            [_X - 1, 4 * _X + 2, 1 - 2 * _X, _X - 1],
        ],
        [2 * _X**2 + 3 * _X + 1, 12 * _X**3 + 8 * _X**2 + _X, 6 * _X**3 + 4 * _X**2 + _X, -2 * _X**2 - _X],
    ),
}
