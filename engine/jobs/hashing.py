"""Hashing an input when its job arrives, and checking it against that when it is read.

SHA-256 runs on one core, and a large input would wait for it twice. So each piece of such an input is hashed
too, beside the whole, and the check hashes the pieces on all the cores.
"""

import hashlib
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from engine.cores import share_out

PIECE_BYTES = 2**21
"""Stored jobs hold the hashes of pieces of this size."""


class Hashes(NamedTuple):
    """What one pass over an input finds. An input of a single piece has no `pieces`."""

    size: int
    sha256: str
    pieces: list[str]


def hash_stream(read: Callable[[int], bytes]) -> Hashes:
    """`read` gives the next so many bytes, or fewer at the end."""
    if len(first := read(PIECE_BYTES)) < PIECE_BYTES:
        return Hashes(len(first), _sha256(first), [])
    whole, size, pieces = hashlib.sha256(), 0, []
    with ThreadPoolExecutor(1) as beside:
        for piece in itertools.chain([first], iter(lambda: read(PIECE_BYTES), b"")):
            updated = beside.submit(whole.update, piece)
            pieces.append(_sha256(piece))
            size += len(piece)
            updated.result()
    return Hashes(size, whole.hexdigest(), pieces)


def is_unchanged(data: bytes, sha256: str, pieces: list[str]) -> bool:
    if not pieces:
        return _sha256(data) == sha256
    return share_out(lambda part: _sha256(memoryview(data)[part]), len(data), PIECE_BYTES) == pieces


def _sha256(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()
