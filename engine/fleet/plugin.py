"""A worker's part in a fleet: it proves the partitions that Dask brings, on a local executor."""

import asyncio
import hashlib
import itertools
import secrets
from typing import Any

import distributed
import msgspec

from engine import clock
from engine.concurrency.tasks import TaskOwner, first_of
from engine.concurrency.waiting import Changes
from engine.config import Settings
from engine.errors import InputError, UnusableKeyError, as_cuzk_error
from engine.fleet.protocol import PLUGIN, Assignment, Outcome, WorkerReport, digest_of
from engine.jobs.job import Partition
from engine.jobs.messages import WorkerStatus
from engine.jobs.spool import in_memory
from engine.pipeline.executor import PartitionTask, ProvedPartition
from engine.pipeline.local import LocalExecutor
from engine.pipeline.readiness import Readiness
from engine.pipeline.reload import Reloader
from engine.telemetry.events import EventBus
from engine.telemetry.trace import Trace
from engine.version import VERSION
from engine.workers.classes import WorkerClasses


class ProverPlugin(distributed.WorkerPlugin):  # type: ignore[misc]
    """Proves assignments. It outlives each connection, so keys stay loaded while a coordinator restarts."""

    name = PLUGIN

    def __init__(self, settings: Settings, classes: WorkerClasses | None = None) -> None:
        self.settings, self.events, self.is_leaving = settings, EventBus(), False
        self.tasks = TaskOwner(self.events.notice)
        self.executor = LocalExecutor(settings, classes or WorkerClasses(), self.events, self.tasks)
        self._id, self._report_numbers = secrets.token_hex(8), itertools.count()
        self._assigned: dict[str, tuple[Partition, asyncio.Event]] = {}
        """By its task's id, each assignment's partition and an event that makes the worker give it back."""
        self._ends = Changes()
        self._circuits: dict[str, str] = {}
        """By its task's id, each assignment's circuit."""
        self._readiness = Readiness(self.executor, self.events.notice)
        self.reloader = Reloader(self.executor, self.tasks, self.events.notice, self._circuits.values)

    @property
    def seats(self) -> int:
        """One more than the slots of each device, so that an input arrives before its slot is free."""
        return (self.executor.slots + 1) * len(self.executor.supervisor.devices)

    async def start(self) -> None:
        await self.executor.start()
        self._readiness.start(self.tasks)
        await self.executor.ready_for_critical_jobs()
        # The other keys load after the worker has joined, so that no critical job waits for them.
        self.tasks.spawn("preload", self.executor.ready())

    async def stop(self) -> None:
        for _, unwanted in self._assigned.values():
            unwanted.set()
        await self.tasks.stop()
        await self._ends.until(lambda: not self._assigned)
        await self.executor.close()

    async def prove(self, assignment: Assignment) -> Outcome:
        began, unwanted = clock.now(), asyncio.Event()
        partition = Partition(assignment.job_id, assignment.partition, assignment)
        trace = Trace(assignment.job_id, [], self.events, began, assignment.partition)
        self._assigned[assignment.task_id] = partition, unwanted
        self._circuits[assignment.task_id] = assignment.circuit
        try:
            proved = await first_of(self._prove(assignment, partition, trace), self._give_back(unwanted))
        except Exception as error:
            shown = as_cuzk_error(error).with_traceback(None)
            return Outcome(self._id, began, clock.now(), trace.spans, error=shown)
        finally:
            self._assigned.pop(assignment.task_id, None)
            self._circuits.pop(assignment.task_id, None)
            self._ends.announce()
        if not proved:
            return Outcome(self._id, began, clock.now(), trace.spans)
        digests = hashlib.sha256(proved.verifying_key).digest(), digest_of(proved.public_inputs)
        return Outcome(self._id, began, clock.now(), trace.spans, proved.proof, *digests)

    def transition(self, key: str, start: str, finish: str, **_: Any) -> None:
        """Dask calls this as a task changes state. It would let a task that nobody wants any more run on."""
        if finish == "released" and key in self._assigned:
            self._assigned[key][1].set()

    def report(self) -> bytes:
        monitor, error = self.executor.monitor, self.executor.error
        status = WorkerStatus(
            name=self.settings.node_name,
            state="no_device" if error else "leaving" if self.is_leaving else "ready",
            why=str(error) if error else None,
            seats=self.seats,
            partitions=len(self._assigned),
            host=monitor.host(),
            devices=monitor.devices(),
            faults=self._readiness.faults,
        )
        steps = {key: (partition.step, partition.waiting) for key, (partition, _) in self._assigned.items()}
        greeting = (self._id, status.name, VERSION, self.settings.dev)
        report = WorkerReport(*greeting, next(self._report_numbers), status, monitor.stages(0), steps)
        return msgspec.msgpack.encode(report)

    async def _prove(
        self, assignment: Assignment, partition: Partition, trace: Trace
    ) -> ProvedPartition | None:
        try:
            await self.executor.prepare(partition, assignment.circuit, trace)
        except InputError as error:
            raise UnusableKeyError(str(error)) from None
        with in_memory(assignment.excerpt.payload, [assignment.excerpt.data]) as inputs:
            return await self.executor.prove(PartitionTask(partition, assignment.circuit, inputs, trace))

    async def _give_back(self, unwanted: asyncio.Event) -> ProvedPartition | None:
        """Ends when the coordinator has recalled the partition, or when this host can no longer prove it."""
        await first_of(unwanted.wait(), self.executor.broken())
        return None


# The coordinator has Dask call the functions below on a worker.


async def prove(assignment: Assignment) -> Outcome:
    plugin: ProverPlugin = distributed.get_worker().plugins[PLUGIN]
    return await plugin.prove(assignment)


async def preload(circuit: str, dask_worker: Any) -> bytes:
    plugin: ProverPlugin = dask_worker.plugins[PLUGIN]
    plugin.executor.catalog.check(circuit)
    await plugin.executor.preload(circuit)
    return plugin.report()


async def evict(circuit: str, dask_worker: Any) -> bytes:
    plugin: ProverPlugin = dask_worker.plugins[PLUGIN]
    plugin.executor.evict(circuit)
    return plugin.report()
