"""Work that is recorded once as a CUDA graph, and then launched whole."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary, finalize

import cupy
from cuda.bindings import driver

from engine.backends.device import Array
from engine.errors import DeviceError

T = TypeVar("T")

_thread = threading.local()


def recording() -> "Graph[Any] | None":
    """The graph that this thread is recording."""
    return getattr(_thread, "graph", None)


class Graphs:
    """A card's recordings, each for one owner and one launching stream."""

    def __init__(self, allocate: Callable[[int], Any]) -> None:
        self._allocate = allocate
        self._graphs: WeakKeyDictionary[object, dict[int, Graph[Any]]] = WeakKeyDictionary()
        self._streams: dict[tuple[int, str], Any] = {}
        """Nothing else may use these, or even ask about them, since that would spoil a recording."""
        self._unused_pools: set[Any] = set()
        """Those of graphs that are gone. CuPy would never free the blocks of a pool that is just dropped."""

    def of(self, owner: object, work: Callable[..., T], inputs: tuple[Array, ...]) -> "Graph[T]":
        """The graph for this thread's stream, which is recorded if there is none."""
        graphs, lane = self._graphs.setdefault(owner, {}), cupy.cuda.get_current_stream().ptr

        def stream_named(name: str) -> Any:
            if (lane, name) not in self._streams:
                self._streams[lane, name] = cupy.cuda.Stream(non_blocking=True)
            return self._streams[lane, name]

        if lane not in graphs:
            graph = Graph[T](self._allocate, stream_named)
            finalize(graph, self._unused_pools.add, graph.pool)
            graph.record(work, inputs)
            graphs[lane] = graph
        return graphs[lane]

    def release(self) -> None:
        """Forgets them all, and gives back the memory of those that are not in use."""
        self._graphs.clear()
        for pool in list(self._unused_pools):
            pool.free_all_blocks()
            if not pool.total_bytes():
                self._unused_pools.discard(pool)


class Graph(Generic[T]):
    """The kernels that some work launched, with the memory that they use."""

    def __init__(self, allocate: Callable[[int], Any], stream_named: Callable[[str], Any]) -> None:
        self.pool = cupy.cuda.MemoryPool(allocate)
        """A shared pool would give out an array that the work has freed, though the graph still uses it."""
        self._allocate, self._stream_named = allocate, stream_named
        self._outside, self._trunk = cupy.cuda.get_current_stream(), stream_named("")
        self._branches: set[Any] = set()
        self._kept: list[Any] = []
        """The constants and events that its nodes refer to, and that must last as long as it does."""

    def record(self, work: Callable[..., T], inputs: tuple[Array, ...]) -> None:
        """Runs `work` on arrays like `inputs`, and nothing on the card."""
        with self._trunk, cupy.cuda.using_allocator(self.pool.malloc):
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
