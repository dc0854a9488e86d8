"""The engine's side of one device: its worker process, and the keys and slots that it holds."""

import asyncio
import functools
import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from engine.catalog import Catalog
from engine.concurrency.tasks import Notify
from engine.config import BackendName, Settings
from engine.groth16.assemble import Sums
from engine.groth16.plan import Footprint, Plan
from engine.groth16.prepared_file import FileVersion
from engine.jobs.job import Partition
from engine.processes.parent import ChildProcess
from engine.processes.shared_memory import Slot
from engine.workers.batching import StageTime
from engine.workers.device import (
    BatchBegun,
    Description,
    DeviceCall,
    DeviceWorker,
    KeyWarning,
    LoadProgress,
    PreparedKeyLoaded,
)

T = TypeVar("T")

CONTEXT_BYTES = 5 * 2**28
"""What CUDA takes on a card besides arrays: its context, and a stack for every thread."""
_MARGIN_BYTES = 2**28
IDLE_FREE_BYTES = 12 * 2**30
"""What an idle node leaves of each card, unless `memory.gpu` is set. Curio's sealer needs it for TreeRC."""
# With CUDA's context this stays under 1 GiB on a card that is too small to leave that much.
_LEAST_IDLE_KEY_BYTES = 2**28
call_numbers = itertools.count()


@dataclass(eq=False)
class DeviceKey:
    """A proving key that has memory set aside on a device, whether or not it is loaded yet."""

    circuit: str
    footprint: Footprint
    plan: Plan
    shortages: int = 0
    """How many times its plan has been made smaller because memory ran out."""
    loading: asyncio.Future[bytes] | None = None
    """Gives the verifying key. None until a partition needs the key, and again if the worker is lost."""
    prepared: FileVersion | None = None
    """The file of the prepared key, if that is what is loaded."""
    progress: tuple[str, float] | None = None
    last_used: float = field(default_factory=time.monotonic)
    number: int = field(default_factory=call_numbers.__next__)
    """Lets the engine abandon its load."""

    @property
    def device_bytes(self) -> int:
        return self.footprint.tables + self.plan.resident

    @property
    def idle_bytes(self) -> int:
        """What it holds on a device that has made room for others. See `Prover.leave_device`."""
        return self.device_bytes if self.plan.resident else 0

    @property
    def work_bytes(self) -> int:
        return self.plan.work or self.footprint.most_work

    @property
    def spill_bytes(self) -> int:
        return self.footprint.spill_with(self.work_bytes)

    @property
    def pinned_bytes(self) -> int:
        return self.plan.pinned + self.spill_bytes

    @property
    def is_loading(self) -> bool:
        return self.loading is not None and not self.loading.done()

    @property
    def is_loaded(self) -> bool:
        return self.loading is not None and self.loading.done()


class Device:
    """One card, or the CPU, as the scheduler sees it. Every call to its worker goes through here."""

    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        backend: BackendName,
        ordinal: int,
        worker_class: type[DeviceWorker],
        notify: Notify,
        suspects: set[FileVersion],
    ) -> None:
        self.ordinal, self.is_card, self._catalog = ordinal, backend == BackendName.CUDA, catalog
        self.lane = f"gpu {ordinal}" if self.is_card else "cpu"
        make = functools.partial(worker_class, settings, catalog, backend, ordinal)
        # CUDA spins while it waits, so a card's worker looks busy even when its driver hangs.
        self.worker = ChildProcess(self.lane, make, notify, must_beat=self.is_card)
        self.worker.on_message, self.worker.on_change = self._heard, self._changed
        self.on_change: Callable[[], None] = lambda: None
        """Called when its worker comes or goes, and when a key's load ends."""
        self.on_progress: Callable[[str, float], None] = lambda task, fraction: None
        self.description: Description | None = None
        self.keys: dict[str, DeviceKey] = {}
        self.suspects = suspects
        """The prepared keys that have given an invalid proof. A node's devices share one set."""
        self.slots: list[Slot] = []
        self.active: set[Partition] = set()
        """Partitions with a call in progress on this device."""
        self.active_at_crash = 0
        """How many were active at the worker's last end. A crash counts against one only if it was alone."""
        self._was_up = False
        self._proving: dict[int, Partition] = {}
        self.cap, self._notify = settings.memory.gpu, notify

    @property
    def capacity(self) -> int:
        """The bytes that arrays could take if no other process used the card."""
        return self.capacity_under(self.cap)

    def capacity_under(self, cap: int | None) -> int:
        memory = self.description and self.description.memory
        return max(0, min(cap or memory.total, memory.total) - CONTEXT_BYTES) if memory else 0

    @property
    def available(self) -> int:
        """The capacity, less what other processes hold."""
        memory = self.description and self.description.memory
        return max(0, min(self.capacity, memory.free + memory.pooled - _MARGIN_BYTES)) if memory else 0

    @property
    def is_shared(self) -> bool:
        """Whether it must make room for other programs whenever it is idle."""
        return self.is_card and not self.cap

    @property
    def idle_key_bytes(self) -> float:
        """The most that its keys may hold while it is idle."""
        if not self.is_shared:
            return math.inf
        return max(_LEAST_IDLE_KEY_BYTES, self.capacity - IDLE_FREE_BYTES - _MARGIN_BYTES)

    @property
    def computing(self) -> list[Partition]:
        return [partition for partition in self._proving.values() if partition.step == "device"]

    def use_catalog(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.worker.send(DeviceWorker.use_catalog, catalog)

    async def refresh(self) -> None:
        self.description = await self.worker.call(DeviceWorker.describe)

    async def footprint(self, circuit: str) -> Footprint:
        return await self.worker.call(DeviceWorker.footprint, circuit)

    def load(self, key: DeviceKey) -> asyncio.Future[bytes]:
        """Gives the verifying key. Callers share one load, which goes on even if they are cancelled."""

        def ended(loading: asyncio.Future[bytes]) -> None:
            key.progress = None
            if loading.exception() and key.loading is loading:
                key.loading = None
            self.on_change()

        if key.loading is None:
            suspects = frozenset(self.suspects)
            key.loading = self.worker.call(DeviceWorker.load, key.number, key.circuit, key.plan, suspects)
            key.loading.add_done_callback(ended)
        return asyncio.shield(key.loading)

    def pass_over(self, circuit: str, file: FileVersion) -> None:
        """Stops the node from using a prepared key. Admission replaces each copy that is loaded."""
        if file not in self.suspects:
            self.suspects.add(file)
            command = self._catalog.filecoin.prepared.command(circuit)
            self._notify(
                "warning",
                f"{file.path}: gave an invalid proof of a good witness on {self.lane}. Proving from the "
                f"plain key, which is slower. Remove the file, and make it again with {command}",
            )

    def evict(self, key: DeviceKey) -> None:
        del self.keys[key.circuit]
        self.worker.send(DeviceWorker.unload, key.number, key.circuit)

    def limit_memory(self) -> None:
        if self.is_card:
            self.worker.send(DeviceWorker.limit_memory, max(self.capacity, 1))

    def release_memory(self) -> None:
        self.worker.send(DeviceWorker.release_memory)

    def leave_room(self) -> None:
        self.worker.send(DeviceWorker.leave_room)

    def drop(self, slot: Slot) -> None:
        self.slots.remove(slot)
        self.worker.send(DeviceWorker.drop_slot, slot.number)
        slot.close()

    async def prove(self, partition: Partition, call: DeviceCall) -> tuple[Sums, list[StageTime]]:
        self._proving[call.number] = partition
        try:
            return await self._await_or_abandon(call, self.worker.call(DeviceWorker.prove, call))
        finally:
            del self._proving[call.number]

    async def check_witness(self, call: DeviceCall, sums: Sums) -> None:
        await self._await_or_abandon(call, self.worker.call(DeviceWorker.check_witness, call, sums))

    async def _await_or_abandon(self, call: DeviceCall, answer: asyncio.Future[T]) -> T:
        """Even if cancelled, this returns only when the worker has let go of the slot and the key."""
        try:
            return await answer
        except asyncio.CancelledError:
            self.worker.send(DeviceWorker.abandon, call.number)
            await self.worker.settle(answer)
            raise

    def _heard(self, message: object) -> None:
        match message:
            case Description():
                self.description = message
            case BatchBegun(numbers):
                for partition in filter(None, map(self._proving.get, numbers)):
                    partition.step, partition.waiting = "device", None
            case KeyWarning(text):
                self._notify("warning", text)
            case PreparedKeyLoaded(number, name, file):
                if (key := self.keys.get(name)) and key.number == number:
                    key.prepared = file
                    self._notify("info", f"Loaded {name} on {self.lane} from the prepared key {file.path}")
            case LoadProgress(circuit, task, fraction):
                if key := self.keys.get(circuit or ""):
                    key.progress = task, fraction
                self.on_progress(task, fraction)

    def _changed(self) -> None:
        if self.worker.is_up:
            self.use_catalog(self._catalog)
            self.limit_memory()
        elif self._was_up:
            self.active_at_crash = len(self.active)
            for key in self.keys.values():
                key.loading = key.prepared = None
        self._was_up = self.worker.is_up
        self.on_change()
