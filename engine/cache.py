"""A cache on disk for results that are slow to make and safe to lose: compiled circuits and kernels.

An entry is a checksum, the lengths of its parts, and the parts: a pickle, and each of its arrays.
"""

import hashlib
import mmap
import pickle
import struct
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import platformdirs

from engine.files import write_atomically

T = TypeVar("T")

_HEAD = struct.Struct("<II")
_ALIGNMENT = 64


def cache_folder() -> Path:
    return platformdirs.user_cache_path("cuzk")


def cached(section: str, key: Iterable[bytes], make: Callable[[], T]) -> T:
    """Calls `make` once for each key. Arrays come back mapped, so that processes share them."""
    digest = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in key))
    path = cache_folder() / section / digest.hexdigest()[:32]
    # A damaged entry can fail in any way, and is simply made again.
    with suppress(Exception):
        return cast(T, _read(path))
    made = make()
    # A read-only or full cache costs time and nothing else.
    with suppress(OSError):
        _write(path, made)
        return cast(T, _read(path))
    return made


def hash_sources(*patterns: str) -> bytes:
    """A digest of the engine's source files that match, for the key of an entry that they produce.

    Call it at import, because an upgrade may replace the files while this process runs the old code.
    """
    paths = sorted(path for pattern in patterns for path in Path(__file__).parent.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def _read(path: Path) -> Any:
    # All the arrays share one mapping, since each mapping holds a file descriptor.
    with path.open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    checksum, count = _HEAD.unpack_from(data)
    # Damage must be caught here: the kernels do not check a circuit's indices, and a wrong coefficient would
    # make good sectors look bad.
    if zlib.crc32(data[_HEAD.size :]) != checksum:
        raise OSError("damaged")
    parts, end = [], _HEAD.size + 8 * count
    for length in struct.unpack_from(f"<{count}Q", data, _HEAD.size):
        end += -end % _ALIGNMENT + length
        parts.append(data[end - length : end])
    return pickle.loads(parts[0], buffers=parts[1:])


def _write(path: Path, value: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    parts = [memoryview(pickle.dumps(value, 5, buffer_callback=buffers.append)), *(b.raw() for b in buffers)]
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with write_atomically(path) as file:
        lengths = struct.pack(f"<{len(parts)}Q", *map(len, parts))
        file.write(bytes(_HEAD.size) + lengths)
        checksum = zlib.crc32(lengths)
        for part in parts:
            for piece in (memoryview(bytes(-file.tell() % _ALIGNMENT)), part):
                file.write(piece)
                checksum = zlib.crc32(piece, checksum)
        file.seek(0)
        file.write(_HEAD.pack(checksum, len(parts)))
