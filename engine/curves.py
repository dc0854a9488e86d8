"""Curves as the kernels know them, and scalars as arrays."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SCALAR_BYTES = 32
SCALAR_WORDS = 4

Scalars = NDArray[np.uint64]
"""One row of four little-endian words for each scalar."""


def to_scalars(values: Iterable[int]) -> Scalars:
    return scalars_from_bytes(b"".join(value.to_bytes(SCALAR_BYTES, "little") for value in values))


def scalars_from_bytes(data: bytes) -> Scalars:
    return np.frombuffer(data, np.uint64).reshape(-1, SCALAR_WORDS).copy()


def to_integers(scalars: Scalars) -> list[int]:
    return [int.from_bytes(row.tobytes(), "little") for row in scalars]


@dataclass(frozen=True)
class Field:
    """A field of scalars."""

    type: str
    """Its name in kernels/curves.hpp."""
    order: int
    generator: int

    def montgomery(self, value: int) -> int:
        return (value << 8 * SCALAR_BYTES) % self.order

    def inverse(self, value: int) -> int:
        return pow(value, -1, self.order)

    def root_of_unity(self, size: int) -> int:
        if (self.order - 1) % size:
            raise ValueError(f"the field has no domain of {size} points")
        return pow(self.generator, (self.order - 1) // size, self.order)


@dataclass(frozen=True)
class Group:
    """The points of y² = x³ + b. Values are encoded as in key files: big-endian, x then y."""

    type: str
    """The name of its field of coordinates in kernels/curves.hpp."""
    b: bytes
    generator: bytes

    @property
    def point_bytes(self) -> int:
        return len(self.generator)

    @property
    def point_words(self) -> int:
        return self.point_bytes // 8


@dataclass(frozen=True)
class Curve:
    scalars: Field
    g1: Group
    g2: Group


BLS12_381 = Curve(
    Field("bls12_381::Fr", 0x73EDA753299D7D483339D80809A1D80553BDA402FFFE5BFEFFFFFFFF00000001, 7),
    Group(
        "bls12_381::Fq",
        b=(4).to_bytes(48),
        generator=bytes.fromhex(
            "17f1d3a73197d7942695638c4fa9ac0fc3688c4f9774b905a14e3a3f171bac586c55e83ff97a1aeffb3af00adb22c6bb"
            "08b3f481e3aaa0f1a09e30ed741d8ae4fcf5e095d5d00af600db18cb2c04b3edd03cc744a2888ae40caa232946c5e7e1"
        ),
    ),
    Group(
        "bls12_381::Fq2",
        b=(4).to_bytes(48) * 2,
        generator=bytes.fromhex(
            "13e02b6052719f607dacd3a088274f65596bd0d09920b61ab5da61bbdc7f5049334cf11213945d57e5ac7d055d042b7e"
            "024aa2b2f08f0a91260805272dc51051c6e47ad4fa403b02b4510b647ae3d1770bac0326a805bbefd48056c8c121bdb8"
            "0606c4a02ea734cc32acd2b02bc28b99cb3e287e85a763af267492ab572e99ab3f370d275cec1da1aaa9075ff05f79be"
            "0ce5d527727d6e118cc9cdc6da2e351aadfd9baa8cbdd3a76d429a695160d12c923ac9cc3baca289e193548608b82801"
        ),
    ),
)
