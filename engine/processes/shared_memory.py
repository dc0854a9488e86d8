"""Shared memory for witnesses.

A slot is an anonymous file, which workers open through the engine's /proc entry. It is not bound by the
size of /dev/shm, and vanishes with the last process that holds it, however that ends.
"""

import itertools
import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.curves import SCALAR_BYTES, SCALAR_WORDS
from engine.files import anonymous_file
from engine.huge_pages import file_size_for, map_whole
from engine.r1cs.circuit import Circuit
from engine.r1cs.witness import Witness

_numbers = itertools.count()


@dataclass(frozen=True, eq=False)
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
            os.ftruncate(descriptor, file_size_for(size))
        except OSError:
            os.close(descriptor)
            raise
        return cls(next(_numbers), size, os.getpid(), descriptor)

    def close(self) -> None:
        os.close(self.descriptor)

    def map(self) -> NDArray[np.uint8]:
        with open(f"/proc/{self.owner}/fd/{self.descriptor}", "r+b", buffering=0) as file:  # noqa: PTH123
            return map_whole(file.fileno())[: self.size]


def witness_in(memory: NDArray[np.uint8], circuit: Circuit) -> Witness:
    """A view of a mapped slot: the full-width values first, and then the packed bits."""
    split = len(circuit.wide_places) * SCALAR_BYTES
    bits = memory[split:][: 4 * len(circuit.wide)].view(np.uint32)
    return Witness(bits, memory[:split].view(np.uint64).reshape(-1, SCALAR_WORDS))
