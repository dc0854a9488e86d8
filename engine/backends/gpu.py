"""One CUDA card, through CuPy."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import cupy
import joblib
import numpy as np

from engine.backends.nvrtc import compile_kernel
from engine.errors import DeviceError
from engine.progress import Progress


class Gpu:
    """The current device. Work goes to the current stream, in order."""

    arrays = cupy

    def __init__(self, kernels: Sequence[str], progress: Progress) -> None:
        device = cupy.cuda.Device()
        properties = cupy.cuda.runtime.getDeviceProperties(device.id)
        self.name: str = properties["name"].decode()
        self.multiprocessors: int = properties["multiProcessorCount"]
        self._functions: dict[str, Any] = {}
        architecture = device.compute_capability
        with ThreadPoolExecutor(joblib.cpu_count()) as pool:
            for name, compiled in zip(
                kernels, pool.map(lambda k: compile_kernel(k, architecture), kernels), strict=True
            ):
                module = cupy.cuda.Module()
                module.load(compiled.cubin)
                self._functions[name] = module.get_function(compiled.symbol)
                progress("Compiling kernels", len(self._functions), len(kernels))

    def launch(self, kernel: str, blocks: tuple[int, int], threads: int, arguments: Sequence[Any]) -> None:
        self._functions[kernel](
            blocks, (threads,), tuple(np.uint64(0) if a is None else a for a in arguments)
        )

    def to_host(self, array: Any) -> Any:
        return array.get()

    @staticmethod
    @contextmanager
    def named_errors() -> Iterator[None]:
        try:
            yield
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise DeviceError(f"the GPU has too little free memory: {error}") from None
        except (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
            raise DeviceError(f"the GPU failed: {error}") from None
