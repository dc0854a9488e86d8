"""bellperson's key files.

A .vk holds alpha (G1), beta (G1, G2), gamma (G2), delta (G1, G2) and a list of one point for each
input. A .params holds the same and then the lists h, l, a, b_g1 and b_g2. A list is a big-endian
32-bit count and that many uncompressed points.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np
from numpy.typing import NDArray
from py_arkworks_bls12381 import G1Point, G2Point

from engine.backends.base import Backend
from engine.backends.device import Array
from engine.curves import BLS12_381
from engine.errors import InputError, about
from engine.groth16.points import G1_BYTES, G2_BYTES, Point, decode
from engine.r1cs.circuit import Circuit

COUNT_BYTES = 4
_FIXED_BYTES = 3 * G1_BYTES + 3 * G2_BYTES

QUERIES = {
    "h": BLS12_381.g1,
    "l": BLS12_381.g1,
    "a": BLS12_381.g1,
    "b_g1": BLS12_381.g1,
    "b_g2": BLS12_381.g2,
}


def wires_of(query: str) -> str:
    """The name in `Circuit.queries` and `Circuit.counts` of what a query has points for."""
    return query[0]


@dataclass(frozen=True)
class VerifyingKey:
    encoded: bytes
    alpha_g1: G1Point
    beta_g1: G1Point
    beta_g2: G2Point
    gamma_g2: G2Point
    delta_g1: G1Point
    delta_g2: G2Point
    inputs: list[G1Point]

    @property
    def packed(self) -> bytes:
        """For another process."""
        return self.encoded

    @classmethod
    def unpack(cls, packed: bytes) -> "VerifyingKey":
        return cls.from_bytes(packed)

    @classmethod
    def from_bytes(cls, encoded: bytes) -> "VerifyingKey":
        offset = 0

        def take(kind: type[Point], name: str) -> Point:
            nonlocal offset
            start, offset = offset, offset + (G1_BYTES if kind is G1Point else G2_BYTES)
            with about(name):
                if (point := decode(kind, encoded[start:offset])) == kind.identity():
                    raise InputError("the identity")
            return point

        alpha, beta_g1, beta_g2 = take(G1Point, "alpha"), take(G1Point, "beta"), take(G2Point, "beta")
        gamma, delta_g1, delta_g2 = take(G2Point, "gamma"), take(G1Point, "delta"), take(G2Point, "delta")
        offset += COUNT_BYTES
        inputs = [take(G1Point, f"input {i}") for i in range((len(encoded) - offset) // G1_BYTES)]
        return cls(encoded, alpha, beta_g1, beta_g2, gamma, delta_g1, delta_g2, inputs)


Reader = Callable[[int, Array], None]
"""Fills an array with a query's points, from a given one on."""


class KeySource(Protocol):
    @property
    def verifying_key(self) -> VerifyingKey: ...

    def reader(self, backend: Backend, query: str) -> Reader: ...


@dataclass(frozen=True)
class ProvingKey:
    path: Path
    verifying_key: VerifyingKey
    queries: dict[str, NDArray[np.uint8]]
    """Encoded points, a row each, mapped from the file."""

    def reader(self, backend: Backend, query: str) -> Reader:
        def read(first: int, out: Array) -> None:
            bad = backend.decode_points(QUERIES[query], self.queries[query][first : first + len(out)], out)
            if bad is not None:
                raise InputError(
                    f"{self.path}: damaged: point {first + bad:,} of its {query} query is not on the curve"
                )

        return read


def verifying_key_bytes(inputs: int) -> int:
    return _FIXED_BYTES + COUNT_BYTES + inputs * G1_BYTES


def proving_key_bytes(circuit: Circuit) -> int:
    counts = circuit.counts()
    lists = sum(COUNT_BYTES + counts[wires_of(name)] * group.point_bytes for name, group in QUERIES.items())
    return verifying_key_bytes(circuit.inputs) + lists


def read_verifying_key(path: Path, inputs: int) -> VerifyingKey:
    """`inputs` counts the constant one."""
    with about(path), path.open("rb") as file:
        key = _read_head(file, inputs)
        if file.read(1):
            raise InputError("has more bytes than a verifying key for this circuit")
        return key


def open_proving_key(path: Path, circuit: Circuit) -> ProvingKey:
    """Checks every count against the circuit, but reads none of the queries' points."""
    counts, offsets = circuit.counts(), {}
    with about(path), path.open("rb") as file:
        verifying_key = _read_head(file, circuit.inputs)
        for name, group in QUERIES.items():
            count = counts[wires_of(name)]
            _expect_count(file, count, f"points in its {name} query")
            offsets[name] = file.tell()
            file.seek(count * group.point_bytes, os.SEEK_CUR)
        size, expected = os.fstat(file.fileno()).st_size, file.tell()
        if size != expected:
            fault = "cut short" if size < expected else "too long"
            raise InputError(f"{fault}: it has {size:,} bytes, and this circuit's key has {expected:,}")
        mapped = np.memmap(file, np.uint8, "r")
    queries = {
        name: mapped[offsets[name] :][: counts[wires_of(name)] * group.point_bytes].reshape(
            -1, group.point_bytes
        )
        for name, group in QUERIES.items()
    }
    return ProvingKey(path, verifying_key, dict(queries))


def _read_head(file: BinaryIO, inputs: int) -> VerifyingKey:
    fixed = _read_exactly(file, _FIXED_BYTES)
    count = _expect_count(file, inputs, "inputs")
    return VerifyingKey.from_bytes(fixed + count + _read_exactly(file, inputs * G1_BYTES))


def _read_exactly(file: BinaryIO, size: int) -> bytes:
    if len(data := file.read(size)) < size:
        raise InputError(f"cut short: it ends after {os.fstat(file.fileno()).st_size:,} bytes")
    return data


def _expect_count(file: BinaryIO, expected: int, what: str) -> bytes:
    encoded = _read_exactly(file, COUNT_BYTES)
    if (count := int.from_bytes(encoded)) != expected:
        raise InputError(
            f"not a key for this circuit: it has {count:,} {what}, and the circuit needs {expected:,}"
        )
    return encoded
