"""Shared memory for witnesses.

A slot is an anonymous file, which workers open through the engine's /proc entry. It is not bound by the
size of /dev/shm, and vanishes with the last process that holds it, however that ends.
"""

import ctypes
import itertools
import mmap
import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.cores import share_out
from engine.curves import SCALAR_BYTES, SCALAR_WORDS
from engine.files import anonymous_file, libc
from engine.r1cs.circuit import Circuit
from engine.r1cs.witness import Witness

_HUGE_PAGE_BYTES = 2**21
_BYTES_FOR_A_THREAD = 2**27
# Python's mmap module lacks these constants of Linux.
_MAP_FIXED, _MADV_POPULATE_READ, _MADV_COLLAPSE = 0x10, 22, 25

_numbers = itertools.count()
libc.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
libc.mmap.argtypes = *libc.madvise.argtypes, ctypes.c_int, ctypes.c_int, ctypes.c_long
libc.mmap.restype = ctypes.c_void_p


@dataclass(frozen=True)
class Slot:
    """Room for one witness, which any worker can map. Only the owner's process holds the descriptor."""

    number: int
    size: int
    owner: int
    descriptor: int

    @classmethod
    def create(cls, size: int) -> "Slot":
        descriptor = anonymous_file("cuzk-slot")
        try:
            os.ftruncate(descriptor, size)
        except OSError:
            os.close(descriptor)
            raise
        return cls(next(_numbers), size, os.getpid(), descriptor)

    def close(self) -> None:
        os.close(self.descriptor)

    def map(self) -> NDArray[np.uint8]:
        """Maps every page, which is quicker than a fault for each. A new slot is given huge pages first."""
        with open(f"/proc/{self.owner}/fd/{self.descriptor}", "r+b", buffering=0) as file:  # noqa: PTH123
            is_new = not os.fstat(file.fileno()).st_blocks
            memory = _map_aligned(file.fileno(), self.size)

        def populate(part: slice) -> None:
            if is_new:
                _ask_for_huge_pages(memory[part])
            if libc.madvise(memory[part].ctypes.data, len(memory[part]), _MADV_POPULATE_READ):
                # Linux before 5.14 refuses that call.
                memory[part][:: mmap.PAGESIZE].max()

        share_out(populate, self.size, _BYTES_FOR_A_THREAD)
        return memory


def _map_aligned(descriptor: int, size: int) -> NDArray[np.uint8]:
    """Maps a file at a multiple of the huge page, over an anonymous mapping whose release unmaps it too."""
    room = np.frombuffer(mmap.mmap(-1, size + _HUGE_PAGE_BYTES, mmap.MAP_PRIVATE), np.uint8)
    memory = room[-room.ctypes.data % _HUGE_PAGE_BYTES :][:size]
    address, access = memory.ctypes.data, mmap.PROT_READ | mmap.PROT_WRITE
    if libc.mmap(address, size, access, mmap.MAP_SHARED | _MAP_FIXED, descriptor, 0) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return memory


def _ask_for_huge_pages(memory: NDArray[np.uint8]) -> None:
    """Huge pages are several times quicker to make, and cost next to nothing to map again.

    Most hosts give shared memory none unasked. Linux before 6.1 refuses, as does a host with none to spare.
    """
    if whole := len(memory) - len(memory) % _HUGE_PAGE_BYTES:
        # Linux collapses only a range that has a page already.
        memory[:whole:_HUGE_PAGE_BYTES].max()
        libc.madvise(memory.ctypes.data, whole, _MADV_COLLAPSE)


def witness_in(memory: NDArray[np.uint8], circuit: Circuit) -> Witness:
    """A view of a mapped slot: the full-width values first, and then the packed bits."""
    split = len(circuit.wide_places) * SCALAR_BYTES
    bits = memory[split:][: 4 * len(circuit.wide)].view(np.uint32)
    return Witness(bits, memory[:split].view(np.uint64).reshape(-1, SCALAR_WORDS))
