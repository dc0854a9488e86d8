"""snarkjs's Groth16 keys.

Points are little-endian and in Montgomery form, with zeros for the identity: just as the kernels keep them.
"""

import dataclasses
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.backends.base import Backend
from engine.backends.device import Array
from engine.backends.native import host_kernel
from engine.circom.ceremony import UNBOUND_SIGNALS, forgery_warning
from engine.circom.container import Container, map_file
from engine.circom.rows import RECORD, to_circuit
from engine.curves import CURVES, Curve, Group, curve_of
from engine.errors import InputError, UnusableKeyError, about_key
from engine.groth16.keys import COUNT_BYTES, Reader, VerifyingKey
from engine.groth16.layout import KeyLayout
from engine.groth16.reductions import NumeratorOnCoset
from engine.r1cs.circuit import Circuit
from engine.r1cs.wires import to_places

MAX_DOMAIN = 2**27
"""The prover needs roots of unity of twice the domain's size, and BN254 has none beyond order 2^28."""
MAX_WIRES = 2**30
MAX_PUBLIC = 2**16

# snarkjs takes its roots of unity from the least non-residue, which on BLS12-381 is not bellman's choice.
_GENERATOR = 5
_CHECKED_AT_ONCE = 2**16
_PROTOCOLS = {2: "PLONK", 10: "FFLONK"}
SECTIONS = {"a": (5, "A"), "b_g1": (6, "B1"), "b_g2": (7, "B2"), "l": (8, "C"), "h": (9, "H")}


def snarkjs_curve(curve: Curve) -> Curve:
    """The curve with the roots of unity by which snarkjs orders a key's rows."""
    return curve_of(dataclasses.replace(curve.scalars, generator=_GENERATOR))


def zkey_layout(circuit: Circuit) -> KeyLayout:
    return KeyLayout.standard(circuit, NumeratorOnCoset())


class Zkey:
    """A .zkey file. Opening one checks the size of every section, and reads none of the queries' points."""

    def __init__(self, data: bytes | memoryview) -> None:
        file = Container(data, "zkey")
        if (protocol := file.section(1, "protocol").number()) != 1:
            name = _PROTOCOLS.get(protocol, "unknown")
            raise InputError(f"a key for the {name} protocol. Make one with `snarkjs groth16 setup`")
        header = file.section(2, "header")
        self.curve = curve = _find_curve(header.prime(), header.prime())
        self.wires, self.inputs, self.domain = header.number(), header.number() + 1, header.number()
        self._check_counts()
        g1, g2 = curve.g1, curve.g2
        self._fixed = [(group, header.take(group.point_bytes)) for group in (g1, g1, g2, g2, g1, g2)]
        self._input_points = file.section(3, "IC points").rest(self.inputs, g1.point_bytes)
        terms = file.section(4, "coefficients")
        self._records = np.frombuffer(terms.rest(terms.number(), RECORD.itemsize), RECORD)
        counts = {"l": self.wires - self.inputs, "h": self.domain}
        self.points: dict[str, NDArray[np.uint8]] = {}
        for query, (number, name) in SECTIONS.items():
            group = _group_of(curve, query)
            points = file.section(number, f"{name} points").rest(
                counts.get(query, self.wires), group.point_bytes
            )
            self.points[query] = np.frombuffer(points, np.uint8).reshape(-1, group.point_bytes)

    @classmethod
    def open(cls, path: Path) -> "Zkey":
        with about_key(path):
            return cls(map_file(path))

    @property
    def head(self) -> bytes:
        """The points of the verifying key, which tell any two keys apart."""
        return b"".join([*(point for _, point in self._fixed), self._input_points])

    def circuit(self) -> Circuit:
        return to_circuit(self.curve.scalars, self._records, self.domain, self.inputs, self.wires)

    def verifying_key(self) -> VerifyingKey:
        return VerifyingKey.from_bytes(self.encoded_verifying_key(), self.curve)

    def encoded_verifying_key(self) -> bytes:
        """Encodes the verifying key. It checks that the points are on the curve, but not their subgroup."""
        if not np.frombuffer(self._input_points, np.uint8).reshape(self.inputs, -1).any(axis=1).all():
            raise InputError(UNBOUND_SIGNALS)
        parts = [_encoded(group, point) for group, point in self._fixed]
        parts += [self.inputs.to_bytes(COUNT_BYTES), _encoded(self.curve.g1, self._input_points)]
        return b"".join(parts)

    def forgery_warning(self) -> str | None:
        alpha, _, beta, gamma, _, delta = (_encoded(group, point) for group, point in self._fixed)
        return forgery_warning(self.curve, alpha, beta, gamma, delta)

    def check_points(self) -> None:
        """Reads all the queries on the host, and raises an InputError if a point is not on the curve."""
        for query, points in self.points.items():
            group = _group_of(self.curve, query)
            for first in range(0, len(points), _CHECKED_AT_ONCE):
                piece = points[first : first + _CHECKED_AT_ONCE]
                if (bad := _first_off_curve(group, piece.data)) is not None:
                    raise InputError(_off_curve(query, first + bad))

    def _check_counts(self) -> None:
        if self.domain.bit_count() != 1 or self.inputs > self.wires:
            raise InputError("damaged: the counts in its header do not fit together")
        for count, limit, what in (
            (self.domain, MAX_DOMAIN, "rows"),
            (self.wires, MAX_WIRES, "signals"),
            (self.inputs - 1, MAX_PUBLIC, "public signals"),
        ):
            if count > limit:
                raise InputError(f"has {count:,} {what}, and the limit is {limit:,}")


class ZkeySource:
    """A .zkey as a `KeySource`, which reads each query's points onto a device and checks them."""

    base = None

    def __init__(self, path: Path, zkey: Zkey, circuit: Circuit) -> None:
        self._path, self._zkey, self.layout = path, zkey, zkey_layout(circuit)
        with about_key(path):
            self.verifying_key = zkey.verifying_key()

    def reader(self, backend: Backend, query: str) -> Reader:
        shape, points = self.layout.queries[query], self._zkey.points[query]
        # The file has points of A and B even for wires that those matrices omit, which are skipped here.
        places = None if shape.members is None or query == "l" else to_places(shape.members)

        def read(first: int, out: Array) -> None:
            wanted = slice(first, first + len(out))
            backend.device.copy_in(out, points[wanted if places is None else places[wanted]])
            if (bad := backend.check_points(shape.group, out)) is not None:
                number = first + bad if places is None else places[first + bad]
                raise UnusableKeyError(f"{self._path}: {_off_curve(query, number)}")

        return read


def _find_curve(modulus: int, order: int) -> Curve:
    for curve in CURVES:
        if (curve.modulus, curve.scalars.order) == (modulus, order):
            return snarkjs_curve(curve)
    raise InputError(f"a key for a curve other than {' and '.join(curve.name for curve in CURVES)}")


def _group_of(curve: Curve, query: str) -> Group:
    return curve.g2 if query == "b_g2" else curve.g1


def _off_curve(query: str, number: int) -> str:
    return f"damaged: {SECTIONS[query][1]} point {number:,} is not on the curve"


def _aligned(data: memoryview) -> NDArray[np.uint64]:
    return np.frombuffer(data, np.uint64).copy()


def _first_off_curve(group: Group, data: memoryview) -> int | None:
    count = data.nbytes // group.point_bytes
    first, b = np.array([count], np.uint64), np.frombuffer(group.b, np.uint8)
    host_kernel("check_points", group.type)(count, _aligned(data), b, first)
    return int(first[0]) if first[0] < count else None


def _encoded(group: Group, data: memoryview) -> bytes:
    if _first_off_curve(group, data) is not None:
        raise InputError("damaged: a point of its verifying key is not on the curve")
    encoded = np.empty(len(data), np.uint8)
    host_kernel("encode_points", group.type)(len(data) // group.point_bytes, encoded, _aligned(data))
    return encoded.tobytes()
