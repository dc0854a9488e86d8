"""What partitions ask for and hold, and how much memory that adds up to."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import psutil

from engine.concurrency.rank import Waiter
from engine.config import Memory, format_size
from engine.errors import BudgetError
from engine.groth16.plan import LOADING_BYTES, Footprint, Plan
from engine.processes.shared_memory import Slot
from engine.scheduling.budget import host_budget
from engine.scheduling.devices import Device, DeviceKey, call_numbers
from engine.workers.device import DeviceCall

_PARSING_FACTOR = 4
"""The memory that reading an input takes, for each of its bytes."""
_MOST_HEADROOM = 2**30
_HEADROOM_SHARE = 16


@dataclass(eq=False)
class ResourceRequest:
    """What one partition, or one preload, needs before it can begin."""

    waiter: Waiter
    circuit: str
    footprint: Footprint
    input_bytes: int = 0
    synthesis_bytes: int = 0
    """What its witness generator takes."""
    device: Device | None = None
    """The device that it must have. None means any."""
    alone: bool = False
    """Whether it must have the device to itself, so that a crash can be blamed on the right job."""
    shortages: int = 0
    """How often a plan has proved too large, so that the next must be smaller."""

    @property
    def in_worker(self) -> int:
        """The host memory that a synthesis worker needs for it."""
        return _PARSING_FACTOR * self.input_bytes + self.synthesis_bytes

    @property
    def least_on_device(self) -> int:
        """The bytes of a card that it needs even with its whole key streamed."""
        return self.footprint.tables + self.footprint.least_work + self.footprint.witness


@dataclass(eq=False)
class Reservation:
    """The device, key and slot that a request was given. It includes working memory."""

    request: ResourceRequest
    device: Device
    key: DeviceKey
    slot: Slot
    is_critical: bool
    """Whether its request was critical when it was admitted."""
    preempt: Callable[[], None] = lambda: None
    """Makes its holder give the reservation back."""
    is_preempted: bool = False

    def new_call(self) -> DeviceCall:
        """It runs on the stream whose working memory was counted, even if its job's priority has changed."""
        rank = self.request.waiter.rank
        return DeviceCall(next(call_numbers), self.key.circuit, self.slot, rank, self.is_critical)


@dataclass(frozen=True)
class Proposal:
    """A reservation that is being considered, so that its memory can be counted before it is made."""

    request: ResourceRequest
    device: Device
    key: DeviceKey


@dataclass
class MemoryLedger:
    """Adds up the memory that reservations, keys and slots take on the host and on each card."""

    devices: list[Device]
    host_budget: int
    slots: int
    """How many partitions may be on their way through each device."""
    process_bytes: int = 0
    """What the node's processes take before any job."""
    host_only_bytes: int = 0
    """What work that needs no device holds now."""
    reservations: list[Reservation] = field(default_factory=list)
    permanent: set[str] = field(default_factory=set)
    """The circuits of critical jobs, whose keys are evicted last of all. Other plans leave room for them."""

    def reservations_on(self, device: Device) -> list[Reservation]:
        return [each for each in self.reservations if each.device is device]

    def on_host(self, without: Collection[DeviceKey | Slot] = (), added: Proposal | None = None) -> int:
        """The host memory that would be promised if `without` were freed and `added` were granted."""
        requests = [each.request for each in self.reservations] + ([added.request] if added else [])
        total = self.process_bytes + self.host_only_bytes + sum(request.in_worker for request in requests)
        for device in self.devices:
            here = added if added and added.device is device else None
            total += sum(slot.size for slot in device.slots if slot not in without)
            if device.is_card:
                total += sum(key.pinned_bytes for key in _keys(device, without, here))
                # A key with which both streams compute spills a vector for each.
                normal, critical = self._keys_by_stream(device, here)
                total += sum(key.spill_bytes for key in normal & critical)
            else:
                total += self.on_device(device, without, here)
        return total

    def on_device(self, device: Device, without: Collection[DeviceKey | Slot], added: Proposal | None) -> int:
        """As `on_host`, for one device's own memory."""
        requests = [each.request for each in self.reservations_on(device)] + (
            [added.request] if added else []
        )
        uploaded = sum(request.footprint.witness for request in requests) if device.is_card else 0
        work = sum(_work_bytes(keys) for keys in self._keys_by_stream(device, added))
        return sum(key.device_bytes for key in _keys(device, without, added)) + work + uploaded

    def _keys_by_stream(self, device: Device, added: Proposal | None) -> list[set[DeviceKey]]:
        """The keys that other work has reserved, and those that critical work has."""
        uses = [(each.key, each.is_critical) for each in self.reservations_on(device)]
        uses += [(added.key, added.request.waiter.is_critical)] if added else []
        return [{key for key, is_critical in uses if is_critical == stream} for stream in (False, True)]

    def check_could_fit(self, request: ResourceRequest, memory: Memory | None = None) -> None:
        """Raises a BudgetError if the request would not fit even with everything else freed.

        With `memory`, it goes by those settings and not by the budgets that are in force.
        """
        need = request.footprint
        on_host = self.process_bytes + need.witness + request.in_worker
        devices = [request.device] if request.device else self.devices
        cards = [
            d.capacity_under(memory.gpu if memory else d.cap) for d in devices if d.is_card and d.description
        ]
        host = host_budget(memory.host) if memory else self.host_budget
        if not cards:
            check_within(host, on_host + need.tables + need.most_work, request.circuit)
            return
        check_within(host, on_host, request.circuit)
        check_within(max(cards), request.least_on_device, request.circuit, "GPU")
        check_within(
            host, on_host + need.spill_with(max(cards) - need.tables - need.witness), request.circuit
        )

    def best_plan(self, request: ResourceRequest, device: Device, shortages: int) -> Plan:
        """How the device would prove it if its other keys were evicted, but for permanent ones."""
        need = request.footprint
        staying = [key for name, key in device.keys.items() if name in self.permanent - {request.circuit}]
        # Like the key's own tables, these keys' bytes are on the device whatever the plan.
        fixed = need.tables + sum(key.device_bytes for key in staying)
        kept_on_host = sum(key.pinned_bytes for key in staying) + _headroom(self.host_budget, shortages)
        if not device.is_card:
            room = self._host_room(request, device) - kept_on_host - fixed - need.most_work
            return Plan(_within(need.points, room), work=need.most_work)
        critical = max((key.work_bytes + key.footprint.witness for key in staying), default=0)
        room = device.available - fixed - _headroom(device.capacity, shortages, critical)
        least, most = self._work_limits(request, device)
        # The card's memory goes to these, in order: enough work that no vector is spilled, a first GiB of
        # witnesses, the rest of the ample work, a second large witness, the points, and the most work.
        if room - need.witness >= need.unspilled_work:
            least = need.unspilled_work
        first_witnesses = max(need.witness, min(self.slots * need.witness, _MOST_HEADROOM))
        work = max(least, min(need.ample_work, most, room - first_witnesses))
        room -= work + self._witnesses(need)
        # A key that had to shrink whenever the node fell idle would be loaded again for every job.
        resident = _within(int(min(need.points, device.idle_key_bytes - fixed)), room)
        work += _within(most - work, room - resident)
        host = self._host_room(request, device) - kept_on_host - need.spill_with(work)
        return Plan(resident, _within(need.points - resident, host), work)

    def least_on_device(self, request: ResourceRequest) -> int:
        """As the request's own figure, but more if the host's budget has no room for a spilled vector."""
        return request.footprint.tables + request.footprint.witness + self._least_work(request)

    def _least_work(self, request: ResourceRequest) -> int:
        need = request.footprint
        can_spill = self.process_bytes + need.witness + request.in_worker + need.spill <= self.host_budget
        return need.least_work if can_spill else need.unspilled_work

    def _work_limits(self, request: ResourceRequest, device: Device) -> tuple[int, int]:
        need, least = request.footprint, self._least_work(request)
        if request.circuit not in self.permanent:
            return least, need.most_work
        # Every other plan leaves room for a permanent key's work, and a small card has little to spare.
        share = device.capacity // _HEADROOM_SHARE - need.witness
        return least, max(need.unspilled_work, min(need.most_work, share))

    def _witnesses(self, need: Footprint) -> int:
        """Room for enough witnesses to keep a device busy."""
        return min(self.slots * need.witness, max(2 * need.witness, _MOST_HEADROOM))

    def _host_room(self, request: ResourceRequest, device: Device) -> int:
        """The host memory that is left for this device's keys."""
        synthesis = self.slots * request.in_worker
        elsewhere = sum(
            key.pinned_bytes for other in self.devices if other is not device for key in other.keys.values()
        )
        held = sum(
            key.pinned_bytes if device.is_card else key.device_bytes
            for key in device.keys.values()
            if key.is_loaded
        )
        # Where the budget is simply the size of RAM, other programs may be using much of it.
        free: int = (psutil.virtual_memory().available + held) * 9 // 10
        room = min(self.host_budget - self.process_bytes - synthesis - elsewhere, free)
        return room - self._witnesses(request.footprint)


def check_within(budget: int, needed: int, work: str, where: str = "host") -> None:
    if needed > budget:
        raise BudgetError(
            f"{work} needs at least {format_size(needed)} of {where} memory, "
            f"and the budget is {format_size(budget)}"
        )


def _keys(device: Device, without: Collection[DeviceKey | Slot], added: Proposal | None) -> set[DeviceKey]:
    return {key for key in device.keys.values() if key not in without} | ({added.key} if added else set())


def _work_bytes(keys: set[DeviceKey]) -> int:
    """A stream computes one batch at a time, so it needs only its largest space. A key may load meanwhile."""
    loading = sum(min(LOADING_BYTES, key.plan.pinned) for key in keys if not key.is_loaded)
    return max((key.work_bytes for key in keys), default=0) + (loading if len(keys) > 1 else 0)


def _headroom(whole: int, shortages: int, critical: int = 0) -> int:
    """Some of the whole for critical jobs, and a tenth more for each time that memory ran out."""
    return max(critical, min(_MOST_HEADROOM, whole // _HEADROOM_SHARE)) + shortages * whole // 10


def _within(wanted: int, room: int) -> int:
    return max(0, min(wanted, room))
