"""Which calls wait for each job.

A job that only `Prove` calls asked for is *tied* to them, and is cancelled when the last one ends.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from engine.concurrency.tasks import first_of
from engine.concurrency.waiting import Changes
from engine.errors import CuzkError, UnavailableError, about
from engine.files import sync_path
from engine.jobs.messages import JobReport
from engine.jobs.payload import Payload
from engine.jobs.requests import Request
from engine.pipeline.engine import Engine
from engine.service.grpc.orphans import DROPPED, Orphans, marks_folder
from engine.telemetry.events import EngineEvent


class Callers:
    """Counts the calls that wait for each job, and cancels a tied job once none is left."""

    def __init__(self, engine: Engine, orphans: Orphans) -> None:
        self._engine, self._orphans, self._folder = engine, orphans, marks_folder(engine)
        self._waiting: Counter[str] = Counter()
        self._tied: set[str] = set()
        self._submitting, self._changes = 0, Changes()
        self.is_closing = False
        # One thread makes and removes the marks, so that those of one job stay in order.
        self._disk = ThreadPoolExecutor(1, "marks")
        with about(self._folder):
            self._folder.mkdir(exist_ok=True)
        engine.listen(self._untie_ended)

    def begin_closing(self) -> None:
        """Ends the calls whose jobs are not urgent. From now on, a tied job is left to the next start."""
        self.is_closing = True
        self._changes.announce()

    async def close(self) -> None:
        await self._changes.until(lambda: not self._submitting)
        for id in self._tied:
            self._engine.notice("info", f"The call for {id} is cut off by the stop, and must be sent again")
        self._tied.clear()
        await asyncio.to_thread(self._disk.shutdown)

    async def result(self, id: str) -> JobReport:
        """Waits for the job to end, unless the service stops first."""
        return await first_of(self._engine.result(id), self._result_when_closing(id))

    async def _result_when_closing(self, id: str) -> JobReport:
        await self._changes.until(lambda: self.is_closing)
        report = await self._engine.find(id)
        if not (report.state.is_final or (report.priority and report.priority.is_urgent)):
            raise UnavailableError("the service is stopping")
        return await self._engine.result(id)

    @contextmanager
    def waiting_for(self, id: str) -> Iterator[None]:
        self._waiting[id] += 1
        try:
            yield
        finally:
            self._waiting -= Counter([id])
            self._review(id)

    async def submit(self, request: Request, payload: Payload, is_tied: bool) -> JobReport:
        """Submits the job even if its call is dropped meanwhile, so that it is always tied or untied.

        A pause or a drain refuses no job, since Curio would use up its few tries at once.
        """
        self._submitting += 1
        return await self._engine.tasks.shield("gRPC submission", self._submit(request, payload, is_tied))

    async def _submit(self, request: Request, payload: Payload, is_tied: bool) -> JobReport:
        try:
            with self.waiting_for(id := request.id or ""):
                if self._orphans.claim(id):
                    self._tied.add(id)
                report, is_new = await self._engine.take(request, None, hashed=payload, may_defer=True)
                if is_tied and is_new:
                    self._tied.add(report.id)
                    self._disk.submit((self._folder / report.id).touch)
                elif not is_tied and report.id in self._tied:
                    self._tied.remove(report.id)
                    await asyncio.wrap_future(self._disk.submit(self._unmark_durably, report.id))
                return report
        finally:
            self._submitting -= 1
            self._changes.announce()

    def _review(self, id: str) -> None:
        if self._is_unwanted(id):
            self._engine.tasks.spawn(f"cancel {id}", self._cancel_if_unwanted(id))

    async def _cancel_if_unwanted(self, id: str) -> None:
        # The check is repeated, since a caller may have come before the task began.
        if self._is_unwanted(id):
            # If the engine has stopped, the job's mark is still there for the next start.
            with suppress(CuzkError):
                await self._engine.cancel(id, DROPPED)

    def _is_unwanted(self, id: str) -> bool:
        return id in self._tied and id not in self._waiting and not self.is_closing

    def _untie_ended(self, event: EngineEvent) -> None:
        if isinstance(event, JobReport) and event.state.is_final and event.id in self._tied:
            self._tied.remove(event.id)
            self._disk.submit((self._folder / event.id).unlink)

    def _unmark_durably(self, id: str) -> None:
        """A mark that came back after a power cut would cancel a job that was promised."""
        with about(self._folder):
            (self._folder / id).unlink(missing_ok=True)
            sync_path(self._folder)
