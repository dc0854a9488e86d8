"""The engine: the one path from a job to a proof, whoever submits it."""

import asyncio
import importlib.metadata
import itertools
import math
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from types import TracebackType
from typing import Any, Literal, Self
from weakref import WeakValueDictionary

from msgspec.structs import replace

from engine.config import Settings
from engine.errors import CuzkError, InputError, ProofError
from engine.pipeline.device import Device
from engine.pipeline.job import Job
from engine.pipeline.journal import Journal, News
from engine.pipeline.keys import Keys
from engine.pipeline.messages import JobReport, Priority, Span, State, Status
from engine.pipeline.monitor import Monitor
from engine.pipeline.payload import Folders, Payload, discard, examine, spool
from engine.pipeline.plant import Errand, Plant, Targets
from engine.pipeline.pool import call_alone
from engine.pipeline.queue import Queue
from engine.pipeline.requests import Request
from engine.pipeline.runner import Runner, UnusableKeyError
from engine.pipeline.store import Entry, Store, StoreError
from engine.pipeline.timings import add_up
from engine.tasks import Encoded

_LOOKAHEAD = 4
_TICK_SECONDS = 1
_ATTENDED_SECONDS = 60
_TICKS_BETWEEN_RETRIES = 10


class UnavailableError(CuzkError):
    """The job is refused for now, through no fault of its own."""


class ConflictError(InputError):
    def __init__(self, entry: Entry) -> None:
        super().__init__(f"the id {entry.id} belongs to a job with another payload")
        self.digest = entry.digest


class Engine:
    """Use it with `async with`. Leaving stops at once, and unfinished jobs stay in the store."""

    def __init__(
        self, settings: Settings, targets: Targets | None = None, is_temporary: bool = False
    ) -> None:
        """A temporary engine starts with an empty store, and removes it in the end."""
        self.journal = Journal()
        self.plant = plant = Plant(settings, self.journal, targets or Targets())
        self.catalog = plant.catalog
        for circuit in settings.preload:
            self.catalog.check(circuit)
        self.settings, self._is_temporary = settings, is_temporary
        self.store = Store(settings.state_folder, settings.jobs.keep_results, is_temporary)
        self._queue = Queue(_LOOKAHEAD, settings.pipeline.patience_seconds, time.time())
        self.monitor = Monitor(
            self._queue, plant.placement, plant.synthesis, plant.verification, self.journal
        )
        self._runner = Runner(
            plant.synthesis,
            plant.verification,
            plant.placement,
            self.journal,
            self.store.spool_folder,
            settings.pipeline.attempts,
            self._admitted,
        )
        self.keys = Keys(plant, self._runner, self.journal)
        plant.on_device_change = self._device_changed
        self.is_paused = self._is_ready = self.is_draining = self._is_stopped = False
        self._version = importlib.metadata.version("cuzk")
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._being_stored = 0
        self._results: dict[str, list[asyncio.Future[JobReport]]] = {}
        self._unsaved: dict[str, JobReport] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._drained = asyncio.Event()

    async def __aenter__(self) -> Self:
        try:
            for entry in await self.store.open():
                self._queue.add(entry)
        except BaseException:
            await self.store.close()
            raise
        self.plant.start()
        self.plant.in_background(self._keep_time())
        self._open_jobs()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._is_stopped = True
        for job in self._queue.open:
            if job.task:
                job.task.cancel()
        await self.plant.stop()
        await asyncio.gather(*self._running, return_exceptions=True)
        self.plant.close_slots()
        await self.store.close()

    async def ready(self) -> None:
        """Waits until kernels are warm and the preloaded keys are in. Jobs need not wait for this."""
        await self.plant.started()
        for circuit in self.settings.preload:
            await self.keys.preload(circuit)
        self._is_ready = True

    def listen(self, listener: Callable[[News], None]) -> None:
        """It is called on the event loop, and must neither block nor raise."""
        self.journal.listeners.append(listener)

    async def submit(self, request: Request, folders: Folders = None) -> JobReport:
        """Returns once the job is on disk. If the same job is known, this gives its state or its proof."""
        return (await self.take(request, folders))[0]

    async def take(
        self,
        request: Request,
        folders: Folders,
        arrived: float | None = None,
        examined: Payload | None = None,
    ) -> tuple[JobReport, bool]:
        """As `submit`, and says whether the job is new. `examined` saves hashing it again."""
        arrived = arrived or time.time()
        payload = examined or await asyncio.to_thread(examine, request, folders)
        digest = payload.digest()
        id = request.id or digest[:16]
        entry = Entry(id, request.kind, digest, request.priority, request.deadline, arrived, payload.size)

        async def take_in() -> tuple[JobReport, bool]:
            async with self._lock_for(id):
                if known := await self._same_job(entry):
                    return await self._hasten(entry) or known, False
                self._check_intake()
                self._being_stored += 1
                try:
                    await self.store.add(entry, request, payload)
                finally:
                    self._being_stored -= 1
                self._unsaved.pop(id, None)
                report = replace(self._queue.add(entry).report(self.settings.dev), waiting=None)
                self.journal.report(report)
                self._open_jobs()
                return report, True

        # A job that is in the store must be in the queue too, even if its caller has gone.
        return await asyncio.shield(take_in())

    def is_unfinished(self, id: str) -> bool:
        return id in self._queue.by_id

    async def find(self, id: str) -> JobReport | None:
        if job := self._queue.by_id.get(id):
            return job.report(self.settings.dev)
        return self._unsaved.get(id) or await self.store.result(id)

    async def result(self, id: str) -> JobReport:
        """Waits for the job to end."""
        while id not in self._queue.by_id:
            if report := await self.find(id):
                return report
            if id not in self._queue.by_id:
                raise _unknown(id)
        ended: asyncio.Future[JobReport] = asyncio.get_running_loop().create_future()
        self._results.setdefault(id, []).append(ended)
        return await ended

    async def cancel(self, id: str) -> JobReport:
        """Gives the job's result, which is not `cancelled` if it had ended already."""
        if (job := self._queue.by_id.get(id)) and not job.is_ending:
            if job.task:
                job.task.cancel()
            else:
                job.spans.append(Span(id, None, "queue", "", job.entry.submitted, time.time()))
            self._end(job, State.CANCELLED)
        return await self.result(id)

    async def set_priority(self, id: str, priority: Priority) -> JobReport:
        if not (job := self._queue.by_id.get(id)) or job.is_ending:
            raise InputError(f"job {id} has ended") if await self.find(id) else _unknown(id)
        return await self._reschedule(job, priority, job.entry.deadline)

    async def check_proof(self, request: Request, file: bytes) -> Encoded | None:
        """The job's result, if the file holds a valid proof of it under the engine's keys."""
        payload, folder = await asyncio.to_thread(examine, request, None), self.store.spool_folder
        try:
            await asyncio.to_thread(spool, request, payload, folder)
            async with self.plant.synthesis.worker(Errand()) as worker:
                result: Encoded | None = await call_alone(worker, "check_proof", payload, folder, file)
                return result
        finally:
            discard(payload, folder)

    def drain(self) -> None:
        """Takes no more jobs, finishes those that are running, and keeps the rest for the next start."""
        if not self.is_draining:
            self.is_draining = True
            self.journal.notice("info", "Draining")
            for job in [job for job in self._queue.open if job.started is None]:
                self._put_back(job)
            self._open_jobs()
            self.plant.in_background(self._give_up_draining())

    async def drained(self) -> None:
        await self._drained.wait()

    def status(self) -> Status:
        now, counts, dev = time.time(), self.journal.counts, self.settings.dev
        running = sum(job.started is not None for job in self._queue.open)
        return Status(
            node=self.settings.node_name,
            version=self._version,
            time=now,
            started=self.journal.started,
            state=self._state(),
            dev=dev,
            queued=len(self._queue.by_id) - running,
            running=running,
            done=counts[State.DONE],
            failed=counts[State.FAILED],
            cancelled=counts[State.CANCELLED],
            missed_deadlines=counts["missed"],
            host=self.monitor.host(),
            devices=[self.monitor.device(device) for device in self.plant.devices],
            stages=self.monitor.stages(),
            bottleneck=self.monitor.bottleneck(),
            throughput=self.journal.throughput(now),
            jobs=[
                *self.monitor.jobs(dev),
                *(r for r in self.journal.results if r.id not in self._queue.by_id),
            ],
            spans=list(self.journal.recent_spans),
            notices=list(self.journal.notices),
            circuits=self.catalog.names,
        )

    def _state(self) -> Literal["starting", "ready", "paused", "draining", "stopped"]:
        if self._is_stopped or self._drained.is_set():
            return "stopped"
        if self.is_draining or self.is_paused:
            return "draining" if self.is_draining else "paused"
        return "ready" if self._is_ready and any(d.worker.is_up for d in self.plant.devices) else "starting"

    def _lock_for(self, id: str) -> asyncio.Lock:
        """One for each id, so that an urgent job does not wait while a large one is written."""
        return self._locks.setdefault(id, asyncio.Lock())

    async def _same_job(self, entry: Entry) -> JobReport | None:
        if (job := self._queue.by_id.get(entry.id)) and job.is_ending:
            await self.result(entry.id)
        known = await self.find(entry.id)
        if not known or known.state in (State.FAILED, State.CANCELLED) or self._has_other_key(known):
            return None
        if known.digest != entry.digest:
            raise ConflictError(entry)
        return known

    def _has_other_key(self, known: JobReport) -> bool:
        """A proof under another key is no use, so it counts for as little as a failure."""
        is_replaced = known.state == State.DONE and known.key_id != self.catalog.key_id(known.circuit)
        return is_replaced or known.dev != self.settings.dev

    async def _hasten(self, again: Entry) -> JobReport | None:
        """A job that is sent again with a higher priority or an earlier deadline takes it."""
        if not (job := self._queue.by_id.get(again.id)) or job.is_ending:
            return None
        priority = min(job.entry.priority, again.priority, key=list(Priority).index)
        deadline = min(job.entry.deadline, again.deadline, key=lambda moment: moment or math.inf)
        is_same = (priority, deadline) == (job.entry.priority, job.entry.deadline)
        return None if is_same else await self._reschedule(job, priority, deadline)

    async def _reschedule(self, job: Job, priority: Priority, deadline: float | None) -> JobReport:
        with self._queue.reranking(job):
            job.entry.priority, job.entry.deadline, job.is_promoted = priority, deadline, False
        self._reranked()
        self.journal.report(report := job.report(self.settings.dev))
        await self.store.reschedule(job.id, priority, deadline)
        return report

    def _check_intake(self) -> None:
        if self.is_draining or self._is_stopped or self.is_paused:
            raise UnavailableError(f"the node is {self._state()}, and takes no new jobs")
        if len(self._queue.by_id) + self._being_stored >= self.settings.jobs.max_queued:
            raise UnavailableError(f"the queue is at its limit of {self.settings.jobs.max_queued:,} jobs")

    def _open_jobs(self) -> None:
        while not (self.is_draining or self._is_stopped) and (job := self._queue.open_next()):
            job.task = self._spawn(self._run(job))
            if surplus := self._queue.surplus():
                self._put_back(surplus)
        if self.is_draining and not self._running:
            self._drained.set()

    def _put_back(self, job: Job) -> None:
        if job.task:
            job.task.cancel()
        self._queue.put_back(job)

    async def _give_up_draining(self) -> None:
        """With no device, the running jobs stay in the store like the others."""
        await self.plant.broken()
        self._drained.set()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def ended(task: asyncio.Task[None]) -> None:
            self._running.discard(task)
            self._open_jobs()

        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(ended)
        return task

    def _admitted(self, job: Job) -> None:
        if job.started is None:
            job.started = time.time()
            self.journal.report(job.report(self.settings.dev))
        self._open_jobs()

    def _reranked(self) -> None:
        for line in (self.plant.placement.line, self.plant.synthesis.line, self.plant.verification.line):
            line.wake()
        self._open_jobs()

    def _device_changed(self, device: Device) -> None:
        self._runner.devices_up.wake()
        if device.worker.is_up and self._is_ready:
            self.keys.restore(device)

    async def _run(self, job: Job) -> None:
        try:
            payload = await self.store.payload(job.id)
            job.spans = [Span(job.id, None, "queue", "", job.entry.submitted, time.time())]
            self.journal.spans(job.spans[:])
            result = await self._runner.run(job, payload)
        except Exception as error:
            # What fails while it is being stopped was not at fault.
            if self._is_stopped or job.is_ending or job.task is not asyncio.current_task():
                return
            if isinstance(error, UnusableKeyError) and not self._is_attended(job):
                self._queue.put_back(job, held_by=str(error))
                self.journal.notice("warning", f"{job.id} waits for its key: {error}")
            else:
                self._end(job, State.FAILED, error=error)
        else:
            if any(span.stage == "key_load" for span in job.spans):
                self._queue.release()
            self._end(job, State.DONE, result)

    def _is_attended(self, job: Job) -> bool:
        """Whether its sender is likely still to have the inputs, which a failure would delete."""
        submitted = job.entry.submitted
        return self._is_temporary or submitted > max(self.journal.started, time.time() - _ATTENDED_SECONDS)

    def _end(
        self, job: Job, state: State, result: Encoded | None = None, error: Exception | None = None
    ) -> None:
        if job.is_ending:
            return
        job.is_ending, now = True, time.time()
        self._queue.withdraw(job)
        timings = add_up(job.spans, job.entry.submitted, now)
        report = job.report(self.settings.dev)
        report = replace(report, state=state, timings=timings, waiting=None, finished=now)
        if result:
            report.proof, report.public = result.proof, result.public
            report.key_id = self.catalog.key_id(report.circuit)
        if error:
            report.error = str(error) if isinstance(error, CuzkError) else f"internal error: {error!r}"
            report.fault = (
                "input"
                if isinstance(error, InputError)
                else "proof"
                if isinstance(error, ProofError)
                else "device"
            )
            self.journal.notice("error", f"{job.id} failed: {report.error}")
        else:
            self.journal.notice(
                "info", f"{job.id} {state}" + f" in {timings['total']:.2f} s" * (state == State.DONE)
            )
        self._spawn(self._publish(report))

    async def _publish(self, report: JobReport) -> None:
        try:
            await self.store.finish(report)
        except StoreError as error:
            # The result is still given out. Were the engine to stop now, the job would run again.
            self._unsaved[report.id] = report
            self.journal.notice("error", f"The result of {report.id} is not saved: {error}")
        del self._queue.by_id[report.id]
        self.journal.report(report)
        for waiter in self._results.pop(report.id, []):
            if not waiter.done():
                waiter.set_result(report)

    async def _keep_time(self) -> None:
        for tick in itertools.count(1):
            if tick % _TICKS_BETWEEN_RETRIES == 0:
                self._queue.release(1)
                self._open_jobs()
            self.plant.refresh()
            await self.monitor.sample()
            if not self.is_draining and (job := self._queue.promote_starving(time.time())):
                self.journal.notice("info", f"{job.id} has waited longest, and goes ahead")
                self._reranked()
            with suppress(StoreError):
                for id in list(self._unsaved):
                    async with self._lock_for(id):
                        if id in self._unsaved:
                            await self.store.finish(self._unsaved[id])
                            del self._unsaved[id]
            await asyncio.sleep(min(_TICK_SECONDS, self.settings.pipeline.patience_seconds))


def _unknown(id: str) -> InputError:
    return InputError(f"there is no job {id[:130]!r}")
