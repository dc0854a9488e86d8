"""The file of a prepared key. It replaces the h and l queries of a plain key, and needs that for the rest.

Its parts, in order:

- the header: `MAGIC`, the version, the digests of the plain key and of the circuit's wires, whether there is
  a base, and the base's sums;
- the base, as a witness's packed bits and then its numbers, little-endian;
- the h and l queries, as uncompressed points;
- a CRC-32 for each block of all the above.
"""

import hashlib
import os
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.backends.base import Backend
from engine.backends.device import Array
from engine.backends.sizes import ceil_div
from engine.cores import usable_cores
from engine.curves import BLS12_381, SCALAR_WORDS
from engine.errors import DeviceError, InputError, about_key
from engine.groth16.keys import Base, KeySource, Reader, VerifyingKey
from engine.groth16.layout import KeyLayout
from engine.groth16.plan import witness_bytes
from engine.progress import Progress, silent
from engine.r1cs.witness import Witness

MAGIC = b"cuzk prepared key\n"
VERSION = 1

_SUMS = {"l": BLS12_381.g1, "a": BLS12_381.g1, "b_g2": BLS12_381.g2}
_HEADER = struct.Struct(f"<{len(MAGIC)}sH32s32s?" + "".join(f"{g.point_bytes}s" for g in _SUMS.values()))
_HEADER_BYTES = 512
_BLOCK_BYTES = 2**24
_MOST_THREADS = 16


@dataclass(frozen=True)
class Offsets:
    """Where each part of a prepared key's file begins, and where the file ends."""

    h: int
    l: int  # noqa: E741 (the query's usual name)
    checksums: int
    end: int

    @classmethod
    def of(cls, layout: KeyLayout) -> "Offsets":
        h = _HEADER_BYTES + layout.has_base * witness_bytes(layout.circuit)
        checksums = h + layout.queries["h"].size + layout.queries["l"].size
        return cls(
            h, h + layout.queries["h"].size, checksums, checksums + 4 * ceil_div(checksums, _BLOCK_BYTES)
        )


@dataclass(frozen=True)
class FileVersion:
    """A file as it was when it was opened. Writing or replacing the file gives another version."""

    path: Path
    inode: int
    changed_ns: int


@dataclass(frozen=True)
class PreparedKey:
    """An open file of a prepared key with the plain key that it came from, as a `KeySource`."""

    file: FileVersion
    plain: KeySource
    layout: KeyLayout
    base: Base | None
    mapped: NDArray[np.uint8]

    @property
    def verifying_key(self) -> VerifyingKey:
        return self.plain.verifying_key

    def reader(self, backend: Backend, query: str) -> Reader:
        if query not in ("h", "l"):
            return self.plain.reader(backend, query)
        group, start = self.layout.queries[query].group, getattr(Offsets.of(self.layout), query)

        def read(first: int, out: Array) -> None:
            encoded = self.mapped[start + first * group.point_bytes :][: out.nbytes]
            if backend.decode_points(group, encoded, out) is not None:
                # This error replaces the device's worker, and the next one passes the file over.
                raise DeviceError(f"{self.file.path}: was damaged after its checksums were compared")

        return read


def open_prepared(path: Path, plain: KeySource, progress: Progress | None = silent) -> PreparedKey:
    """Raises an UnusableKeyError unless the file is whole and came from this key.

    With `progress` None, it reads only the header, and compares no checksums.
    """
    with about_key(path), path.open("rb") as file:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(MAGIC):
            raise InputError("not a prepared key")
        _, version, key_digest, wires_digest, has_base, *sums = _HEADER.unpack(header)
        if version != VERSION:
            raise InputError(f"has format {version}, and this cuzk reads format {VERSION}")
        if key_digest != digest_of_key(plain):
            raise InputError("was prepared from another key")
        if wires_digest != digest_of_wires(plain.layout):
            raise InputError("was prepared by a cuzk that arranges this circuit's wires in another way")
        layout = plain.layout.prepared(has_base)
        offsets, status = Offsets.of(layout), os.fstat(file.fileno())
        if (size := status.st_size) != offsets.end:
            raise InputError(f"damaged: it has {size:,} bytes, and should have {offsets.end:,}")
        if progress:
            _compare_checksums(file.fileno(), offsets, progress)
        mapped = np.memmap(file, np.uint8, "r")
    base = Base(_base_witness(mapped, layout), dict(zip(_SUMS, sums, strict=True))) if has_base else None
    return PreparedKey(FileVersion(path, status.st_ino, status.st_ctime_ns), plain, layout, base, mapped)


def complete_file(descriptor: int, plain: KeySource, base: Base | None, progress: Progress = silent) -> None:
    """Writes all but the queries, which must be in their places, and cuts off whatever lies beyond."""
    offsets = Offsets.of(plain.layout.prepared(base is not None))
    sums = [base.sums[query] if base else group.identity for query, group in _SUMS.items()]
    digests = digest_of_key(plain), digest_of_wires(plain.layout)
    parts = [_HEADER.pack(MAGIC, VERSION, *digests, base is not None, *sums).ljust(_HEADER_BYTES, b"\0")]
    parts += [base.witness.bits.tobytes(), base.witness.numbers.tobytes()] if base else []
    write_at(descriptor, b"".join(parts), 0)
    write_at(descriptor, _checksums(descriptor, offsets, progress), offsets.checksums)
    # Cutting the file ends the record of the work, so all else must be on disk first.
    os.fsync(descriptor)
    os.ftruncate(descriptor, offsets.end)
    os.fsync(descriptor)


def digest_of_key(key: KeySource) -> bytes:
    """The SHA-256 of the verifying key, whose points fix the secrets and so every other point of a key."""
    return hashlib.sha256(key.verifying_key.encoded).digest()


def digest_of_wires(layout: KeyLayout) -> bytes:
    """The SHA-256 of which wires are full-width, without which the stored base cannot be read."""
    return hashlib.sha256(np.ascontiguousarray(layout.circuit.wide).data).digest()


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    """As `os.pwrite`, which may write only a part."""
    left = memoryview(data)
    while left:
        written = os.pwrite(descriptor, left, offset)
        left, offset = left[written:], offset + written


def _base_witness(mapped: NDArray[np.uint8], layout: KeyLayout) -> Witness:
    data, bit_bytes = mapped[_HEADER_BYTES : Offsets.of(layout).h], 4 * len(layout.circuit.wide)
    bits, numbers = np.array(data[:bit_bytes]), np.array(data[bit_bytes:])
    return Witness(bits.view(np.uint32), numbers.view(np.uint64).reshape(-1, SCALAR_WORDS))


def _compare_checksums(descriptor: int, offsets: Offsets, progress: Progress) -> None:
    stored = os.pread(descriptor, offsets.end - offsets.checksums, offsets.checksums)
    computed = _checksums(descriptor, offsets, progress)
    if len(wrong := np.flatnonzero(np.frombuffer(stored, "<u4") != np.frombuffer(computed, "<u4"))):
        raise InputError(f"damaged: the block from byte {wrong[0] * _BLOCK_BYTES:,} fails its checksum")


def _checksums(descriptor: int, offsets: Offsets, progress: Progress) -> bytes:
    def of_block(start: int) -> int:
        checksum, end = 0, min(start + _BLOCK_BYTES, offsets.checksums)
        # Small reads stay in the processor's cache, and keep this from adding to the process's memory.
        for at in range(start, end, 2**18):
            checksum = zlib.crc32(os.pread(descriptor, min(2**18, end - at), at), checksum)
        return checksum

    starts, checksums = range(0, offsets.checksums, _BLOCK_BYTES), []
    pool = ThreadPoolExecutor(min(_MOST_THREADS, usable_cores()))
    try:
        for checksum in pool.map(of_block, starts):
            checksums.append(checksum)
            progress("Checking the prepared key", len(checksums), len(starts))
    finally:
        pool.shutdown(cancel_futures=True)
    return np.array(checksums, "<u4").tobytes()
