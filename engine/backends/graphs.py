"""Work that is recorded once as a CUDA graph, and then launched whole."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import cupy
from cuda.bindings import driver

from engine.backends.device import Array
from engine.errors import DeviceError

T = TypeVar("T")

_thread = threading.local()


def recording() -> "Graph[Any] | None":
    """The graph that this thread is recording."""
    return getattr(_thread, "graph", None)


class Graph(Generic[T]):
    """The kernels that some work launched, with the memory that they use."""

    def __init__(
        self,
        work: Callable[..., T],
        inputs: tuple[Array, ...],
        allocate: Callable[[int], Any],
        stream_named: Callable[[str], Any],
    ) -> None:
        """Runs `work` on arrays like `inputs`, and nothing on the card. No other may use those streams."""
        # In a shared pool, an array that the work has freed would be given out while the graph still uses it.
        self._pool = cupy.cuda.MemoryPool(allocate)
        self._allocate, self._stream_named = allocate, stream_named
        self._outside, self._trunk = cupy.cuda.get_current_stream(), stream_named("")
        self._branches: set[Any] = set()
        self._kept: list[Any] = []
        """The constants and events that its nodes refer to, and that must last as long as it does."""
        with self._trunk, cupy.cuda.using_allocator(self._pool.malloc):
            self._inputs = [cupy.empty_like(array) for array in inputs]
            self._trunk.begin_capture()
            try:
                _thread.graph = self
                self.result = work(*self._inputs)
            finally:
                _thread.graph = None
                for branch in self._branches:
                    self._trunk.wait_event(branch.record())
                self._graph = self._trunk.end_capture()

    def launch(self, inputs: tuple[Array, ...]) -> None:
        for own, given in zip(self._inputs, inputs, strict=True):
            if given.nbytes:
                own.data.copy_from_device_async(given.data, given.nbytes)
        self._graph.launch()

    def branch(self, name: str) -> Any:
        """A stream whose work follows what has been recorded so far, and runs beside the rest."""
        self._branches.add(stream := self._stream_named(name))
        stream.wait_event(self._trunk.record())
        return stream

    def mark(self) -> Any:
        """An ordinary event would only order the graph's nodes. An external one is timed at each launch."""
        event, stream = cupy.cuda.Event(), cupy.cuda.get_current_stream()
        self._kept.append(event)
        (status,) = driver.cuEventRecordWithFlags(
            event.ptr, stream.ptr, driver.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
        )
        if status != driver.CUresult.CUDA_SUCCESS:
            raise DeviceError(f"the GPU failed: {status.name}")
        return event

    @contextmanager
    def constant(self, like: Any) -> Iterator[Array]:
        """An array that is filled now, ahead of the first launch, and keeps its values for every launch."""
        with self._outside:
            with self._stream_named("constants"), cupy.cuda.using_allocator(self._allocate):
                self._kept.append(array := cupy.empty(like.shape, like.dtype))
            yield array
