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
            address = ctypes.addressof(ctypes.c_char.from_buffer(view))
        start = address - address % mmap.PAGESIZE
        # Where Linux refuses, the pages stay small.
        libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(address + size - start), mmap.MADV_HUGEPAGE)
    return buffer
