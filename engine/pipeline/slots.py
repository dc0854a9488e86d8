"""Shared memory for witnesses.

A slot is an anonymous file, which workers open through the engine's /proc entry. It is not bound by the
size of /dev/shm, and vanishes with the last process that holds it, however that ends.
"""

import itertools
import mmap
import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.curves import SCALAR_BYTES, SCALAR_WORDS
from engine.r1cs.circuit import Circuit
from engine.r1cs.witness import Witness

_numbers = itertools.count()


@dataclass(frozen=True)
class Slot:
    number: int
    size: int
    owner: int
    descriptor: int

    @classmethod
    def create(cls, size: int) -> "Slot":
        descriptor = os.memfd_create("cuzk-slot")
        os.ftruncate(descriptor, size)
        return cls(next(_numbers), size, os.getpid(), descriptor)

    def close(self) -> None:
        os.close(self.descriptor)

    def map(self) -> NDArray[np.uint8]:
        with open(f"/proc/{self.owner}/fd/{self.descriptor}", "r+b") as file:  # noqa: PTH123
            # All of it will be touched, and one call maps the pages sooner than a fault for each.
            return np.frombuffer(
                mmap.mmap(file.fileno(), self.size, mmap.MAP_SHARED | mmap.MAP_POPULATE), np.uint8
            )


def witness_in(memory: NDArray[np.uint8], circuit: Circuit) -> Witness:
    split = len(circuit.wide_places) * SCALAR_BYTES
    bits = memory[split:][: 4 * len(circuit.wide)].view(np.uint32)
    return Witness(bits, memory[:split].view(np.uint64).reshape(-1, SCALAR_WORDS))
