"""Changing the memory budgets of a running node."""

from engine.config import Memory
from engine.scheduling.admission import Admission
from engine.scheduling.budget import host_budget
from engine.scheduling.devices import Device
from engine.scheduling.supervisor import DeviceSupervisor


class BudgetChange:
    """New partitions get a new budget at once. Those under way keep their memory until they end."""

    def __init__(self, supervisor: DeviceSupervisor, admission: Admission) -> None:
        self._supervisor, self._admission, self._ledger = supervisor, admission, admission.ledger
        self._unsettled: set[Device] = set()
        """The devices that may still hold more than the budgets allow."""

    def begin(self, memory: Memory) -> None:
        self._ledger.host_budget = host_budget(memory.host)
        self._supervisor.use_cap(memory.gpu)
        self._unsettled = set(self._supervisor.devices)
        self.check()

    def check(self) -> None:
        for device in list(self._unsettled):
            self._free_surplus(device)
            # A card's own limit would fail the allocations of partitions that were admitted before.
            if not self._is_over(device) or not self._ledger.reservations_on(device):
                device.limit_memory()
                device.release_memory()
                self._unsettled.remove(device)
            self._admission.queue.wake()

    def _free_surplus(self, device: Device) -> None:
        for slot in self._admission.idle_slots(device):
            if self._is_host_over():
                device.drop(slot)
        for key in self._admission.idle_keys(device):
            is_on_host = key.pinned_bytes or not device.is_card
            if key.circuit not in self._ledger.permanent and (
                self._is_card_over(device) or (is_on_host and self._is_host_over())
            ):
                self._admission.evict(device, key)

    def _is_over(self, device: Device) -> bool:
        return self._is_card_over(device) or self._is_host_over()

    def _is_card_over(self, device: Device) -> bool:
        return device.is_card and self._ledger.on_device(device, (), None) > device.capacity

    def _is_host_over(self) -> bool:
        return self._ledger.on_host() > self._ledger.host_budget
