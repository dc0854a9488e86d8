"""Taking jobs in: storing those that are new, and recognising those that are not."""

import asyncio
import math
from collections.abc import Awaitable
from dataclasses import dataclass

from msgspec.structs import replace

from engine import clock
from engine.config import Settings
from engine.errors import InputError, QueueFullError, UnavailableError
from engine.jobs.digests import default_id, has_private_inputs
from engine.jobs.job import Job
from engine.jobs.messages import JobReport, Priority, State
from engine.jobs.payload import Folders, Payload, hash_inputs, is_quick_to_hash
from engine.jobs.records import Entry
from engine.jobs.requests import Request
from engine.jobs.store import Store
from engine.jobs.waits import RESTART
from engine.pipeline.dispatcher import Dispatcher
from engine.pipeline.executor import Executor
from engine.pipeline.results import Results, unknown_job
from engine.scheduling.queue import JobQueue
from engine.telemetry.events import EventBus


async def hash_without_blocking(request: Request, folders: Folders, must_last: bool) -> Payload:
    if is_quick_to_hash(request):
        return hash_inputs(request, folders, must_last)
    return await asyncio.to_thread(hash_inputs, request, folders, must_last)


class ConflictError(InputError):
    """A job's id is taken by a job with another payload."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(f"the id {entry.id} belongs to a job with another payload")
        self.digest = entry.digest


@dataclass
class Intake:
    """Puts each new job in the store and then in the queue, and changes the urgency of known ones."""

    settings: Settings
    store: Store
    queue: JobQueue
    results: Results
    executor: Executor
    dispatcher: Dispatcher
    events: EventBus
    is_closed: bool = False
    _being_stored: int = 0

    async def take(
        self, request: Request, payload: Payload, arrived: float, may_defer: bool
    ) -> tuple[JobReport, bool]:
        """Gives the job's report, and whether the job is new."""
        digest = "" if request.is_transient else self.store.digests.of(payload)
        id = request.id or await self._default_id(payload, digest)
        entry = Entry(id, request.kind, digest, request.priority, request.deadline, arrived, payload.size)
        entry.is_transient = request.is_transient
        async with self.results.lock_for(id):
            if not entry.is_transient and (known := await self._same_job(entry)):
                return await self._raise_urgency(entry) or known, False
            self._check_open(entry.priority, may_defer)
            job, report = await self._enqueue(entry, self.store.add(entry, payload, request.inline))
            try:
                # A new job with an unknown circuit fails. A stored one is held, since that may come back.
                self.executor.catalog.check_job(request.kind, request.fields)
            except InputError as error:
                self.dispatcher.fail(job, error)
            return report, True

    async def abandon(self, id: str) -> None:
        """Cancels a job whose caller has gone. The lock waits out a job that is still being taken in."""
        async with self.results.lock_for(id):
            if (job := self.queue.by_id.get(id)) and not job.is_ending and not self.is_closed:
                self.dispatcher.cancel(job, "its call ended")

    async def retry(self, id: str) -> JobReport:
        """Runs a failed job again. One that is unfinished is left alone, since an order may come twice."""
        async with self.results.lock_for(id):
            if not (known := await self._settled(id)):
                raise unknown_job(id)
            if not known.state.is_final:
                return known
            if known.state != State.FAILED:
                raise InputError(f"{id} has not failed: it is {known.state}")
            if not (entry := await self.store.kept(id)):
                why = (
                    "are private, and were not kept"
                    if known.kind and has_private_inputs(known.kind)
                    else "are no longer kept"
                )
                raise InputError(f"the inputs of {id} {why}. Send the job again")
            self._check_open(entry.priority, may_defer=True)
            entry.submitted = clock.now()
            self.events.notice("info", f"{id} is run again")
            return (await self._enqueue(entry, self.store.restore(entry)))[1]

    def resume(self, entries: list[Entry]) -> None:
        """Queues the jobs that an earlier process left unfinished."""
        for entry in entries:
            self.queue.add(entry).waits.add(RESTART, clock.now() - entry.submitted)

    async def reschedule(self, job: Job, priority: Priority, deadline: float | None) -> JobReport:
        with self.queue.reranking(job):
            job.entry.priority, job.entry.deadline, job.is_promoted = priority, deadline, False
        self.dispatcher.rerank()
        self.events.publish(report := job.report(self.settings.dev))
        await self.store.reschedule(job.id, priority, deadline)
        return report

    async def _enqueue(self, entry: Entry, storing: Awaitable[None]) -> tuple[Job, JobReport]:
        self._being_stored += 1
        try:
            await storing
        finally:
            self._being_stored -= 1
        self.results.forget(entry.id)
        job = self.queue.add(entry)
        report = replace(job.report(self.settings.dev), waiting=None)
        if not entry.is_transient:
            self.events.publish(report)
        self.dispatcher.note_new_job()
        return job, report

    async def _default_id(self, payload: Payload, digest: str) -> str:
        """A private job from store format 1 has an id from its plain digest, and is found again by that."""
        if (plain := payload.digest()) != digest:
            known = await self.results.find(default_id(plain))
            if known and known.digest == digest and not self._leaves_id_free(known):
                return known.id
        return default_id(digest)

    async def _settled(self, id: str) -> JobReport | None:
        """The job's state, or its result if that is being saved."""
        if (job := self.queue.by_id.get(id)) and job.is_ending:
            await self.results.wait(id)
        return await self.results.find(id)

    async def _same_job(self, entry: Entry) -> JobReport | None:
        """The report of the job that this one repeats, unless that job has left its id free."""
        known = await self._settled(entry.id)
        if not known or self._leaves_id_free(known):
            return None
        if known.digest != entry.digest:
            raise ConflictError(entry)
        return known

    def _leaves_id_free(self, known: JobReport) -> bool:
        """A job that gave no proof does, and so does one whose proof is under a key that is not in use."""
        if known.state != State.DONE:
            return known.state.is_final
        catalog, circuit = self.executor.catalog, known.circuit
        key = catalog.key_id(circuit), catalog.has_dev_key(circuit)
        return (known.key_id, known.dev) != key

    async def _raise_urgency(self, again: Entry) -> JobReport | None:
        """A job that is sent again with a higher priority or an earlier deadline takes it."""
        if not (job := self.queue.by_id.get(again.id)) or job.is_ending:
            return None
        priority = min(job.entry.priority, again.priority, key=list(Priority).index)
        deadline = min(job.entry.deadline, again.deadline, key=lambda moment: moment or math.inf)
        is_same = (priority, deadline) == (job.entry.priority, job.entry.deadline)
        return None if is_same else await self.reschedule(job, priority, deadline)

    def _check_open(self, priority: Priority, may_defer: bool) -> None:
        if self.is_closed:
            raise UnavailableError("the node is stopped, and takes no new jobs")
        if (reason := self.queue.why_deferred(priority)) and not may_defer:
            raise UnavailableError(f"{reason}, and takes no new jobs of {priority} priority")
        jobs, limit = self.queue.by_id.values(), self.settings.jobs.max_queued
        # Only urgent jobs count against an urgent one, so that a backlog of sealing work costs no PoSt.
        if len(jobs) + self._being_stored >= limit and (
            not priority.is_urgent or sum(job.entry.priority.is_urgent for job in jobs) >= limit
        ):
            raise QueueFullError(f"the queue is at its limit of {limit:,} jobs")
