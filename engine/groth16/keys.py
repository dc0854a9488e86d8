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

from engine.backends.base import Backend
from engine.backends.device import Array
from engine.curves import BLS12_381, Curve, Group
from engine.errors import InputError, about
from engine.groth16.pairings import PAIRINGS, Point
from engine.groth16.verify import Verifier
from engine.r1cs.circuit import Circuit

COUNT_BYTES = 4
_FIXED_BYTES = 3 * BLS12_381.g1.point_bytes + 3 * BLS12_381.g2.point_bytes


def queries_of(curve: Curve) -> dict[str, Group]:
    return {"h": curve.g1, "l": curve.g1, "a": curve.g1, "b_g1": curve.g1, "b_g2": curve.g2}


QUERIES = queries_of(BLS12_381)
"""Those of a .params file."""


def wires_of(query: str) -> str:
    """The name in `Circuit.queries` and `Circuit.counts` of what a query has points for."""
    return query[0]


@dataclass(frozen=True, eq=False)
class VerifyingKey(Verifier):
    """With the two more points that assembling a proof needs."""

    beta_g1: Point
    delta_g1: Point
    encoded: bytes

    @property
    def packed(self) -> bytes:
        """For another process."""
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
    return _FIXED_BYTES + COUNT_BYTES + inputs * BLS12_381.g1.point_bytes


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
    return VerifyingKey.from_bytes(fixed + count + _read_exactly(file, inputs * BLS12_381.g1.point_bytes))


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
