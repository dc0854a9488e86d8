"""Results that are slow to make and safe to lose: compiled circuits and kernels."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar, cast

import joblib

from engine.files import cache_folder, write_atomically

T = TypeVar("T")


def cached(section: str, key: Iterable[bytes], make: Callable[[], T]) -> T:
    """Calls `make` once for each key. Arrays come back mapped, so that processes share them."""
    digest = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in key))
    path = cache_folder() / section / digest.hexdigest()[:32]
    # A damaged entry can fail in any way, and is simply made again.
    with suppress(Exception):
        return cast(T, joblib.load(path, mmap_mode="r"))
    made = make()
    # A read-only or full cache costs time and nothing else.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with write_atomically(path) as file:
            joblib.dump(made, file)
    return made
