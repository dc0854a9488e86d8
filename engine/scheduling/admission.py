"""Giving a partition all that it needs at once: a device, a slot, its key and room to work.

Nothing is taken piecemeal, so no two partitions can each hold what the other waits for.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from engine.concurrency.rank import Waiter
from engine.concurrency.tasks import Notify
from engine.concurrency.waiting import WaitQueue
from engine.config import format_size
from engine.errors import DeviceError
from engine.groth16.plan import Plan
from engine.processes.shared_memory import Slot
from engine.scheduling.devices import Device, DeviceKey
from engine.scheduling.reservations import MemoryLedger, Proposal, Reservation, ResourceRequest, check_within
from engine.scheduling.supervisor import DeviceSupervisor


class PreemptedError(Exception):
    """A reservation was taken away for a critical job. Its holder should ask again."""


class Admission:
    """Grants requests in order of rank, and evicts idle keys and slots to make room for them."""

    def __init__(self, supervisor: DeviceSupervisor, host_budget: int, slots: int, notify: Notify) -> None:
        self._supervisor, self._devices, self._notify = supervisor, supervisor.devices, notify
        self.ledger = MemoryLedger(supervisor.devices, host_budget, slots)
        self.preloaded: set[str] = set()
        """The circuits whose keys are evicted last."""
        self.evicted_at: dict[tuple[Device, str], float] = {}
        self.queue = WaitQueue()
        self.shortage: str | None = None
        """The setting that holds back the first request, if a lack of memory does."""

    @asynccontextmanager
    async def admit(self, request: ResourceRequest) -> AsyncIterator[Reservation]:
        """Holds a reservation. If a critical job takes it, the block is cancelled with a PreemptedError."""
        self.ledger.check_could_fit(request)
        try:
            reservation = await self.queue.wait(
                request.waiter, lambda: self._attempt(request), lambda: self._stands_aside(request)
            )
        finally:
            self.shortage = None
        try:
            # A timeout that is set to expire at once cancels just this block, and not the whole task.
            async with asyncio.timeout(None) as scope:
                reservation.preempt = lambda: scope.reschedule(0)
                yield reservation
        except TimeoutError:
            raise PreemptedError from None
        finally:
            self.ledger.reservations.remove(reservation)
            reservation.key.last_used = time.monotonic()
            self.tidy()

    @asynccontextmanager
    async def admit_on_host(self, waiter: Waiter, size: int) -> AsyncIterator[None]:
        """Holds host memory alone, for an aggregation."""

        def attempt() -> bool | None:
            self.shortage = None
            check_within(self.ledger.host_budget, self.ledger.process_bytes + size, "its aggregation")
            return self._make_room_on_host(waiter, None, self._idle(waiter, None, None), [], size) or None

        try:
            await self.queue.wait(waiter, attempt)
        finally:
            self.shortage = None
        self.ledger.host_only_bytes += size
        try:
            yield
        finally:
            self.ledger.host_only_bytes -= size
            self.queue.wake()

    def tidy(self) -> None:
        """Forgets keys that nobody will load and surplus slots, and lets the first request try again."""
        for device in self._devices:
            for key in self.idle_keys(device):
                if not key.is_loaded:
                    device.evict(key)
            for slot in self.idle_slots(device)[: -2 * self.ledger.slots]:
                device.drop(slot)
        self.queue.wake()

    def idle_keys(self, device: Device, even_loading: bool = False) -> list[DeviceKey]:
        """The keys that no partition holds, in the order in which to evict them."""
        used, permanent = {reservation.key for reservation in self.ledger.reservations}, self.ledger.permanent
        idle = [
            key for key in device.keys.values() if key not in used and (even_loading or not key.is_loading)
        ]
        return sorted(
            idle, key=lambda key: (key.circuit in permanent, key.circuit in self.preloaded, key.last_used)
        )

    def evict(self, device: Device, key: DeviceKey) -> None:
        device.evict(key)
        self.evicted_at[device, key.circuit] = time.monotonic()
        self._notify("info", f"Evicted {key.circuit} from {device.lane}")

    def _evictable(self, device: Device, waiter: Waiter, wanted: DeviceKey | None) -> list[DeviceKey]:
        """A critical job cuts another key's load short. A permanent key goes only while nothing runs."""
        return [
            key
            for key in self.idle_keys(device, even_loading=waiter.is_critical)
            if key is not wanted
            and (key.circuit not in self.ledger.permanent or not self.ledger.reservations)
        ]

    def _usable(self, request: ResourceRequest) -> list[Device]:
        return [device for device in self._supervisor.running if request.device in (None, device)]

    def _stands_aside(self, request: ResourceRequest) -> bool:
        """Whether others may pass the request, because holding them back would bring its turn no nearer."""
        return self._no_card_has_room(request) or self._waits_for_its_key(request)

    def _no_card_has_room(self, request: ResourceRequest) -> bool:
        """Whether each card that the request may use is too small or too full, whatever cuzk frees."""
        devices = self._usable(request)
        return bool(devices) and all(
            device.is_card and device.available < self.ledger.least_on_device(request) for device in devices
        )

    def _waits_for_its_key(self, request: ResourceRequest) -> bool:
        """Whether it is critical, and all the slots that it could have are held until its key has loaded."""
        if not request.waiter.is_critical or not (devices := self._usable(request)):
            return False
        return all(
            (key := device.keys.get(request.circuit))
            and not key.is_loaded
            and self._slots_taken(request, device) >= self.ledger.slots
            for device in devices
        )

    def _slots_taken(self, request: ResourceRequest, device: Device) -> int:
        """Critical work has slots of its own, and does not count those that wait for another key's load."""
        held = self.ledger.reservations_on(device)
        if not request.waiter.is_critical:
            return sum(not each.is_critical for each in held)
        return sum(
            each.is_critical and (each.key.is_loaded or each.key.circuit == request.circuit) for each in held
        )

    def _attempt(self, request: ResourceRequest) -> Reservation | None:
        self.shortage = None
        # A reload may have lowered a budget while the request waited, and it must not hold up the rest.
        self.ledger.check_could_fit(request)
        devices = self._usable(request)
        if request.device and not devices:
            raise DeviceError(f"the {request.device.lane} worker is not running")
        request.waiter.waiting = self._supervisor.why_none()
        devices.sort(
            key=lambda each: (len(self.ledger.reservations_on(each)), request.circuit not in each.keys)
        )
        for device in devices:
            if self._has_free_slot(request, device) and (reservation := self._fit(request, device)):
                return reservation
        if request.waiter.is_critical and self.shortage and not self._no_card_has_room(request):
            self._preempt()
        return None

    def _has_free_slot(self, request: ResourceRequest, device: Device) -> bool:
        """Whether the device has a free slot, and is not kept for a partition that must run alone."""
        held, is_critical = self.ledger.reservations_on(device), request.waiter.is_critical
        # A critical job cannot wait for the device to empty, so it runs alone only among critical ones.
        company = [each for each in held if each.is_critical or not is_critical]
        if (request.alone and company) or (not is_critical and any(each.request.alone for each in held)):
            request.waiter.waiting = f"a partition is being retried alone on {device.lane}"
            return False
        request.waiter.waiting = f"waiting for one of the {self.ledger.slots} slots of {device.lane}"
        # Only a preload names its device, and it brings no partition there.
        return bool(request.device) or self._slots_taken(request, device) < self.ledger.slots

    def _fit(self, request: ResourceRequest, device: Device) -> Reservation | None:
        """Chooses between the key as the device holds it and the key as it could be placed now."""
        held, is_critical = device.keys.get(request.circuit), request.waiter.is_critical
        shortages = max(request.shortages, held.shortages if held else 0)
        is_suspect = held is not None and held.prepared in device.suspects
        # Making a plan takes longer than the rest of an admission, and none betters one that has everything.
        is_best = held and held.plan == request.footprint.whole and held.shortages == shortages
        if (
            held
            and is_best
            and not is_suspect
            and (granted := self._first_that_fits(request, device, [held]))
        ):
            return granted
        plan = self.ledger.best_plan(request, device, shortages)
        best = DeviceKey(request.circuit, request.footprint, plan, shortages)
        if is_suspect and held not in self.idle_keys(device):
            request.waiter.waiting = f"waiting to load the plain key of {request.circuit}"
            return None
        if held is None or is_suspect:
            # A critical job would rather stream its key than wait for room.
            streamed = DeviceKey(request.circuit, request.footprint, Plan(0, work=plan.work))
            return self._first_that_fits(request, device, [best, streamed] if is_critical else [best])
        growth = best.device_bytes + best.work_bytes - held.device_bytes - held.work_bytes
        must_shrink = shortages > held.shortages and growth < 0
        ends_spill = held.spill_bytes > best.spill_bytes
        could_grow = not is_critical and (growth > request.footprint.points // 10 or ends_spill)
        if held in self.idle_keys(device):
            choices = [best, held] if must_shrink or could_grow else [held, best]
            return self._first_that_fits(request, device, choices)
        if must_shrink or could_grow:
            request.waiter.waiting = (
                f"waiting to load the key of {request.circuit} again, for the memory that is free"
            )
            return None
        return self._reserve(Proposal(request, device, held))

    def _first_that_fits(
        self, request: ResourceRequest, device: Device, keys: list[DeviceKey]
    ) -> Reservation | None:
        return next(filter(None, (self._reserve(Proposal(request, device, key)) for key in keys)), None)

    def _reserve(self, proposal: Proposal) -> Reservation | None:
        """Grants the proposal, if freeing idle keys and slots makes enough room. If not, nothing is freed."""
        request, device, key, ledger = proposal.request, proposal.device, proposal.key, self.ledger
        size = request.footprint.witness
        slot = next((slot for slot in reversed(self.idle_slots(device)) if slot.size == size), None)
        idle, evictable = self._idle(request.waiter, key, slot), self._evictable(device, request.waiter, key)
        # A device holds one key for each circuit, so a new placement replaces the old.
        freed: list[DeviceKey | Slot] = []
        if (placed := device.keys.get(key.circuit, key)) is not key:
            freed, idle[placed] = [placed], device

        while device.is_card and (needed := ledger.on_device(device, freed, proposal)) > device.available:
            if not (more := [other for other in evictable if other not in freed]):
                others = device.capacity - device.available
                cause = f", since other processes hold {format_size(others)} of it" if others else ""
                self._note_shortage(
                    request.waiter, "memory.gpu", f"memory on {device.lane}", needed, device.available, cause
                )
                return None
            freed.append(more[0])
        if not self._make_room_on_host(request.waiter, proposal, idle, freed, 0 if slot else size):
            return None
        if slot is None:
            device.slots.append(slot := Slot.create(size))
        device.keys[key.circuit] = key
        ledger.reservations.append(Reservation(request, device, key, slot, request.waiter.is_critical))
        return ledger.reservations[-1]

    def _idle(
        self, waiter: Waiter, key: DeviceKey | None, slot: Slot | None
    ) -> dict[DeviceKey | Slot, Device]:
        """What may be freed for a waiter that wants this key and slot, in the order in which to free it."""
        idle: dict[DeviceKey | Slot, Device] = {
            other: owner for owner in self._devices for other in self.idle_slots(owner) if other != slot
        }
        return idle | {
            other: owner for owner in self._devices for other in self._evictable(owner, waiter, key)
        }

    def _make_room_on_host(
        self,
        waiter: Waiter,
        proposal: Proposal | None,
        idle: dict[DeviceKey | Slot, Device],
        freed: list[DeviceKey | Slot],
        extra: int,
    ) -> bool:
        """Frees `freed`, and more until the proposal and `extra` bytes fit. Otherwise it frees nothing."""
        ledger = self.ledger
        on_host = [
            i for i, owner in idle.items() if isinstance(i, Slot) or i.pinned_bytes or not owner.is_card
        ]
        while (needed := ledger.on_host(freed, proposal) + extra) > ledger.host_budget:
            if not (rest := [item for item in on_host if item not in freed]):
                self._note_shortage(waiter, "memory.host", "host memory", needed, ledger.host_budget)
                return False
            freed.append(rest[0])
        for item in freed:
            self.evict(idle[item], item) if isinstance(item, DeviceKey) else idle[item].drop(item)
        return True

    def _note_shortage(
        self, waiter: Waiter, setting: str, what: str, needed: int, budget: int, cause: str = ""
    ) -> None:
        self.shortage = setting
        sizes = f"with it {format_size(needed)} would be in use, and there is {format_size(budget)}"
        waiter.waiting = f"waiting for {what}: {sizes}{cause}"

    def _preempt(self) -> None:
        """Frees memory for a critical partition, from one whose key is loading or else the least urgent."""
        # It goes by each job's priority now, so that no job keeps some partitions that wait for a lost one.
        candidates = [each for each in self.ledger.reservations if not each.request.waiter.is_critical]
        if not candidates or any(each.is_preempted for each in candidates):
            return
        victim = max(candidates, key=lambda each: (each.key.is_loading, each.request.waiter.rank))
        # A partition that is on the device can leave it only with the rest of its batch.
        active: set[object] = set(victim.device.active)
        for each in candidates:
            is_with_victim = victim.request.waiter in active and each.request.waiter in active
            if each is victim or is_with_victim:
                each.is_preempted = True
                each.preempt()

    def idle_slots(self, device: Device) -> list[Slot]:
        used = {reservation.slot for reservation in self.ledger.reservations}
        return [slot for slot in device.slots if slot not in used]
