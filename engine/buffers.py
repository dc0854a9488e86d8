"""Room for a large input that arrives in parts."""

import ctypes
import mmap
from io import BytesIO

from engine.files import libc

_HUGE_FROM_BYTES = 2**23


def large_buffer(size: int) -> BytesIO:
    """`size` zeros to write over, which take no memory until then, and come out as bytes with no copy.

    With small pages, the faults take longer than all else that is done to receive an input.
    """
    buffer = BytesIO(bytes(size))
    if size >= _HUGE_FROM_BYTES:
        with buffer.getbuffer() as view:
            prefer_huge_pages(ctypes.addressof(ctypes.c_char.from_buffer(view)), size)
    return buffer


def prefer_huge_pages(address: int, size: int) -> None:
    """For private memory that is still untouched. Where Linux refuses, the pages stay small."""
    start = address - address % mmap.PAGESIZE
    libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(address + size - start), mmap.MADV_HUGEPAGE)
