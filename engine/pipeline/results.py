"""Finding a job's state, waiting for its result, and saving it."""

import asyncio
import itertools
from contextlib import suppress
from weakref import WeakValueDictionary

from engine.errors import CuzkError, InputError, UnknownJobError, as_cuzk_error
from engine.jobs.database import StoreError
from engine.jobs.ids import id_for_request, is_id, request_prefix
from engine.jobs.messages import JobReport
from engine.jobs.store import Store
from engine.scheduling.queue import JobQueue
from engine.telemetry.events import EventBus

_MOST_CANDIDATES, _MOST_NAMED = 1000, 3


class Results:
    """Gives out every result once it is saved, and wakes whoever waits for it even if it cannot be."""

    def __init__(self, store: Store, queue: JobQueue, events: EventBus, dev: bool) -> None:
        self._store, self._queue, self._events, self._dev = store, queue, events, dev
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._waiters: dict[str, set[asyncio.Future[JobReport]]] = {}
        self._unsaved: dict[str, JobReport] = {}
        self._ended_by: CuzkError | None = None

    def lock_for(self, id: str) -> asyncio.Lock:
        """Each id has its own lock, so that an urgent job does not wait while a large one is written."""
        return self._locks.setdefault(id, asyncio.Lock())

    async def find(self, id: str) -> JobReport | None:
        if job := self._queue.by_id.get(id):
            return job.report(self._dev)
        return self._unsaved.get(id) or await self._store.result(id)

    async def resolve(self, text: str) -> str:
        """The id of the job that a person means: the id itself, Curio's request id, or a unique prefix."""
        if is_id(text) and await self.find(text):
            return text
        candidates = await self._beginning_with(request_prefix(text))
        if matches := [each for each in candidates if each.id == id_for_request(text, each.digest or "")]:
            # Curio uses a request id again when it retries, so its jobs that have ended are earlier tries.
            matches = [each for each in matches if not each.state.is_final] or matches[:1]
        elif is_id(text):
            matches = await self._beginning_with(text)
        if len(matches) > 1:
            named = ", ".join(each.id for each in matches[:_MOST_NAMED])
            more = " and others" if len(matches) > _MOST_NAMED else ""
            raise InputError(f"{text!r} fits more than one job: {named}{more}")
        if not matches:
            raise unknown_job(text)
        return matches[0].id

    async def _beginning_with(self, prefix: str) -> list[JobReport]:
        """The unfinished jobs, and then the results with the latest first."""
        jobs = (job for id, job in self._queue.by_id.items() if id.startswith(prefix))
        found = [job.report(self._dev) for job in itertools.islice(jobs, _MOST_CANDIDATES)]
        found += [report for id, report in self._unsaved.items() if id.startswith(prefix)]
        found += await self._store.results_from(prefix, _MOST_CANDIDATES)
        # A job that ended while the store was being asked is there twice.
        return list({report.id: report for report in found}.values())

    async def wait(self, id: str) -> JobReport:
        """Waits for the job to end."""
        # The job may be submitted again while the store is being asked.
        while id not in self._queue.by_id:
            if report := await self.find(id):
                return report
            if id not in self._queue.by_id:
                raise unknown_job(id)
        if self._ended_by:
            raise self._ended_by
        ended: asyncio.Future[JobReport] = asyncio.get_running_loop().create_future()
        (waiters := self._waiters.setdefault(id, set())).add(ended)
        try:
            return await ended
        finally:
            waiters.discard(ended)

    async def publish(self, report: JobReport) -> None:
        """A transient job's caller need not wait for the disk. Any later read still follows the write."""
        if is_transient := self._queue.by_id[report.id].entry.is_transient:
            self._give_out(report)
        try:
            await self._store.finish(report)
        except Exception as error:
            # The result is still given out. Were the engine to stop now, the job would run again.
            self._unsaved[report.id] = report
            self._events.notice("error", f"The result of {report.id} is not saved: {as_cuzk_error(error)}")
        if not is_transient:
            self._give_out(report)

    def _give_out(self, report: JobReport) -> None:
        del self._queue.by_id[report.id]
        self._events.publish(report)
        for waiter in self._waiters.pop(report.id, ()):
            if not waiter.done():
                waiter.set_result(report)

    def abandon_waiters(self, error: CuzkError) -> None:
        """No more results will come, so everyone who waits for one, now or later, gets this error."""
        self._ended_by = self._ended_by or error
        for waiters in self._waiters.values():
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_exception(error)

    def forget(self, id: str) -> None:
        """Drops an unsaved result whose id a new job has taken."""
        self._unsaved.pop(id, None)

    async def save_unsaved(self) -> None:
        """Tries again to save the results that the store could not take, as on a full disk."""
        with suppress(StoreError):
            for id in list(self._unsaved):
                async with self.lock_for(id):
                    if id in self._unsaved:
                        await self._store.finish(self._unsaved[id])
                        del self._unsaved[id]


def unknown_job(id: str) -> UnknownJobError:
    return UnknownJobError(f"there is no job {id[:130]!r}")
