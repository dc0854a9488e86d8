"""The executor that proves on this host's own devices."""

import asyncio
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager, suppress

from engine.catalog import Catalog
from engine.concurrency.rank import Waiter
from engine.concurrency.tasks import TaskOwner
from engine.config import Memory, Settings
from engine.errors import CuzkError
from engine.jobs.messages import StandingFault
from engine.pipeline.executor import Executor, PartitionTask, ProvedPartition
from engine.pipeline.local_partition import LocalPartition
from engine.scheduling.admission import Admission
from engine.scheduling.budget import (
    PROCESS_BYTES,
    host_budget,
    most_generator_workers,
    process_bytes,
    synthesis_workers,
)
from engine.scheduling.idle import IdleRelease
from engine.scheduling.key_cache import KeyCache
from engine.scheduling.resizing import BudgetChange
from engine.scheduling.supervisor import DeviceSupervisor
from engine.telemetry.events import EventBus
from engine.telemetry.local_monitor import LocalMonitor
from engine.telemetry.trace import Trace
from engine.workers.classes import WorkerClasses

_TENDING_SECONDS = 0.5
_KEY_SEARCH_SECONDS = 5


class LocalExecutor(Executor):
    """Joins this host's devices, admission and key cache. A single node and a fleet's worker both use it."""

    def __init__(
        self, settings: Settings, classes: WorkerClasses, events: EventBus, tasks: TaskOwner
    ) -> None:
        super().__init__(settings, classes, events, tasks)
        self.supervisor = supervisor = DeviceSupervisor(
            settings, self.catalog, classes.device, tasks, events.notice
        )
        supervisor.on_change = self._devices_changed
        supervisor.on_progress = lambda task, fraction: events.on_progress(task, fraction)
        self.slots = settings.pipeline.slots or (2 * settings.pipeline.batch + 1 if supervisor.is_cuda else 2)
        """How many partitions may be on their way through each device."""
        self._admission = Admission(supervisor, host_budget(settings.memory.host), self.slots, events.notice)
        self._keys = KeyCache(supervisor, self._admission, settings.pipeline.attempts, tasks, events.notice)
        self.monitor = LocalMonitor(self.pools, events.stats, self._admission)
        self._idle = IdleRelease(self._admission)
        self._budget_change = BudgetChange(supervisor, self._admission)
        self._critical_circuits: set[str] = set()
        """Those whose keys have been found."""
        self._is_ready, self._sized_for = False, 0

    async def start(self) -> None:
        self.supervisor.start()
        self._tasks.repeat("keys", _TENDING_SECONDS, self._tend_keys)
        self._tasks.repeat("key search", _KEY_SEARCH_SECONDS, self._search_again)
        await super().start()

    async def started(self) -> list[str]:
        await self.supervisor.started()
        await self.pools.started()
        return self.supervisor.backends()

    async def ready_for_critical_jobs(self) -> None:
        await self.started()
        await self._preload_critical_keys()

    async def ready(self) -> None:
        await self.ready_for_critical_jobs()
        for circuit in self.settings.preload:
            await self.preload_if_configured(circuit)
        self._is_ready = True

    @property
    def is_up(self) -> bool:
        return self._is_ready and bool(self.supervisor.running) and not self.error

    @property
    def error(self) -> CuzkError | None:
        return self.supervisor.error or super().error

    async def close(self) -> None:
        self.supervisor.close_slots()

    async def prepare(self, waiter: Waiter, circuit: str, trace: Trace) -> None:
        await self._keys.footprint(waiter, circuit)

    async def prove(self, task: PartitionTask) -> ProvedPartition:
        footprint = await self._keys.footprint(task.partition, task.circuit)
        synthesis, attempts = self.catalog.synthesis_bytes(task.circuit), self.settings.pipeline.attempts
        if synthesis and self.supervisor.is_cuda:
            self._add_workers_for_waiters()
        return await LocalPartition(task, footprint, synthesis, self._admission, self.pools, attempts).prove()

    def host_memory(self, waiter: Waiter, size: int) -> AbstractAsyncContextManager[None]:
        return self._admission.admit_on_host(waiter, size)

    def rerank(self) -> None:
        super().rerank()
        self._admission.queue.wake()

    def is_loaded(self, circuit: str) -> bool:
        return self._keys.is_loaded(circuit)

    def verifying_key(self, circuit: str) -> bytes | None:
        return self._keys.verifying_key(circuit)

    async def preload(self, circuit: str) -> None:
        if circuit in self._critical_circuits:
            self._keys.make_permanent(circuit)
        await self.pools.prepare(circuit, await self._keys.preload(circuit))

    async def preload_if_configured(self, circuit: str) -> None:
        try:
            await super().preload_if_configured(circuit)
        except CuzkError:
            # The key cache tries it again, and it is a standing fault meanwhile.
            if circuit in self.settings.preload:
                self._admission.preloaded.add(circuit)
            raise

    def stop_preloading(self, circuit: str) -> None:
        self._keys.stop_preloading(circuit)

    def is_key_in_use(self, circuit: str) -> bool:
        return self._keys.is_in_use(circuit)

    def forget_key(self, circuit: str) -> None:
        self._keys.forget(circuit)

    def key_faults(self) -> list[StandingFault]:
        return self._keys.faults()

    async def lack_of_critical_keys(self) -> str | None:
        if await asyncio.to_thread(self.catalog.critical_circuits):
            return None
        return (
            f"{self.catalog.filecoin.parameters.folder} has no key for it. Fetch one with `cuzk params fetch`"
        )

    def check_budgets(self, settings: Settings, replaced: Collection[str]) -> None:
        kept = self._admission.preloaded - set(self.settings.preload)
        kept |= self._admission.ledger.permanent | set(settings.preload)
        for circuit in sorted(kept - set(replaced)):
            self._keys.check_could_fit(circuit, settings.memory)

    def use_budgets(self, memory: Memory) -> None:
        self._budget_change.begin(memory)

    def evict(self, circuit: str) -> int:
        return self._keys.evict(circuit)

    def use_catalog(self, catalog: Catalog) -> None:
        super().use_catalog(catalog)
        self.supervisor.use_catalog(catalog)

    def _add_workers_for_waiters(self) -> None:
        """Each new synthesis worker comes with a slot, or it would have nowhere to write."""
        pool, ledger = self.pools.synthesis, self._admission.ledger
        more = min(len(pool.queue), most_generator_workers(self.settings, ledger.host_budget) - pool.size)
        if more <= 0 or not all(worker.is_up for worker in pool.workers):
            return
        # The memory that keys and partitions have been promised is not there for a worker too.
        if (more := min(more, (ledger.host_budget - ledger.on_host()) // PROCESS_BYTES)) > 0:
            pool.grow(pool.size + more)
            ledger.process_bytes += more * PROCESS_BYTES
            ledger.slots += 0 if self.settings.pipeline.slots else more

    def _devices_changed(self) -> None:
        if (devices := len(self.supervisor.devices)) != self._sized_for:
            self._sized_for = devices
            # Workers that were added under load never stop, and so stay in the budget.
            added = max(self.pools.synthesis.size - (usual := synthesis_workers(self.settings, devices)), 0)
            self.pools.grow(usual + added, devices)
            at_start = process_bytes(self.settings, self.supervisor.is_cuda, devices)
            self._admission.ledger.process_bytes = at_start + added * PROCESS_BYTES
        self._admission.tidy()
        self._keys.waiting_for_device.wake()
        self._health.announce()

    async def _tend_keys(self) -> None:
        self._idle.check()
        self._budget_change.check()
        self._keys.restore()

    async def _search_again(self) -> None:
        if self._is_ready:
            await self._preload_critical_keys()

    async def _preload_critical_keys(self) -> None:
        """Nobody asked for these keys, so one that is unusable is reported and does not stop the node."""
        found = (
            await asyncio.to_thread(self.catalog.critical_circuits) if self.settings.preload_winning else []
        )
        for circuit in found:
            if circuit not in self._critical_circuits:
                self._critical_circuits.add(circuit)
                # The key cache tries it again, and says why it fails.
                with suppress(CuzkError):
                    await self.preload(circuit)
