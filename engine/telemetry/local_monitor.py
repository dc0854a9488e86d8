"""The status of this host's own devices: what is measured once a second, and what the scheduler knows."""

import asyncio
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

from engine.backends.device import CardMemory
from engine.cores import usable_cores
from engine.jobs.messages import (
    FULL_USE,
    RECENT_SECONDS,
    Bottleneck,
    Card,
    DeviceStatus,
    HostStatus,
    KeyStatus,
    StageStatus,
)
from engine.scheduling.admission import Admission
from engine.scheduling.devices import CONTEXT_BYTES, Device, DeviceKey
from engine.telemetry import sensors
from engine.telemetry.monitor import Monitor
from engine.telemetry.stats import Stats
from engine.workers.pools import WorkerPools

_HISTORY = 120


@dataclass
class _Readings:
    """The latest measurements of one device."""

    card: Card | None = None
    own_bytes: int | None = None
    cpu: tuple[float, float] | None = None
    """When the CPU back end's worker was last read, and the CPU seconds that it had used by then."""
    history: deque[float] = field(default_factory=lambda: deque(maxlen=_HISTORY))


def occupied_device(name: str, histories: list[list[float]]) -> Bottleneck:
    """Goes by the device's measured use, since it can hold a partition and still be idle."""
    recent = [share for history in histories for share in history[-RECENT_SECONDS:]]
    if not recent:
        why = f"The {name} has work. There is no reading of its use."
    elif (share := sum(recent) / len(recent)) >= FULL_USE:
        why = f"The {name} is {share:.0%} busy, as it should be. More hardware would be faster."
    else:
        why = f"The {name} has work, but was only {share:.0%} busy over the last {RECENT_SECONDS} s."
    return Bottleneck("device", why, None)


class LocalMonitor(Monitor):
    """The monitor of an executor that proves on this host."""

    def __init__(self, pools: WorkerPools, stats: Stats, admission: Admission) -> None:
        super().__init__(pools, stats)
        self._admission, self._ledger, self._devices = admission, admission.ledger, admission.ledger.devices
        self._readings: dict[Device, _Readings] = defaultdict(_Readings)
        self._cores = usable_cores()

    async def sample(self) -> None:
        await self._sample_host([device.worker for device in self._devices], self.host().slot_bytes)
        for device in list(self._devices):
            await (self._sample_card(device) if device.is_card else self._sample_cpu(device))

    def host(self) -> HostStatus:
        slots = [(device, slot) for device in self._devices for slot in device.slots]
        keys = [key for device in self._devices for key in device.keys.values() if key.is_loaded]
        return HostStatus(
            budget_bytes=self._ledger.host_budget,
            reserved_bytes=self._ledger.on_host(),
            used_bytes=self.used_bytes,
            pinned_bytes=sum(slot.size for device, slot in slots if device.is_card)
            + sum(key.pinned_bytes for key in keys),
            slot_bytes=sum(slot.size for _, slot in slots),
            slots=self._ledger.slots * len(self._devices),
            slots_in_use=len(self._ledger.reservations),
            hangs=self._hangs([device.worker for device in self._devices]),
        )

    def devices(self) -> list[DeviceStatus]:
        return [self._device(device) for device in self._devices]

    def card_memory(self) -> list[tuple[int, CardMemory | None]]:
        return [
            (each.ordinal, each.description.memory if each.description else None) for each in self._devices
        ]

    async def copied_bytes(self) -> int:
        running = [device for device in self._devices if device.worker.is_up]
        for device in running:
            await device.refresh()
        return sum(device.description.copied_bytes for device in running if device.description)

    def devices_up(self) -> int:
        return sum(device.worker.is_up for device in self._devices)

    def stages(self, queued: int) -> list[StageStatus]:
        devices = self._devices
        working = sum(bool(device.computing) for device in devices)
        ready = sum(each.step in ("ready", "key_load") for device in devices for each in device.active)
        pids = [device.worker.pid for device in devices if device.worker.pid]
        return [
            self._queue_stage(queued),
            self._pool_stage("synthesis", self._pools.synthesis),
            StageStatus("device", working, len(devices), ready, self._stats.per_minute("device"), pids),
            self._pool_stage("verification", self._pools.verification),
        ]

    def bottleneck(self, queued: int, has_work: bool) -> Bottleneck | None:
        if not has_work:
            return None
        queue, synthesis, device, verification = self.stages(queued)
        loading = [key for each in self._devices for key in each.keys.values() if key.is_loading]
        name = "GPU" if any(each.is_card for each in self._devices) else "CPU back end"
        if not self.devices_up():
            return Bottleneck("device", "No device is running.", None)
        if device.busy == device.capacity:
            return occupied_device(name, [list(self._readings[each].history) for each in self._devices])
        if loading:
            why = f"The {name} waits for the key of {loading[0].circuit} to load."
            return Bottleneck("device", why, "preload")
        if self._admission.shortage:
            why = f"The {name} waits for memory for the next partition."
            return Bottleneck("memory", why, self._admission.shortage)
        if verification.waiting:
            why = "Proofs wait to be verified, and hold their slots."
            return Bottleneck("verification", why, "pipeline.slots")
        if synthesis.waiting:
            why = f"The {name} waits for witnesses, and every synthesis worker is busy."
            return Bottleneck("synthesis", why, "pipeline.synthesis_workers")
        if queue.busy >= queue.capacity:
            return Bottleneck("queue", f"The {name} waits, and every slot is taken.", "pipeline.slots")
        if queue.waiting or synthesis.busy:
            return Bottleneck("synthesis", f"The {name} waits while the next job is prepared.", None)
        return Bottleneck("queue", f"There are too few jobs to keep the {name} busy.", None)

    def _device(self, device: Device) -> DeviceStatus:
        worker, readings = device.worker, self._readings[device]
        key_bytes = sum(key.device_bytes for key in device.keys.values() if key.is_loaded)
        own = self._own_bytes(device)
        return DeviceStatus(
            lane=device.lane,
            name=device.description.name if device.description else device.lane,
            state="ready" if worker.is_up else "failed" if worker.error else "starting",
            error=str(worker.error) if worker.error else None,
            pid=worker.pid,
            card=readings.card,
            budget_bytes=device.capacity if device.is_card else self._ledger.host_budget,
            key_bytes=key_bytes,
            buffer_bytes=max(0, own - key_bytes),
            other_bytes=max(0, (readings.card.used_bytes or 0) - own) if readings.card else 0,
            history=list(readings.history),
            current=[(partition.job_id, partition.index) for partition in device.computing],
            keys=[self._key(key) for key in device.keys.values()],
        )

    def _key(self, key: DeviceKey) -> KeyStatus:
        task, progress = key.progress or (None, None)
        return KeyStatus(
            key.circuit,
            "resident" if key.is_loaded else "loading" if key.is_loading else "reserved",
            key.device_bytes,
            key.plan.pinned,
            key.footprint.points - key.plan.resident - key.plan.pinned,
            sum(reservation.key is key for reservation in self._ledger.reservations),
            task,
            progress,
            prepared=key.prepared is not None,
        )

    def _own_bytes(self, device: Device) -> int:
        """What the device's worker holds: as measured if that can be done, and else as CUDA's pool says."""
        readings, memory = self._readings[device], device.description and device.description.memory
        if readings.own_bytes is not None or not memory:
            return readings.own_bytes or 0
        return min(memory.total - memory.free, memory.pooled + CONTEXT_BYTES)

    async def _sample_card(self, device: Device) -> None:
        if device.description and device.description.uuid:
            # A host with no card never needs NVML's bindings.
            from engine.telemetry.cards import read_card

            readings = self._readings[device]
            card, readings.own_bytes = await asyncio.to_thread(
                read_card, device.description.uuid, device.worker.pid
            )
            readings.card = card
            readings.history += [] if card.utilisation is None else [card.utilisation]
            self.peak_card_bytes = max(self.peak_card_bytes, self._own_bytes(device))

    async def _sample_cpu(self, device: Device) -> None:
        readings, now, pid = self._readings[device], time.monotonic(), device.worker.pid
        before, seconds = readings.cpu, sensors.cpu_seconds(pid) if pid else None
        readings.cpu = None if seconds is None else (now, seconds)
        readings.own_bytes = sensors.private_bytes([pid] if pid else [])
        if before and seconds is not None and now > before[0]:
            share = (seconds - before[1]) / (now - before[0]) / self._cores
            readings.history.append(round(min(max(share, 0), 1), 3))
