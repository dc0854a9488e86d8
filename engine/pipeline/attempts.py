"""Trying work again after a failure that may not come back."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Concatenate

from engine import clock
from engine.concurrency.rank import Waiter
from engine.errors import CuzkError, WorkerLostError
from engine.processes.parent import ChildProcess, P, R, W
from engine.processes.pool import Pool, call_or_kill
from engine.telemetry.trace import Trace


@dataclass
class Attempts:
    """Counts the failures of one piece of a job's work, up to `pipeline.attempts`."""

    trace: Trace
    limit: int
    failures: int = 0

    def count(self, error: CuzkError, names_partition: bool = True) -> None:
        """Raises the error if this was the last attempt, and otherwise says that another will be made."""
        index = self.trace.partition if names_partition else None
        text = str(error) if index is None else f"partition {index}: {error}"
        self.failures += 1
        if self.failures >= self.limit:
            raise type(error)(f"{text} ({self.limit} attempts)" if self.limit > 1 else text) from None
        self.trace.events.notice("warning", f"{self.trace.job_id}: {text}. Trying again")


@dataclass
class PoolCaller:
    """Makes a job's or a partition's calls to pooled workers: in turn, timed, and again after a crash."""

    waiter: Waiter
    trace: Trace
    attempts: int

    async def call(
        self,
        pool: Pool[W],
        stage: str,
        method: Callable[Concatenate[W, P], R],
        /,
        *arguments: P.args,
        **keywords: P.kwargs,
    ) -> R:
        async def work(worker: ChildProcess[W]) -> R:
            with self.trace.stage(stage, worker.name):
                return await call_or_kill(worker, method, *arguments, **keywords)

        return await self.with_worker(pool, work)

    async def with_worker(self, pool: Pool[W], work: Callable[[ChildProcess[W]], Awaitable[R]]) -> R:
        """As `call`, for work that times its own stages."""
        attempts = Attempts(self.trace, self.attempts)
        while True:
            async with pool.worker(self.waiter) as worker:
                self.trace.end_wait()
                start = clock.now()
                try:
                    return await work(worker)
                except WorkerLostError as error:
                    self.trace.note_lost_work(start, error)
                    attempts.count(error)
