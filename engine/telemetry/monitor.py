"""What every executor reports of its memory, its devices and the load on each stage."""

import asyncio
import os
from abc import ABC, abstractmethod
from typing import Any, Literal

from engine.backends.device import CardMemory
from engine.jobs.messages import Bottleneck, DeviceStatus, HostStatus, StageStatus, WorkerStatus
from engine.processes.parent import ChildProcess
from engine.processes.pool import Pool
from engine.telemetry import sensors
from engine.telemetry.stats import Stats
from engine.workers.pools import WorkerPools


class Monitor(ABC):
    """An executor's part of the node's status. `queued` is always the number of jobs that have not begun."""

    def __init__(self, pools: WorkerPools, stats: Stats) -> None:
        self._pools, self._stats = pools, stats
        self.used_bytes = self.peak_host_bytes = self.peak_card_bytes = 0
        self.other_processes: list[ChildProcess[Any]] = []
        """Child processes that are not the executor's, such as the embedded broker."""

    @abstractmethod
    async def sample(self) -> None:
        """Takes the readings that can block. The other methods use the latest."""

    @abstractmethod
    def host(self) -> HostStatus: ...

    @abstractmethod
    def devices_up(self) -> int: ...

    @abstractmethod
    def stages(self, queued: int) -> list[StageStatus]:
        """The queue, synthesis, the devices and verification, in that order."""

    @abstractmethod
    def bottleneck(self, queued: int, has_work: bool) -> Bottleneck | None: ...

    def devices(self) -> list[DeviceStatus]:
        """This host's own devices."""
        return []

    def card_memory(self) -> list[tuple[int, CardMemory | None]]:
        """For each of `devices`, its ordinal and its memory as CUDA last gave it."""
        return []

    async def copied_bytes(self) -> int:
        """Asks this host's cards how much has crossed their buses."""
        return 0

    def workers(self) -> list[WorkerStatus] | None:
        """The hosts of a fleet, or None if there is no fleet."""
        return None

    async def _sample_host(self, others: list[ChildProcess[Any]], slot_bytes: int) -> None:
        pids = [os.getpid(), *(worker.pid for worker in [*self._pools.workers, *others] if worker.pid)]
        self.used_bytes = slot_bytes + await asyncio.to_thread(sensors.private_bytes, pids)
        self.peak_host_bytes = max(self.peak_host_bytes, self.used_bytes)

    def _hangs(self, devices: list[ChildProcess[Any]]) -> int:
        return sum(each.hangs for each in [*self._pools.workers, *devices, *self.other_processes])

    def _queue_stage(self, queued: int) -> StageStatus:
        host = self.host()
        return StageStatus("queue", host.slots_in_use, host.slots, queued, self._stats.per_minute("queue"))

    def _pool_stage(self, name: Literal["synthesis", "verification"], pool: Pool[Any]) -> StageStatus:
        pids = [worker.pid for worker in pool.workers if worker.pid]
        return StageStatus(
            name, len(pool.busy), pool.size, len(pool.queue), self._stats.per_minute(name), pids
        )
