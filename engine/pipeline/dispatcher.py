"""Opening jobs in their order, running each, and ending it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from engine import clock
from engine.concurrency.tasks import TaskOwner
from engine.errors import CuzkError, UnavailableError, as_cuzk_error
from engine.jobs.job import Job
from engine.jobs.messages import JobReport, Span, State, fault_of
from engine.jobs.store import Store
from engine.jobs.waits import SAMPLE_SECONDS
from engine.pipeline.drain import Drain
from engine.pipeline.executor import Executor
from engine.pipeline.faults import FaultPolicy, cause_of, level_of_failure
from engine.pipeline.flow import run_job
from engine.pipeline.readiness import Readiness
from engine.pipeline.results import Results
from engine.scheduling.holds import Holds
from engine.scheduling.queue import Deferral, JobQueue
from engine.specs import Encoded
from engine.telemetry.events import EventBus
from engine.telemetry.timings import add_up
from engine.telemetry.trace import Trace

_TICK_SECONDS = 1


class Dispatcher:
    """Gives each job at the head of the queue a task that runs it, and acts on how that ends."""

    def __init__(
        self,
        queue: JobQueue,
        store: Store,
        executor: Executor,
        results: Results,
        policy: FaultPolicy,
        readiness: Readiness,
        events: EventBus,
        tasks: TaskOwner,
    ) -> None:
        self._queue, self._store, self._executor, self._results = queue, store, executor, results
        self._policy, self._readiness, self._events, self._tasks = policy, readiness, events, tasks
        self._settings, self._holds = executor.settings, Holds(queue)
        self._changed = asyncio.Event()
        """Set when there may be room to open a job, or when a drain may be over."""
        self._opened = asyncio.Event()
        self._drain: Drain | None = None
        self.is_paused = False
        self.drained = asyncio.Event()

    def start(self) -> None:
        self._tasks.keep_running("dispatcher", self._dispatch)
        self._tasks.keep_running("waits", self._sample_waits)
        tick = min(_TICK_SECONDS, self._settings.pipeline.patience_seconds)
        self._tasks.repeat("housekeeping", tick, self._keep_house)

    def note_new_job(self) -> None:
        self._changed.set()

    def rerank(self) -> None:
        """Call it when the queue has a new order."""
        self._executor.rerank()
        self._changed.set()

    def note_new_settings(self) -> None:
        """A held job may have lacked just the circuit or the memory that it has now."""
        self._policy.note_new_settings()
        self._readiness.note_new_settings()
        self._holds.release_all()
        self._changed.set()

    @contextmanager
    def opening_only_urgent(self) -> Iterator[None]:
        """Lets the open jobs run out. Unlike a pause, it refuses no job and puts none back."""
        self._queue.opens_only_urgent = True
        try:
            yield
        finally:
            self._queue.opens_only_urgent = False
            self._changed.set()

    def cancel(self, job: Job, why: str | None) -> None:
        if job.task:
            job.task.cancel()
        else:
            job.spans.append(Span(job.id, None, "queue", "", job.entry.submitted, clock.now()))
        self._end(job, State.CANCELLED, error=CuzkError(f"cancelled because {why}") if why else None)

    def fail(self, job: Job, error: CuzkError) -> None:
        self._end(job, State.FAILED, error=error)

    def set_paused(self, is_paused: bool) -> None:
        self.is_paused = is_paused
        if not self.is_draining:
            self._defer(Deferral("the node is paused") if is_paused else None)

    @property
    def is_draining(self) -> bool:
        return self._drain is not None

    def drain(self, spares_urgent: bool) -> None:
        self._defer(Deferral("the node is draining", spares_urgent))
        self._drain = Drain(self._queue)
        self._tasks.keep_running("drain", self._end_drain_if_broken)

    def _defer(self, deferral: Deferral | None) -> None:
        self._queue.defer(deferral)
        self._put_back_deferred()
        # A pause has no set end, so the caller of a transient job is told, and can go to another node.
        for job in list(self._queue.by_id.values()):
            if job.entry.is_transient and not job.task and job.deferred_by:
                self.fail(job, UnavailableError(job.deferred_by))
        self.rerank()

    def _put_back_deferred(self) -> None:
        """A job is opened some time before it begins, and until then it can still be deferred."""
        for job in list(self._queue.open) if self._queue.deferral else ():
            if job.started is None and self._queue.why_deferred(job.entry.priority):
                self._put_back(job)

    async def _dispatch(self) -> None:
        while True:
            self._changed.clear()
            for job in self._queue.open:
                if not (job.is_announced or job.entry.is_transient) and job.started is not None:
                    job.is_announced = True
                    self._events.publish(job.report(self._settings.dev))
            self._put_back_deferred()
            while opened := self._queue.open_next():
                opened.task = self._watch(self._tasks.spawn(f"job {opened.id}", self._run(opened)))
                self._opened.set()
                if surplus := self._queue.surplus():
                    self._put_back(surplus)
            if self._drain and self._drain.is_over():
                self.drained.set()
            await self._changed.wait()

    async def _run(self, job: Job) -> None:
        job.note_wait()
        try:
            async with self._store.inputs(job.id) as inputs:
                job.named_circuit, job.spans = inputs.payload.fields.get("circuit"), []
                trace = Trace(job.id, job.spans, self._events, job.entry.submitted, waits=job.waits)
                result = await run_job(job, inputs, self._executor, trace, self._changed)
        except Exception as error:
            # A job that fails while it is being stopped, cancelled or put back was not at fault.
            if not (self._tasks.is_stopping or job.is_ending) and job.task is asyncio.current_task():
                self._handle_error(job, as_cuzk_error(error))
        else:
            self._policy.note_success(job)
            self._readiness.note_success(job.circuit)
            # Only a job that met the fault itself, or that had to load its key, shows that a fault is over.
            if job.was_held or any(span.stage == "key_load" for span in job.spans):
                self._holds.release_after_proof(job.circuit)
            self._end(job, State.DONE, result)

    def _handle_error(self, job: Job, error: CuzkError) -> None:
        self._readiness.note_failure(job.circuit, error)
        match self._policy.decide(job, error):
            case "fail":
                self.fail(job, error)
            case "refuse":
                self.fail(job, UnavailableError(str(error)))
            case "retry":
                self._queue.put_back(job)
                self._events.notice("warning", f"{job.id}: {error}. Trying again")
            case "hold":
                if self._holds.hold(job, str(error), cause_of(job, error)):
                    text = f"{job.id} is held, with any others that meet this, until it is mended: {error}"
                    self._events.notice("warning", text)

    def _end(
        self, job: Job, state: State, result: Encoded | None = None, error: CuzkError | None = None
    ) -> None:
        if job.is_ending:
            return
        job.is_ending = True
        self._queue.withdraw(job)
        report = job.result(state, self._settings.dev)
        report.timings = timings = add_up(job.spans, job.entry.submitted, clock.now())
        if result:
            report.proof, report.public = result.proof, result.public
            report.key_id = self._executor.catalog.key_id(report.circuit)
            report.dev = self._executor.catalog.has_dev_key(report.circuit)
            # Hundreds of calls a second would leave no other notice in the status.
            tell = self._events.log if job.entry.is_transient else self._events.notice
            tell("info", f"{job.id} done in {timings['total']:.2f} s{_lateness(report)}")
        elif error and state == State.FAILED:
            report.error, report.fault = str(error), fault_of(error)
            self._events.notice(level_of_failure(job, error), f"{job.id} failed: {error}")
        else:
            report.error = str(error) if error else None
            self._events.notice("info", f"{job.id} {error or state}{_lateness(report)}")
        self._watch(self._tasks.spawn(f"result {job.id}", self._results.publish(report), must_finish=True))

    def _put_back(self, job: Job) -> None:
        if job.task:
            job.task.cancel()
        self._queue.put_back(job)

    def _watch(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        task.add_done_callback(lambda _: self._changed.set())
        return task

    async def _sample_waits(self) -> None:
        """An open job's reasons for waiting are set all over the scheduler, so they are read here."""
        while await self._opened.wait():
            for job in self._queue.open:
                job.note_wait()
            if not self._queue.open:
                self._opened.clear()
            await asyncio.sleep(SAMPLE_SECONDS)

    async def _keep_house(self) -> None:
        self._holds.release_due()
        self._changed.set()
        if job := self._queue.promote_starving(clock.now()):
            self._events.notice("info", f"{job.id} has waited longest, and goes ahead")
            self.rerank()
        await self._results.save_unsaved()

    async def _end_drain_if_broken(self) -> None:
        """With nothing left to prove them, the running jobs stay in the store like the others."""
        await self._executor.broken()
        self.drained.set()


def _lateness(report: JobReport) -> str:
    if report.late is None:
        return ""
    return f", {report.late:.1f} s late. {report.cause_of_lateness}"
