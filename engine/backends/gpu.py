"""One CUDA card, through CuPy. engine/backends/device.py says what each method does."""

import gc
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import cupy
import numpy as np
from cupy.cuda import runtime
from numpy.typing import NDArray

from engine import clock
from engine.backends.device import SMALL_ARRAY, Array, CardMemory, as_bytes
from engine.backends.graphs import Graphs, recording
from engine.backends.nvrtc import compile_kernel
from engine.backends.stalls import WatchedStream, check_streams
from engine.cores import usable_cores
from engine.errors import DeviceError, DeviceMemoryError
from engine.progress import Progress

T = TypeVar("T")

# One thread copies pageable memory at a tenth of the bus's rate, so several take turns with the bus.
_STAGING_THREADS = 8
_STAGING_BYTES = 2**24
_OUT_OF_MEMORY = 2
# An event costs a few microseconds, which only a kernel with this many threads makes negligible.
_LARGE_KERNEL = 2**18


class Gpu:
    """One NVIDIA card through CuPy: its memory, its streams and its compiled kernels."""

    arrays = cupy
    copied_bytes = 0
    _counting = threading.Lock()

    def __init__(self, ordinal: int, kernels: Sequence[str], progress: Progress) -> None:
        self._device = cupy.cuda.Device(ordinal)
        self._device.use()
        properties = runtime.getDeviceProperties(ordinal)
        self.name = f"cuda ({properties['name'].decode()})"
        self.uuid: str | None = _uuid(ordinal, self.name)
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.bandwidth = _bytes_a_cycle(ordinal) / self.multiprocessors
        self._pool, self._lasting = cupy.get_default_memory_pool(), cupy.cuda.MemoryPool()
        self._limit: int = properties["totalGlobalMem"]
        self._small = cupy.cuda.MemoryPool()
        self._reserved: dict[int, int] = {}
        cupy.cuda.set_allocator(self._allocate_passing)
        self._streams: dict[str, Any] = {}
        self._watched: dict[int, WatchedStream] = {}
        self._graphs = Graphs(self._allocate_passing)
        self._pinned: dict[int, int] = {}
        self._staging = threading.local()
        self._stagers = ThreadPoolExecutor(min(_STAGING_THREADS, usable_cores()), "staging")
        self._functions: dict[str, Any] = {}
        self.load_kernels(kernels, progress)

    def load_kernels(self, kernels: Sequence[str], progress: Progress) -> None:
        self._device.use()
        architecture = self._device.compute_capability
        kernels = [name for name in kernels if name not in self._functions]
        with ThreadPoolExecutor(usable_cores()) as pool:
            for done, compiled in enumerate(pool.map(lambda k: compile_kernel(k, architecture), kernels)):
                module = cupy.cuda.Module()
                module.load(compiled.cubin)
                self._functions[kernels[done]] = module.get_function(compiled.symbol)
                progress("Compiling kernels", done + 1, len(kernels))

    def launch(self, kernel: str, blocks: tuple[int, int], threads: int, arguments: Sequence[Any]) -> None:
        self._functions[kernel](
            blocks, (threads,), tuple(np.uint64(0) if a is None else a for a in arguments)
        )
        self._note_launch(blocks[0] * blocks[1] * threads >= _LARGE_KERNEL)

    @contextmanager
    def replayed(self, owner: object, work: Callable[..., T], *inputs: Array) -> Iterator[T]:
        (graph := self._graphs.of(owner, work, inputs)).launch(inputs)
        self._note_launch(is_large=False)
        yield graph.result

    @property
    def is_recording(self) -> bool:
        return recording() is not None

    def put(self, host: NDArray[Any]) -> Array:
        graph = recording()
        with graph.constant(host) if graph else nullcontext(cupy.empty(host.shape, host.dtype)) as array:
            self.copy_in(array, host)
        return array

    def get(self, array: Array) -> NDArray[Any]:
        self._count(array.nbytes)
        return np.asarray(array.get())

    def copy_in(self, array: Array, host: NDArray[Any]) -> None:
        if host.nbytes != array.nbytes or not host.flags.c_contiguous:
            raise ValueError("a copy needs contiguous arrays of one size")

        def upload(part: slice, buffer: NDArray[np.uint8]) -> None:
            np.copyto(buffer, as_bytes(host)[part])
            (array.data + part.start).copy_from_host_async(buffer.ctypes.data, len(buffer))
            self.wait()

        self._count(host.nbytes)
        if host.nbytes > _STAGING_BYTES and not self._is_pinned(host):
            self._in_stages(host.nbytes, upload)
        elif host.nbytes:
            array.data.copy_from_host_async(host.ctypes.data, host.nbytes)

    def copy_out(self, host: NDArray[Any], array: Array) -> None:
        def download(part: slice, buffer: NDArray[np.uint8]) -> None:
            (array.data + part.start).copy_to_host_async(buffer.ctypes.data, len(buffer))
            self.wait()
            np.copyto(as_bytes(host)[part], buffer)

        self._count(host.nbytes)
        if not self._is_pinned(host):
            self._in_stages(host.nbytes, download)
        elif host.nbytes:
            array.data.copy_to_host_async(host.ctypes.data, host.nbytes)
            self.wait()

    def copy_within(self, out: Array, array: Array) -> None:
        if array.nbytes:
            out.data.copy_from_device_async(array.data, array.nbytes)

    @contextmanager
    def pinned(self, host: NDArray[Any]) -> Iterator[None]:
        address = host.ctypes.data
        with self._device:
            is_pinned = _try_to_pin(host)
        if not is_pinned:
            yield
            return
        self._pinned[address] = host.nbytes
        try:
            yield
        finally:
            del self._pinned[address]
            with self._device:
                runtime.hostUnregister(address)

    @contextmanager
    def stream(self, name: str, urgency: int = 0) -> Iterator[None]:
        # Streams are reused by name, because CuPy's pool keeps freed memory for the stream that used it.
        self._device.use()
        if not (graph := recording()) and name not in self._streams:
            self._streams[name] = stream = cupy.cuda.Stream(non_blocking=True, priority=-urgency)
            self._watched[stream.ptr] = WatchedStream(stream, urgency)
        with graph.branch(name) if graph else self._streams[name]:
            yield

    def wait(self) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def stalled_checks(self) -> int:
        self._device.use()
        return check_streams(list(self._watched.values()))

    def mark(self) -> object:
        return graph.mark() if (graph := recording()) else cupy.cuda.get_current_stream().record()

    def times(self, marks: Sequence[Any]) -> list[float]:
        for mark in marks:
            mark.synchronize()
        anchor = cupy.cuda.get_current_stream().record()
        anchor.synchronize()
        now = clock.now()
        return [now - cupy.cuda.get_elapsed_time(mark, anchor) / 1e3 for mark in marks]

    def memory(self) -> CardMemory:
        self._device.use()
        free, total = runtime.memGetInfo()
        return CardMemory(total, free, sum(pool.total_bytes() for pool in self._pools))

    def lasting(self) -> AbstractContextManager[None]:
        scope: AbstractContextManager[None] = cupy.cuda.using_allocator(self._allocate_lasting)
        return scope

    def reserve(self, size: int) -> None:
        stream = cupy.cuda.get_current_stream().ptr
        if self._reserved.get(stream) != size:
            # Arrays that were cut from a larger block would keep all of it from other streams.
            self._pool.free_all_blocks()
            self._reserved[stream] = size
        self._allocate(self._pool, size)

    def limit_memory(self, size: int) -> None:
        self._limit = size
        self._share_limit()

    def release_memory(self) -> None:
        self._device.use()
        self._graphs.release()
        for pool in self._pools:
            pool.free_all_blocks()
        self._share_limit()

    @property
    def _pools(self) -> tuple[Any, ...]:
        return self._pool, self._lasting, self._small

    def _note_launch(self, is_large: bool) -> None:
        if watched := self._watched.get(cupy.cuda.get_current_stream().ptr):
            watched.note_launch(is_large)

    def _count(self, size: int) -> None:
        with self._counting:
            self.copied_bytes += size

    def _is_pinned(self, host: NDArray[Any]) -> bool:
        return any(0 <= host.ctypes.data - at < size for at, size in list(self._pinned.items()))

    def _allocate_passing(self, size: int) -> Any:
        return self._allocate(self._small if size < SMALL_ARRAY else self._pool, size)

    def _allocate(self, pool: Any, size: int) -> Any:
        try:
            return pool.malloc(size)
        except cupy.cuda.memory.OutOfMemoryError:
            # At its limit a pool gives up, without first returning the blocks that it only keeps.
            gc.collect()
            self.release_memory()
            return pool.malloc(size)

    def _allocate_lasting(self, size: int) -> Any:
        self._share_limit()
        try:
            return self._allocate(self._lasting, size)
        finally:
            self._share_limit()

    def _share_limit(self) -> None:
        """Splits the memory limit between the two large pools: each may have what the other does not hold."""
        self._device.use()
        for pool, other in ((self._pool, self._lasting), (self._lasting, self._pool)):
            pool.set_limit(max(1, self._limit - other.total_bytes()))

    @contextmanager
    def named_errors(self) -> Iterator[None]:
        try:
            yield
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise DeviceMemoryError(f"the GPU has too little free memory: {error}") from None
        except (runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
            kind = DeviceMemoryError if error.status == _OUT_OF_MEMORY else DeviceError
            raise kind(f"the GPU failed: {error}") from None

    def _in_stages(self, size: int, copy: Callable[[slice, NDArray[np.uint8]], None]) -> None:
        """Calls `copy` for each part of a transfer, with a pinned buffer of that part's size."""

        def stage(start: int) -> None:
            with self.stream(threading.current_thread().name):
                if not hasattr(self._staging, "buffer"):
                    # NumPy allocates the buffer, and not CUDA, so that it counts in this process's memory.
                    buffer = np.empty(_STAGING_BYTES, np.uint8)
                    _try_to_pin(buffer)
                    self._staging.buffer = buffer
                copy(slice(start, start + _STAGING_BYTES), self._staging.buffer[: size - start])

        # Earlier work on this stream may still be using the array's memory.
        self.wait()
        stages = [self._stagers.submit(stage, start) for start in range(0, size, _STAGING_BYTES)]
        for error in [each.exception() for each in stages]:
            if error:
                raise error


def _bytes_a_cycle(ordinal: int) -> float:
    """The memory's peak rate, for each cycle of the multiprocessors' clock."""
    bus_bits, memory_clock, clock_rate = (
        int(runtime.deviceGetAttribute(getattr(runtime, f"cudaDevAttr{name}"), ordinal))
        for name in ("GlobalMemoryBusWidth", "MemoryClockRate", "ClockRate")
    )
    # The bus moves data on both edges of its clock.
    return 2 * bus_bits / 8 * memory_clock / clock_rate


def _try_to_pin(host: NDArray[Any]) -> bool:
    """Some hosts, such as WSL2, limit pinned memory. Copies work without it, though more slowly."""
    try:
        runtime.hostRegister(host.ctypes.data, host.nbytes, 0)
    except runtime.CUDARuntimeError:
        return False
    return True


def _uuid(ordinal: int, name: str) -> str:
    """The UUID as NVML spells it. CuPy's own copy ends at the first zero byte."""
    from cuda.bindings import driver

    # Only the second version of this call gives a MIG instance's own UUID. CUDA 13 drops the suffix.
    get_uuid = getattr(driver, "cuDeviceGetUuid_v2", driver.cuDeviceGetUuid)
    number = uuid.UUID(bytes=bytes(get_uuid(driver.cuDeviceGet(ordinal)[1])[1].bytes))
    return f"MIG-{number}" if " MIG " in name else f"GPU-{number}"
