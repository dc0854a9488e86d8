"""What the CUDA back end needs of a card."""

from collections.abc import Sequence
from typing import Any, Protocol

from numpy import uint64 as u64

from engine.backends.device import Device
from engine.backends.sizes import ceil_div
from engine.progress import Progress

# This must equal the constant of the same name in kernels/cuda.
POINT_THREADS = 128


class CudaDevice(Device, Protocol):
    """A device that runs CUDA kernels by name."""

    multiprocessors: int
    bandwidth: float
    """The bytes that its memory moves for each multiprocessor in one clock cycle, by the data sheet."""

    def load_kernels(self, kernels: Sequence[str], progress: Progress) -> None:
        """Compiles and loads those of the kernels that are not loaded yet."""

    def launch(
        self, kernel: str, blocks: tuple[int, int], threads: int, arguments: Sequence[Any]
    ) -> None: ...


def launch_each(
    device: CudaDevice,
    kernel: str,
    count: int,
    *arguments: Any,
    rows: int = 1,
    threads: int = POINT_THREADS,
    each: int = 1,
) -> None:
    """Launches a kernel whose first parameter is a count of items, with a thread for every `each` of them."""
    if count:
        device.launch(kernel, (ceil_div(count, threads * each), rows), threads, (u64(count), *arguments))
