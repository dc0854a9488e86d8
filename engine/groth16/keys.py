"""The verifying key, and the interface through which the prover reads any proving key."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from engine.curves import BLS12_381, Curve, Group
from engine.errors import InputError, about
from engine.groth16.pairings import PAIRINGS, Point
from engine.groth16.verify import Verifier

if TYPE_CHECKING:
    from engine.backends.base import Backend
    from engine.backends.device import Array
    from engine.groth16.layout import KeyLayout
    from engine.r1cs.witness import Witness

COUNT_BYTES = 4


@dataclass(frozen=True, eq=False)
class VerifyingKey(Verifier):
    """A whole verifying key, with its encoding.

    The encoding is alpha (G1), beta (G1, G2), gamma (G2) and delta (G1, G2), a big-endian 32-bit count,
    and one point for each input. All points are uncompressed.
    """

    beta_g1: Point
    delta_g1: Point
    encoded: bytes

    @property
    def packed(self) -> bytes:
        """The key with its curve's name, as bytes to send to another process."""
        return self.pairing.curve.name.encode() + b" " + self.encoded

    @classmethod
    def unpack(cls, packed: bytes) -> "VerifyingKey":
        name, _, encoded = packed.partition(b" ")
        return cls.from_bytes(encoded, PAIRINGS[name.decode()].curve)

    @classmethod
    def from_bytes(cls, encoded: bytes, curve: Curve = BLS12_381) -> "VerifyingKey":
        pairing, g1, g2, offset = PAIRINGS[curve.name], curve.g1, curve.g2, 0

        def take(group: Group, name: str) -> Point:
            nonlocal offset
            start, offset = offset, offset + group.point_bytes
            with about(name):
                if encoded[start:offset] == group.identity:
                    raise InputError("the identity")
                return pairing.decode(group, encoded[start:offset])

        alpha, beta_g1, beta_g2 = take(g1, "alpha"), take(g1, "beta"), take(g2, "beta")
        gamma, delta_g1, delta_g2 = take(g2, "gamma"), take(g1, "delta"), take(g2, "delta")
        offset += COUNT_BYTES
        inputs = [take(g1, f"input {i}") for i in range((len(encoded) - offset) // g1.point_bytes)]
        return cls(pairing, alpha, beta_g2, gamma, delta_g2, inputs, beta_g1, delta_g1, encoded)


Reader = Callable[[int, "Array"], None]
"""Fills an array with a query's points, from a given one on."""


@dataclass(frozen=True, repr=False)
class Base:
    """The witness from which a prepared key measures differences, with its own share of any proof."""

    witness: "Witness"
    sums: dict[str, bytes]
    """An encoded point for each wire query. That of l includes the share of h."""


class KeySource(Protocol):
    """A proving key, wherever its points come from."""

    @property
    def layout(self) -> "KeyLayout": ...

    @property
    def verifying_key(self) -> VerifyingKey: ...

    @property
    def base(self) -> Base | None:
        """None unless the layout `has_base`."""

    def reader(self, backend: "Backend", query: str) -> Reader: ...
