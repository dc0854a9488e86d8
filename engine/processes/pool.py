"""Worker processes that each take one call at a time."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Concatenate, Generic

from engine.concurrency.rank import Waiter
from engine.concurrency.tasks import Notify, TaskOwner
from engine.concurrency.waiting import WaitQueue
from engine.errors import CuzkError
from engine.processes.parent import ChildProcess, P, R, W

# A call that is no longer wanted may finish within this time, which is cheaper than a new process.
_GRACE_SECONDS = 0.3


class Pool(Generic[W]):
    """Lends its workers out in order of rank."""

    def __init__(
        self, name: str, make: Callable[[], W], tasks: TaskOwner, notify: Notify, spare: int = 0
    ) -> None:
        """The `spare` workers beyond its size are kept for critical jobs, so that no other job delays one."""
        self.name, self.size, self._make, self.spare = name, 0, make, spare
        self._tasks, self._notify = tasks, notify
        self.workers: list[ChildProcess[W]] = []
        self.queue = WaitQueue()
        self.busy: dict[ChildProcess[W], Waiter] = {}
        self.on_change: Callable[[], None] = lambda: None
        self.on_up: Callable[[ChildProcess[W]], None] = lambda worker: None
        """Called with each new process before it is lent out."""

    @property
    def error(self) -> CuzkError | None:
        """Why none of its workers can start, if none can."""
        errors = [worker.error for worker in self.workers]
        return errors[0] if errors and all(errors) else None

    def grow(self, size: int) -> None:
        self.size = size
        while len(self.workers) < size + self.spare:
            worker = ChildProcess(f"{self.name} {len(self.workers)}", self._make, self._notify)
            self.workers.append(worker)
            worker.on_change = functools.partial(self._changed, worker)
            worker.start(self._tasks)

    @asynccontextmanager
    async def worker(self, waiter: Waiter) -> AsyncIterator[ChildProcess[W]]:
        def attempt() -> ChildProcess[W] | None:
            article, cause = "an" if self.name[0] in "aeiou" else "a", f": {self.error}" if self.error else ""
            waiter.waiting = f"waiting for {article} {self.name} worker{cause}"
            ordinary = sum(not other.is_critical for other in self.busy.values())
            if not waiter.is_critical and ordinary >= self.size:
                return None
            return next((worker for worker in self.workers if worker.is_up and worker not in self.busy), None)

        worker = await self.queue.wait(waiter, attempt)
        self.busy[worker] = waiter
        try:
            yield worker
        finally:
            del self.busy[worker]
            self.queue.wake()

    def _changed(self, worker: ChildProcess[W]) -> None:
        if worker.is_up:
            self.on_up(worker)
        self.queue.wake()
        self.on_change()


async def call_or_kill(
    worker: ChildProcess[W],
    method: Callable[Concatenate[W, P], R],
    /,
    *arguments: P.args,
    **keywords: P.kwargs,
) -> R:
    """Calls a worker that has no other call. If cancelled, it waits briefly and then kills the worker.

    So whenever this returns, the worker has stopped touching the slot and the files that it was given.
    """
    call = worker.call(method, *arguments, **keywords)
    try:
        return await call
    except asyncio.CancelledError:
        deadline = asyncio.get_running_loop().call_later(_GRACE_SECONDS, worker.kill)
        await worker.settle(call)
        deadline.cancel()
        raise
