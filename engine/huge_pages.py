"""Large files in memory: in huge pages where Linux grants them, and filled on all the cores."""

import ctypes
import itertools
import mmap
import os
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.cores import share_out
from engine.files import anonymous_file, libc

HUGE_PAGE_BYTES = 2**21
_COPIED_BY_A_THREAD = 2**20
# Mapping a page again takes a small share of the time that it takes to make it.
_MAPPED_BY_A_THREAD = 2**27
# Python's mmap module lacks these constants of Linux.
_MAP_FIXED, _MADV_POPULATE_READ, _MADV_COLLAPSE = 0x10, 22, 25

libc.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
libc.mmap.argtypes = *libc.madvise.argtypes, ctypes.c_int, ctypes.c_int, ctypes.c_long
libc.mmap.restype = ctypes.c_void_p


def file_size_for(size: int) -> int:
    """A whole number of huge pages, unless most of one would be wasted."""
    return size + -size % HUGE_PAGE_BYTES if size > HUGE_PAGE_BYTES // 2 else size


def map_whole(descriptor: int) -> NDArray[np.uint8]:
    """Maps every page, which is quicker than a fault for each. A new file is given huge pages first."""
    status = os.fstat(descriptor)
    memory = _map_aligned(descriptor, status.st_size)

    def populate(part: slice) -> None:
        if not status.st_blocks:
            _ask_for_huge_pages(memory[part])
        if libc.madvise(memory[part].ctypes.data, len(memory[part]), _MADV_POPULATE_READ):
            # Linux before 5.14 refuses that call.
            memory[part][:: mmap.PAGESIZE].max()

    share_out(populate, len(memory), _MAPPED_BY_A_THREAD if status.st_blocks else HUGE_PAGE_BYTES)
    return memory


class MappedFile(np.ndarray[Any, np.dtype[np.uint8]]):
    """The bytes of an anonymous file, which other processes can map for as long as this array lasts."""

    descriptor: int


def mapped_file(name: str, size: int) -> MappedFile:
    """Filling mapped huge pages is several times as quick as writing to a file."""
    with os.fdopen(anonymous_file(name), "wb") as file:
        file.truncate(file_size_for(size))
        mapped = map_whole(file.fileno())[:size].view(MappedFile)
        mapped.descriptor = os.dup(file.fileno())
    weakref.finalize(mapped, os.close, mapped.descriptor)
    return mapped


def joined_file(name: str, parts: Sequence[Any]) -> MappedFile:
    """A file of these buffers' bytes, one after another."""
    file = mapped_file(name, sum(map(len, parts)))
    for part, end in zip(parts, itertools.accumulate(map(len, parts)), strict=True):
        copy_on_all_cores(file[end - len(part) : end], np.frombuffer(part, np.uint8))
    return file


def copy_on_all_cores(out: NDArray[Any], values: NDArray[Any]) -> None:
    """One core copies at a fraction of the memory's rate."""
    rows = max(1, _COPIED_BY_A_THREAD * len(values) // max(values.nbytes, 1))
    share_out(lambda part: np.copyto(out[part], values[part]), len(values), rows)


def _map_aligned(descriptor: int, size: int) -> NDArray[np.uint8]:
    """Maps a file at a multiple of the huge page, over an anonymous mapping whose release unmaps it too."""
    room = np.frombuffer(mmap.mmap(-1, size + HUGE_PAGE_BYTES, mmap.MAP_PRIVATE), np.uint8)
    memory = room[-room.ctypes.data % HUGE_PAGE_BYTES :][:size]
    address, access = memory.ctypes.data, mmap.PROT_READ | mmap.PROT_WRITE
    if libc.mmap(address, size, access, mmap.MAP_SHARED | _MAP_FIXED, descriptor, 0) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return memory


def _ask_for_huge_pages(memory: NDArray[np.uint8]) -> None:
    """Huge pages are several times quicker to make, and cost next to nothing to map again.

    Most hosts give shared memory none unasked. Linux before 6.1 refuses, as does a host with none to spare.
    """
    if whole := len(memory) - len(memory) % HUGE_PAGE_BYTES:
        # Linux collapses only a range that has a page already.
        memory[:whole:HUGE_PAGE_BYTES].max()
        libc.madvise(memory.ctypes.data, whole, _MADV_COLLAPSE)
