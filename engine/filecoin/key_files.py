"""bellperson's key files.

A .vk is the encoding of a `VerifyingKey`. A .params holds the same and then the lists h, l, a, b_g1 and
b_g2. A list is a big-endian 32-bit count and that many uncompressed points.
"""

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from engine.backends.base import Backend
from engine.backends.device import Array
from engine.curves import BLS12_381
from engine.errors import InputError, UnusableKeyError, about_key
from engine.groth16.keys import COUNT_BYTES, Reader, VerifyingKey
from engine.groth16.layout import KeyLayout
from engine.groth16.reductions import Quotient
from engine.groth16.setup import NewKey
from engine.progress import Progress, silent
from engine.r1cs.circuit import Circuit

_FIXED_BYTES = 3 * BLS12_381.g1.point_bytes + 3 * BLS12_381.g2.point_bytes


def params_layout(circuit: Circuit) -> KeyLayout:
    return KeyLayout.standard(circuit, Quotient())


@dataclass(frozen=True)
class ParamsFile:
    """An open .params file, as a `KeySource`."""

    path: Path
    layout: KeyLayout
    verifying_key: VerifyingKey
    queries: dict[str, NDArray[np.uint8]]
    """Encoded points, a row each, mapped from the file."""
    base = None

    def reader(self, backend: Backend, query: str) -> Reader:
        group, encoded = self.layout.queries[query].group, self.queries[query]

        def read(first: int, out: Array) -> None:
            if (bad := backend.decode_points(group, encoded[first : first + len(out)], out)) is not None:
                raise UnusableKeyError(
                    f"{self.path}: damaged: point {first + bad:,} of its {query} query is not on the curve"
                )

        return read


def verifying_key_bytes(inputs: int) -> int:
    return _FIXED_BYTES + COUNT_BYTES + inputs * BLS12_381.g1.point_bytes


def proving_key_bytes(circuit: Circuit) -> int:
    queries = params_layout(circuit).queries.values()
    return verifying_key_bytes(circuit.inputs) + sum(COUNT_BYTES + query.size for query in queries)


def read_verifying_key(path: Path, inputs: int) -> VerifyingKey:
    """Reads a .vk file. `inputs` is the circuit's number of public inputs, including the constant 1."""
    with about_key(path), path.open("rb") as file:
        key = _read_head(file, inputs)
        if file.read(1):
            raise InputError("has more bytes than a verifying key for this circuit")
        return key


def open_proving_key(path: Path, circuit: Circuit) -> ParamsFile:
    """Checks every count against the circuit, but reads none of the queries' points."""
    layout, offsets = params_layout(circuit), {}
    with about_key(path), path.open("rb") as file:
        verifying_key = _read_head(file, circuit.inputs)
        for name, query in layout.queries.items():
            _expect_count(file, query.count, f"points in its {name} query")
            offsets[name] = file.tell()
            file.seek(query.size, os.SEEK_CUR)
        size, expected = os.fstat(file.fileno()).st_size, file.tell()
        if size != expected:
            fault = "cut short" if size < expected else "too long"
            raise InputError(f"{fault}: it has {size:,} bytes, and this circuit's key has {expected:,}")
        mapped = np.memmap(file, np.uint8, "r")
    queries = {
        name: mapped[offsets[name] :][: query.size].reshape(-1, query.group.point_bytes)
        for name, query in layout.queries.items()
    }
    return ParamsFile(path, layout, verifying_key, dict(queries))


def write_parameters(
    backend: Backend, circuit: Circuit, file: BinaryIO, progress: Progress = silent
) -> NewKey:
    """Makes a development key and writes it as a .params file, whose beginning is the .vk."""
    total = proving_key_bytes(circuit)
    progress("Making parameters", 0, total)
    key = NewKey(backend, params_layout(circuit))
    done = file.write(key.verifying_key.encoded)
    for name, query in key.layout.queries.items():
        read = key.reader(backend, name)
        done += file.write(query.count.to_bytes(COUNT_BYTES))
        for first in range(0, query.count, backend.chunk):
            points = backend.points(query.group, min(backend.chunk, query.count - first))
            read(first, points)
            done += file.write(backend.encode_points(query.group, points).data)
            progress("Making parameters", done, total)
        del read
    return key


@functools.lru_cache(4)
def _decoded(encoded: bytes) -> VerifyingKey:
    """Each aggregation reads its key again, and checking the points takes far longer than reading them."""
    return VerifyingKey.from_bytes(encoded)


def _read_head(file: BinaryIO, inputs: int) -> VerifyingKey:
    fixed = _read_exactly(file, _FIXED_BYTES)
    count = _expect_count(file, inputs, "inputs")
    return _decoded(fixed + count + _read_exactly(file, inputs * BLS12_381.g1.point_bytes))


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
