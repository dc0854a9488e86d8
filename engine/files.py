"""Reading and writing files safely."""

import codecs
import ctypes
import fcntl
import itertools
import os
import resource
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from engine.errors import InputError

_CHUNK_BYTES = 2**16
_HEAD_BYTES = 4096
_CLOSE_ON_EXEC = 1

libc = ctypes.CDLL(None, use_errno=True)


def is_same_file(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file or folder, through any links. It need not exist yet."""
    places = os.path.realpath(first), os.path.realpath(second)
    with suppress(OSError):
        return os.path.samefile(*places)  # noqa: PTH121
    return places[0] == places[1]


def read_at_most(path: Path, limit: int) -> bytes:
    """Reads a whole file or pipe, and raises an InputError if it has more than `limit` bytes."""
    with path.open("rb") as file:
        if (size := os.fstat(file.fileno()).st_size) <= limit:
            # read(limit) would allocate the whole limit, so this asks for the file's size. A pipe has no
            # size, and is read in chunks.
            parts = [file.read(size)]
            while size <= limit and (chunk := file.read(_CHUNK_BYTES)):
                parts.append(chunk)
                size += len(chunk)
            if size <= limit:
                return b"".join(parts)
    raise InputError(f"larger than the limit of {limit:,} bytes")


def read_head(path: Path) -> bytes:
    """A file's first bytes, after any byte-order mark. It is empty unless the path leads to a regular file.

    A pipe is left unread, since it can be read only once.
    """
    if not (place := Path(os.path.realpath(path))).is_file():
        return b""
    with place.open("rb") as file:
        return file.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)


def read_lines(path: Path, limit: int) -> Iterator[tuple[int, bytes]]:
    """Yields each line with its number, from 1. A line of more than `limit` bytes is an InputError."""
    with path.open("rb") as file:
        for number in itertools.count(1):
            if _has_no_break(file, limit) or len(line := file.readline(limit + 1)) > limit:
                raise InputError(f"line {number} is longer than the limit of {limit:,} bytes")
            if not line:
                return
            yield number, line


def _has_no_break(file: BinaryIO, limit: int) -> bool:
    """Whether the next line is too long. It scans ahead in chunks, so that such a line is never in memory."""
    if not file.seekable() or os.fstat(file.fileno()).st_size - file.tell() <= limit:
        return False
    starts = range(file.tell(), file.tell() + limit, _CHUNK_BYTES)
    return not any(b"\n" in os.pread(file.fileno(), _CHUNK_BYTES, start) for start in starts)


def partial_name() -> str:
    return f".cuzk-{secrets.token_hex(8)}.partial"


@contextmanager
def write_atomically(path: Path, partial: Path | None = None, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Writes a file that appears at `path` whole and on disk, or not at all. Until then it is `partial`."""
    partial = partial or path.with_name(partial_name())
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def sync_path(path: Path | str) -> None:
    """Makes a file's contents outlast a power cut. Its name does so only once its folder is synced too."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Keeps every other cuzk out. A lock on the folder itself ends with the process, and leaves no file."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError("is in use by another cuzk") from None
        yield
    finally:
        os.close(descriptor)


def forbid_core_dumps() -> None:
    """A core dump would put the inputs that are in this process's memory on disk."""
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    # Linux ignores a limit of 0 where dumps are piped to a program, but takes 1 to mean none.
    resource.setrlimit(resource.RLIMIT_CORE, (1 if hard else 0, hard))


def anonymous_file(name: str) -> int:
    """Gives the descriptor of a file that is only in memory, and ends with the last process that has it."""
    # A Python that was built against an old glibc, as conda-forge's is, has no os.memfd_create.
    if (descriptor := int(libc.memfd_create(name.encode(), _CLOSE_ON_EXEC))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
