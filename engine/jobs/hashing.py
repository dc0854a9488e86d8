"""Hashing an input when its job arrives, and checking it against that when it is read.

SHA-256 runs on one core, and a large input would wait for it twice. So each piece of such an input is hashed
too, and the check hashes the pieces on all the cores. Only a digest that must last needs a hash of the whole.
"""

import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import NamedTuple

from engine.cores import share_out

SMALLEST_PIECE, _LARGEST_PIECE = 2**19, 2**21
_FEWEST_PIECES = 16

ReadAt = Callable[[int, int], bytes | memoryview]
"""Gives so many bytes from an offset, or fewer at the end. Several threads may call it at once."""


class Hashes(NamedTuple):
    """What one pass over an input finds. An input of a single piece has no `pieces`."""

    size: int
    sha256: str
    """Empty if the pieces' hashes stand for it, or if the input cannot change and so was not hashed."""
    pieces: list[str]


def memory_reader(data: bytes) -> ReadAt:
    return lambda size, offset: memoryview(data)[offset : offset + size]


def file_reader(descriptor: int) -> ReadAt:
    def read(size: int, offset: int) -> bytes:
        data = b""
        # A network's file system may give less than was asked for before the end.
        while len(data) < size and (more := os.pread(descriptor, size - len(data), offset + len(data))):
            data += more
        return data

    return read


def hash_whole(read: ReadAt, expected: int) -> Hashes:
    if len(piece := read(each := _piece_bytes(expected), 0)) < each:
        return Hashes(len(piece), _sha256(piece), [])
    whole, size, pieces = hashlib.sha256(), 0, []
    with ThreadPoolExecutor(1) as beside:
        while piece:
            updated = beside.submit(whole.update, piece)
            pieces.append(_sha256(piece))
            size += len(piece)
            piece = read(each, size)
            updated.result()
    return Hashes(size, whole.hexdigest(), pieces)


def hash_pieces(read: ReadAt, size: int) -> Hashes:
    """As `hash_whole`, but a large input has only its pieces hashed, on all the cores."""
    if size <= (each := _piece_bytes(size)):
        return hash_whole(read, size)
    pieces = share_out(lambda part: _sha256(read(part.stop - part.start, part.start)), size, each)
    return Hashes(size, "", pieces)


def read_unchanged(descriptor: int, offset: int, hashes: Hashes) -> bytes | None:
    """The input that lies at this offset of a file, or None if that is not what was hashed."""
    # A BytesIO lends out its memory to be filled, and then gives it as bytes with no copy.
    data = BytesIO(bytes(hashes.size))
    expected = hashes.pieces or [hashes.sha256]

    def read(part: slice) -> str | None:
        with data.getbuffer() as whole, whole[part] as piece:
            filled = 0
            while filled < len(piece):
                if not (count := os.preadv(descriptor, [piece[filled:]], offset + part.start + filled)):
                    return None
                filled += count
            return _sha256(piece)

    found = share_out(read, hashes.size, _power_of_two(hashes.size, len(expected)))
    return data.getvalue() if found == expected else None


def _piece_bytes(size: int) -> int:
    return min(max(SMALLEST_PIECE, _power_of_two(size, _FEWEST_PIECES)), _LARGEST_PIECE)


def _power_of_two(size: int, pieces: int) -> int:
    """The least in which so many pieces hold the size. So a stored job's count of pieces gives their size."""
    return 1 << max((size - 1) // pieces, 0).bit_length()


def _sha256(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()
