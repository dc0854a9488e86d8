"""The engine's front door. Transports, commands and programs use this class, and nothing behind it."""

import asyncio
import dataclasses
import math
from collections import Counter
from collections.abc import Callable
from types import TracebackType
from typing import Any, Self

from msgspec.structs import replace

from engine import clock
from engine.backends.device import CardMemory
from engine.catalog import KINDS, Catalog
from engine.concurrency.rank import BackgroundRequest
from engine.concurrency.tasks import Level, TaskOwner, first_of
from engine.config import Settings
from engine.errors import CuzkError, InputError, UnavailableError, as_cuzk_error
from engine.jobs.digests import Digests, has_private_inputs
from engine.jobs.ids import new_call_id
from engine.jobs.messages import HostStatus, JobReport, NodeState, Priority, Status
from engine.jobs.orders import HistoryFilter
from engine.jobs.payload import Folders, Payload
from engine.jobs.requests import Request
from engine.jobs.spool import in_memory
from engine.jobs.store import Store
from engine.pipeline.dispatcher import Dispatcher
from engine.pipeline.executor import Executor
from engine.pipeline.faults import FaultPolicy
from engine.pipeline.intake import Intake, hash_without_blocking
from engine.pipeline.local import LocalExecutor
from engine.pipeline.readiness import Readiness
from engine.pipeline.reload import Reloader
from engine.pipeline.results import Results, unknown_job
from engine.processes.parent import ChildProcess
from engine.processes.pool import call_or_kill
from engine.scheduling.queue import JobQueue
from engine.specs import Encoded
from engine.telemetry.events import EngineEvent, EventBus
from engine.telemetry.stats import LISTED_RESULTS, UNKNOWN_KIND, Loss
from engine.telemetry.status import StatusReporter
from engine.workers.classes import WorkerClasses
from engine.workers.synthesis import SynthesisWorker

_LOOKAHEAD = 4
_SHEDDING_LOG_SECONDS = 60


class Engine:
    """Takes jobs and gives verified proofs.

    Use it with `async with`. Leaving stops it at once, and unfinished jobs stay in the store.
    """

    def __init__(
        self,
        settings: Settings,
        classes: WorkerClasses | None = None,
        *,
        executor: type[Executor] = LocalExecutor,
        is_temporary: bool = False,
        has_spare_worker: bool = True,
        keeps_undelivered: bool = False,
        digests: Digests | None = None,
    ) -> None:
        """A temporary engine keeps its jobs and their inputs in memory alone, and loads no key unasked.

        One that `has_spare_worker` keeps a synthesis worker for critical jobs. A command needs none.
        One that `keeps_undelivered` forgets no result before `mark_delivered` has been called for it.
        A temporary one makes its digests with `digests`, or else under a new key.
        """
        if is_temporary:
            settings = replace(settings, preload_winning=False)
        self.settings, self._is_temporary = settings, is_temporary
        self._has_lasting_key = not is_temporary or digests is not None
        self._events = events = EventBus()
        self.tasks = tasks = TaskOwner(events.notice)
        """Owns the engine's background tasks, and those of whatever serves it."""
        self._store = store = Store(
            None if is_temporary else settings.state_folder,
            settings.jobs,
            events.notice,
            keeps_undelivered,
            digests,
        )
        self._queue = queue = JobQueue(_LOOKAHEAD, settings.pipeline.patience_seconds, clock.now())
        self._executor = executor(settings, classes or WorkerClasses(), events, tasks)
        if not has_spare_worker:
            self._executor.pools.synthesis.spare = 0
        self._results = results = Results(store, queue, events, settings.dev)
        policy = FaultPolicy(settings.pipeline.attempts, has_operator=not is_temporary)
        self.readiness = readiness = Readiness(self._executor, events.notice)
        self._dispatcher = Dispatcher(queue, store, self._executor, results, policy, readiness, events, tasks)
        self._intake = Intake(settings, store, queue, results, self._executor, self._dispatcher, events)
        self._reporter = StatusReporter(settings, queue, events.stats, self._executor.monitor)
        self.reloader = Reloader(
            self._executor,
            tasks,
            events.notice,
            lambda: {job.circuit for job in queue.open},
            self._dispatcher.opening_only_urgent,
        )
        self.reloader.listeners.append(self._use_settings)
        self.shed_connections, self._shedding_logged = 0, -math.inf

    # Starting and stopping

    async def __aenter__(self) -> Self:
        try:
            self._intake.resume(await self._store.open())
            self._events.stats.recall(await self.history(HistoryFilter(limit=LISTED_RESULTS)))
            self.tasks.keep_running("store", self._watch_store)
            await self._executor.start()
            self._dispatcher.start()
            # A temporary engine's caller gets each error from its jobs.
            if not self._is_temporary:
                self.readiness.start(self.tasks)
            self.tasks.keep_running("failure", self._close_on_failure)
        except BaseException:
            await self.__aexit__(None, None, None)
            raise
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._intake.is_closed = True
        try:
            await self.tasks.stop()
        finally:
            self._results.abandon_waiters(UnavailableError("the engine stopped before the job had ended"))
            await self._executor.close()
            await self._store.close()

    async def ready(self) -> None:
        """Waits until kernels are warm and the preloaded keys are in. Jobs need not wait for this."""
        await self._executor.ready()

    async def backends(self) -> list[str]:
        """Waits for the workers to start, and gives a line that names each device's back end."""
        return await self._executor.started()

    async def broken(self) -> CuzkError:
        """Waits until nothing can be proved, because workers cannot start or the engine has failed."""
        return await first_of(self._executor.broken(), self.tasks.failed())

    @property
    def is_paused(self) -> bool:
        return self._dispatcher.is_paused

    def pause(self) -> None:
        """Until `resume`, only critical and high jobs are taken and begun. Running jobs finish."""
        self._set_paused(True)
        self.notice("info", "Paused: only critical and high jobs begin")

    def resume(self) -> None:
        self._set_paused(False)
        self.notice("info", "Resumed")

    def _set_paused(self, is_paused: bool) -> None:
        if self.is_draining:
            raise UnavailableError("the node is draining, and will exit. A drain cannot be paused or undone")
        self._dispatcher.set_paused(is_paused)

    @property
    def is_draining(self) -> bool:
        return self._dispatcher.is_draining

    def drain(self, spares_urgent: bool = True) -> None:
        """Finishes the running jobs, and keeps the rest for the next start.

        Critical and high jobs are still taken and proved, unless `spares_urgent` is False.
        """
        if not self.is_draining:
            self.notice("info", "Draining")
            self._dispatcher.drain(spares_urgent)

    async def drained(self) -> None:
        await self._dispatcher.drained.wait()

    # Jobs

    async def submit(self, request: Request, folders: Folders = None) -> JobReport:
        """Returns once the job is on disk. If the same job is known, this gives its state or its proof."""
        return (await self.take(request, folders))[0]

    async def take(
        self,
        request: Request,
        folders: Folders,
        arrived: float | None = None,
        hashed: Payload | None = None,
        may_defer: bool = False,
    ) -> tuple[JobReport, bool]:
        """As `submit`, and says whether the job is new. `hashed` saves hashing the inputs again.

        With `may_defer`, a job that a pause or a drain would refuse is queued to wait for its end.
        """
        arrived = arrived or clock.now()
        try:
            payload = hashed or await hash_without_blocking(request, folders, self._digest_must_last(request))
            taking = self._intake.take(request, payload, arrived, may_defer)
            # A job that is in the store must be in the queue too, even if its caller has gone.
            return await (taking if request.is_transient else self.tasks.shield("intake", taking))
        except Exception as error:
            self.note_refusal(request.kind, request.id, as_cuzk_error(error))
            raise

    def _digest_must_last(self, request: Request) -> bool:
        """A digest is never met again if its key ends with the engine."""
        return self._has_lasting_key or not has_private_inputs(request.kind)

    async def prove_transient(self, request: Request) -> JobReport:
        """Gives the result of a job that is always new, whose inline inputs are never written to disk.

        Cancelling the call cancels the job. A fault of the host fails it, since its caller cannot wait.
        """
        id = new_call_id()
        try:
            async with self.reloader.keeping(request.fields.get("circuit")):
                self._refuse_unknown_circuit(request)
                await self.take(dataclasses.replace(request, id=id, is_transient=True), folders=[])
                return await self.result(id)
        except asyncio.CancelledError:
            self.note_dropped_call(request.kind, id)
            self.tasks.spawn(f"cancel {id}", self._intake.abandon(id))
            raise

    def _refuse_unknown_circuit(self, request: Request) -> None:
        try:
            self.catalog.check_job(request.kind, request.fields)
        except InputError as error:
            self.note_refusal(request.kind, None, error)
            raise

    def note_refusal(self, kind: str | None, id: str | None, error: CuzkError) -> None:
        """Counts and logs a refusal. `take` does so itself, so this is for a job that never got that far."""
        reason: Loss = "input" if isinstance(error, InputError) else "unavailable"
        self._note_loss(reason, kind, f"Refused {id or 'a job'} ({kind or UNKNOWN_KIND}): {error}")

    def note_dropped_call(self, kind: str | None, id: str | None) -> None:
        """Counts and logs a call that ended before it had its answer."""
        self._note_loss("dropped", kind, f"The call for {id or 'a job'} ({kind or UNKNOWN_KIND}) was dropped")

    def note_failure(self, what: str, error: CuzkError) -> None:
        """Logs a call that failed through a bug or a fault of the host, since its caller may tell nobody."""
        if not isinstance(error, InputError | UnavailableError):
            self.notice("error", f"{what} failed: {error}")

    def losses(self) -> Counter[tuple[str, Loss]]:
        """The refusals and dropped calls since the start, by the kind of job."""
        return self._events.stats.losses.copy()

    def note_shed_connection(self) -> None:
        """Counts an HTTP connection that was closed to make room. The log hears of it once a minute."""
        self.shed_connections += 1
        if clock.now() > self._shedding_logged + _SHEDDING_LOG_SECONDS:
            self._shedding_logged = clock.now()
            self.notice("warning", "HTTP is at its limit of connections, and closes the longest idle")

    def _note_loss(self, loss: Loss, kind: str | None, text: str) -> None:
        self._events.stats.losses[kind if kind and kind in KINDS else UNKNOWN_KIND, loss] += 1
        # A temporary engine's caller gets the error, and would show it a second time.
        self.notice("info" if self._is_temporary else "warning", text)

    def is_unfinished(self, id: str) -> bool:
        return id in self._queue.by_id

    async def find(self, id: str) -> JobReport:
        """The job's state or result. Raises UnknownJobError if there is none."""
        if report := await self._results.find(id):
            return report
        raise unknown_job(id)

    async def resolve(self, text: str) -> str:
        """The id that a person means by an id, a unique prefix of one, or Curio's request id."""
        return await self._results.resolve(text)

    async def history(self, wanted: HistoryFilter) -> list[JobReport]:
        """The stored results that pass the filter, the latest first, without their proofs."""
        return await self._store.history(wanted)

    async def retry(self, id: str) -> JobReport:
        """Runs a failed job again. Raises an InputError if its inputs are not kept."""
        return await self.tasks.shield("intake", self._intake.retry(id))

    @property
    def digests(self) -> Digests:
        return self._store.digests

    async def result(self, id: str) -> JobReport:
        """Waits for the job to end. Raises a CuzkError if the engine stops first."""
        return await self._results.wait(id)

    async def cancel(self, id: str, why: str | None = None) -> JobReport:
        """Gives the job's result, which is not `cancelled` if it had ended already.

        `why` goes in the log and the result, for a cancellation that nobody ordered.
        """
        if (job := self._queue.by_id.get(id)) and not job.is_ending and not self._intake.is_closed:
            self._dispatcher.cancel(job, why)
        return await self.result(id)

    async def set_priority(self, id: str, priority: Priority) -> JobReport:
        if not (job := self._queue.by_id.get(id)) or job.is_ending:
            await self.find(id)
            raise InputError(f"job {id} has ended")
        return await self._intake.reschedule(job, priority, job.entry.deadline)

    def list_jobs(self, most: int) -> list[JobReport]:
        """The first unfinished jobs, in the order in which they will be proved."""
        return self._reporter.unfinished_jobs(most)

    def jobs_ahead(self, id: str) -> int:
        """The job's place in that order, or 0 if it has ended."""
        return next((place for place, job in enumerate(self._queue.in_order()) if job.id == id), 0)

    def backlog(self) -> dict[str, tuple[int, int]]:
        """For each kind that has unfinished jobs, how many are queued and how many running."""
        return self._queue.backlog()

    async def undelivered(self, most: int) -> list[JobReport]:
        """The oldest results that have not been marked as delivered."""
        return await self._store.undelivered(most)

    async def mark_delivered(self, ids: list[str]) -> None:
        await self._store.mark_delivered(ids)

    async def check_proof(
        self, request: Request, payload: Payload, file: bytes, public: list[int] | None
    ) -> tuple[str, Encoded] | None:
        """The job's circuit and result, if the file holds a valid proof of it under the engine's keys."""
        async with self._executor.pools.synthesis.worker(BackgroundRequest()) as worker:
            with in_memory(payload, request.inline) as inputs:
                return await call_or_kill(worker, SynthesisWorker.check_proof, inputs, file, public)

    # Circuits and keys

    @property
    def catalog(self) -> Catalog:
        return self._executor.catalog

    async def preload(self, circuit: str) -> None:
        """Loads a circuit's key on every device, where it is evicted after keys that were not asked for."""
        self.catalog.check(circuit)
        await self._executor.preload(circuit)

    def evict(self, circuit: str) -> int:
        """Gives the bytes freed. Raises KeyInUseError if a partition holds the key."""
        self.catalog.check(circuit)
        return self._executor.evict(circuit)

    def is_loaded(self, circuit: str) -> bool:
        return self._executor.is_loaded(circuit)

    def verifying_key(self, circuit: str) -> bytes:
        """The packed verifying key of a circuit whose key is loaded."""
        if (key := self._executor.verifying_key(circuit)) is None:
            raise InputError(f"the key of {circuit} is not loaded")
        return key

    # Watching

    def listen(self, listener: Callable[[EngineEvent], None]) -> None:
        """The listener is called on the event loop, and must not block."""
        self._events.listeners.append(listener)

    def watch_progress(self, listener: Callable[[str, float], None]) -> None:
        """The listener hears how far a device is with its kernels or a key. It replaces any earlier one."""
        self._events.on_progress = listener

    def notice(self, level: Level, text: str) -> None:
        """Adds a line to the node's log and events."""
        self._events.notice(level, text)

    def status(self) -> Status:
        return self._reporter.status(self.state, self.catalog.names, self.readiness.faults)

    @property
    def state(self) -> NodeState:
        if self._intake.is_closed or self._dispatcher.drained.is_set():
            return "stopped"
        if self.is_draining or self.is_paused:
            return "draining" if self.is_draining else "paused"
        return "ready" if self._executor.is_up else "starting"

    def host_memory(self) -> HostStatus:
        return self._executor.monitor.host()

    def card_memory(self) -> list[tuple[int, CardMemory | None]]:
        """For each device in the status, its ordinal and its memory as CUDA gives it."""
        return self._executor.monitor.card_memory()

    async def peak_memory(self) -> tuple[int, int]:
        """The most bytes that the engine has been seen to hold, up to now, on the host and on one card."""
        await (monitor := self._executor.monitor).sample()
        return monitor.peak_host_bytes, monitor.peak_card_bytes

    async def forget_peak_card_memory(self) -> None:
        await (monitor := self._executor.monitor).sample()
        monitor.peak_card_bytes = 0

    async def copied_bytes(self) -> int:
        """How much has crossed the buses of this host's cards, since their workers started."""
        return await self._executor.monitor.copied_bytes()

    def count_hangs_of(self, process: ChildProcess[Any]) -> None:
        """Adds a transport's child process to those whose hangs the status counts."""
        self._executor.monitor.other_processes.append(process)

    def _use_settings(self, settings: Settings) -> None:
        self.settings = self._intake.settings = settings
        self._dispatcher.note_new_settings()

    async def _watch_store(self) -> None:
        error, unfinished = await self._store.watch(), len(self._queue.by_id)
        if unfinished:
            self.notice(
                "error", f"The job store may have lost unfinished jobs, of which there are {unfinished:,}"
            )
        self.tasks.fail(error)

    async def _close_on_failure(self) -> None:
        """An engine with a dead part takes no more jobs, and lets nobody wait for one."""
        error = await self.tasks.failed()
        self._intake.is_closed = True
        self._results.abandon_waiters(error)
