"""Leaving room on an idle card for other programs, such as a sealer."""

import time

from engine.scheduling.admission import Admission
from engine.scheduling.devices import IDLE_FREE_BYTES, Device

_IDLE_SECONDS = 2


class IdleRelease:
    """Frees working memory, and then keys, until a shared card has room. Permanent keys stay."""

    def __init__(self, admission: Admission) -> None:
        self._admission, self._ledger = admission, admission.ledger
        self._released: dict[Device, float] = {}
        """When each device last gave back its working memory."""

    def check(self) -> None:
        for device in self._ledger.devices:
            last_used = max((key.last_used for key in device.keys.values()), default=0)
            is_idle = (
                not self._ledger.reservations_on(device) and time.monotonic() > last_used + _IDLE_SECONDS
            )
            if is_idle and device.is_shared and device.worker.is_up:
                self._release(device, last_used)

    def _release(self, device: Device, last_used: float) -> None:
        # Only cuzk's own share counts here, or it would evict more keys once the sealer took the room.
        for key in self._admission.idle_keys(device):
            is_over = sum(each.idle_bytes for each in device.keys.values()) > device.idle_key_bytes
            if is_over and key.idle_bytes and key.circuit not in self._ledger.permanent:
                self._admission.evict(device, key)
        memory = device.description and device.description.memory
        if memory and memory.free < IDLE_FREE_BYTES and self._released.get(device, 0) <= last_used:
            self._released[device] = time.monotonic()
            device.leave_room()
