"""Reading and writing files safely."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import platformdirs

from engine.errors import InputError


def cache_folder() -> Path:
    return platformdirs.user_cache_path("cuzk")


def read_at_most(path: Path, limit: int) -> bytes:
    with path.open("rb") as file:
        # A pipe has no size, and is cut off by the read instead.
        if os.fstat(file.fileno()).st_size <= limit and len(data := file.read(limit + 1)) <= limit:
            return data
    raise InputError(f"larger than the limit of {limit:,} bytes")


@contextmanager
def write_atomically(path: Path, partial: Path | None = None, mode: int = 0o666) -> Iterator[BinaryIO]:
    """`path` appears whole and on disk, or not at all. `partial` is its name until then."""
    partial = partial or path.with_name(f".cuzk-{secrets.token_hex(8)}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
