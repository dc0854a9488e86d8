"""Sizing keys, loading them ahead of need, and evicting them on request."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from engine.concurrency.rank import BackgroundRequest, Waiter
from engine.concurrency.tasks import Notify, TaskOwner, all_of
from engine.concurrency.waiting import WaitQueue
from engine.config import Memory
from engine.errors import BudgetError, DeviceError, InputError, KeyInUseError, WorkerLostError, as_cuzk_error
from engine.groth16.plan import Footprint
from engine.jobs.messages import StandingFault
from engine.scheduling.admission import Admission, PreemptedError
from engine.scheduling.devices import Device, DeviceKey
from engine.scheduling.reservations import Proposal, ResourceRequest
from engine.scheduling.supervisor import DeviceSupervisor

_RECENT_SECONDS = 60
"""A preloaded key that was evicted stays away this long, and does not displace one used within this time."""
_RETRY_SECONDS = 30


class KeyCache:
    """The keys on this host's devices. Admission loads and evicts those that partitions need."""

    def __init__(
        self,
        supervisor: DeviceSupervisor,
        admission: Admission,
        attempts: int,
        tasks: TaskOwner,
        notify: Notify,
    ) -> None:
        self._supervisor, self._admission, self._attempts = supervisor, admission, attempts
        self._tasks, self._notify = tasks, notify
        self._footprints: dict[str, Footprint] = {}
        self._sizing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.waiting_for_device = WaitQueue()
        self._restoring: set[tuple[Device, str]] = set()
        self._failures: dict[tuple[Device, str], str] = {}
        """Why a circuit's key last failed to load on a device."""

    def is_loaded(self, circuit: str) -> bool:
        return self.verifying_key(circuit) is not None

    def verifying_key(self, circuit: str) -> bytes | None:
        """The packed verifying key of a loaded proving key."""
        keys = (device.keys[circuit] for device in self._supervisor.devices if circuit in device.keys)
        loads = (key.loading for key in keys if key.loading and key.is_loaded)
        return next((load.result() for load in loads if not load.exception()), None)

    async def footprint(self, waiter: Waiter, circuit: str) -> Footprint:
        """The memory that a circuit needs, which only a running back end can work out."""

        def running_device() -> Device | None:
            waiter.waiting = self._supervisor.why_none()
            return next(iter(self._supervisor.running), None)

        failures = 0
        while circuit not in self._footprints:
            device = await self.waiting_for_device.wait(waiter, running_device)
            try:
                waiter.waiting = f"waiting for {device.lane} to size {circuit}"
                # Jobs that wait for the same answer go on in the order in which they asked.
                async with self._sizing[circuit]:
                    if circuit not in (known := self._footprints):
                        known[circuit] = await device.footprint(circuit)
            except WorkerLostError:
                if (failures := failures + 1) >= self._attempts:
                    raise
            finally:
                waiter.waiting = None
        return self._footprints[circuit]

    async def preload(self, circuit: str) -> bytes:
        """Loads a key on every device that can use it, to be evicted last, and gives its verifying key."""
        footprint = await self.footprint(waiter := BackgroundRequest(), circuit)
        if not (devices := self._supervisor.running):
            self._admission.preloaded.add(circuit)
            raise DeviceError(f"{self._supervisor.why_none()}. The key will load once one is running")
        least = ResourceRequest(waiter, circuit, footprint).least_on_device
        # If no card is large enough, each is tried, so that the error gives the sizes.
        devices = [device for device in devices if device.capacity >= least] or devices
        keys = await all_of(self._load(device, circuit) for device in devices)
        self._admission.preloaded.add(circuit)
        return keys[0]

    def check_could_fit(self, circuit: str, memory: Memory | None = None) -> None:
        """As the ledger's check, for one partition. A circuit that has not been sized yet passes."""
        if footprint := self._footprints.get(circuit):
            synthesis = self._supervisor.catalog.synthesis_bytes(circuit)
            request = ResourceRequest(BackgroundRequest(), circuit, footprint, synthesis_bytes=synthesis)
            self._admission.ledger.check_could_fit(request, memory)

    def faults(self) -> list[StandingFault]:
        """One for each preloaded key under which no partition fits the budgets, or whose last load failed."""
        self._failures = {
            (device, circuit): why
            for (device, circuit), why in self._failures.items()
            if not ((key := device.keys.get(circuit)) and key.is_loaded)
        }
        faults = []
        for circuit in sorted(self._admission.preloaded):
            try:
                self.check_could_fit(circuit)
            except BudgetError as error:
                faults.append(StandingFault("budget", str(error)))
            faults += [
                StandingFault("key", f"the key of {circuit} cannot load on {device.lane}: {why}", circuit)
                for device in self._supervisor.devices
                if (why := self._failures.get((device, circuit)))
            ]
        return faults

    def make_permanent(self, circuit: str) -> None:
        self._admission.preloaded.add(circuit)
        self._admission.ledger.permanent.add(circuit)

    def restore(self) -> None:
        """Starts to load each preloaded key that a device has lost, by an eviction or with its worker."""
        for device in self._supervisor.running:
            for circuit in self._admission.preloaded - device.keys.keys():
                if (device, circuit) not in self._restoring:
                    self._restoring.add((device, circuit))
                    self._tasks.spawn(f"restore {circuit}", self._restore(device, circuit))

    def stop_preloading(self, circuit: str) -> None:
        if circuit not in self._admission.ledger.permanent:
            self._admission.preloaded.discard(circuit)

    def is_in_use(self, circuit: str) -> bool:
        return any(key not in self._admission.idle_keys(device) for device, key in self._held(circuit))

    def forget(self, circuit: str) -> None:
        """Evicts the key, and has its circuit sized afresh."""
        self.evict(circuit)
        # The dictionary is replaced, so that the answer to a call that is under way goes to the old one.
        self._footprints = {name: sizes for name, sizes in self._footprints.items() if name != circuit}

    def evict(self, circuit: str) -> int:
        """Gives the bytes freed."""
        held = self._held(circuit)
        if self.is_in_use(circuit):
            raise KeyInUseError(f"the key of {circuit} is in use")
        self._admission.preloaded.discard(circuit)
        self._admission.ledger.permanent.discard(circuit)
        for device, key in held:
            self._admission.evict(device, key)
        return sum(key.device_bytes + key.pinned_bytes for _, key in held)

    def _held(self, circuit: str) -> list[tuple[Device, DeviceKey]]:
        return [(each, each.keys[circuit]) for each in self._supervisor.devices if circuit in each.keys]

    async def _restore(self, device: Device, circuit: str) -> None:
        pause = _RETRY_SECONDS
        try:
            while circuit in self._admission.preloaded and circuit not in device.keys and device.worker.is_up:
                try:
                    with self._noting_failure(device, circuit):
                        has_room = await self._has_room(device, circuit)
                    if has_room:
                        await self._load(device, circuit)
                    return
                except Exception as error:
                    text = f"Cannot load {circuit}: {as_cuzk_error(error)}. Trying again in {pause} s"
                    self._notify("error", text)
                    is_harmless = isinstance(error, InputError)
                await asyncio.sleep(pause)
                # A key that crashes the worker takes other jobs' work with it, so its pauses grow.
                pause = _RETRY_SECONDS if is_harmless else 2 * pause
        finally:
            self._restoring.discard((device, circuit))

    async def _has_room(self, device: Device, circuit: str) -> bool:
        """Whether the key fits without displacing one that is preloaded or may soon be needed again."""
        request, admission, ledger = (
            await self._request(device, circuit),
            self._admission,
            self._admission.ledger,
        )
        recently = time.monotonic() - _RECENT_SECONDS
        if admission.evicted_at.get((device, circuit), recently) > recently:
            return False
        idle = admission.idle_keys(device)
        stale = [key for key in idle if key.circuit not in admission.preloaded and key.last_used < recently]
        added = Proposal(
            request, device, DeviceKey(circuit, request.footprint, ledger.best_plan(request, device, 0))
        )
        key_bytes = added.key.idle_bytes + sum(k.idle_bytes for k in device.keys.values() if k not in stale)
        return (
            key_bytes <= device.idle_key_bytes
            and (not device.is_card or ledger.on_device(device, stale, added) <= device.available)
            and ledger.on_host(stale, added) <= ledger.host_budget
        )

    async def _request(self, device: Device, circuit: str) -> ResourceRequest:
        footprint = await self.footprint(waiter := BackgroundRequest(), circuit)
        return ResourceRequest(waiter, circuit, footprint, device=device)

    async def _load(self, device: Device, circuit: str) -> bytes:
        while True:
            with self._noting_failure(device, circuit), suppress(PreemptedError):
                async with self._admission.admit(await self._request(device, circuit)) as reservation:
                    verifying_key = await device.load(reservation.key)
                    self._failures.pop((device, circuit), None)
                    return verifying_key

    @contextmanager
    def _noting_failure(self, device: Device, circuit: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # `faults` looks at the budgets afresh each time, since a reload may raise them.
            if not isinstance(error, BudgetError):
                self._failures[device, circuit] = str(as_cuzk_error(error))
            raise
