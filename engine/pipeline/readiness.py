"""The standing faults of a node or a worker: what is wrong with it now, before any job has failed of it."""

import asyncio
import math

from engine import clock
from engine.concurrency.tasks import Notify, TaskOwner
from engine.errors import CuzkError, UnusableKeyError
from engine.jobs.messages import StandingFault
from engine.pipeline.executor import Executor

RELAY_SILENCE_SECONDS = 15.0
_CHECK_SECONDS = 1


class Readiness:
    """Works the list of faults out afresh every second, and logs each one as it comes and as it goes."""

    def __init__(self, executor: Executor, notify: Notify) -> None:
        self._executor, self._notify = executor, notify
        self.faults: list[StandingFault] = []
        self._grpc_since: float | None = None
        self._relay_heard = -math.inf
        self._one_at_a_time = asyncio.Lock()
        self._met_by_jobs: dict[str, str] = {}
        """The circuits' faults that only a job can show, such as a .wasm with other constraints."""

    def start(self, tasks: TaskOwner) -> None:
        tasks.repeat("readiness", _CHECK_SECONDS, self.check)

    def note_grpc_serving(self) -> None:
        """From now on Curio may call, so the node needs a WinningPoSt key, and its relay if it has one."""
        self._grpc_since = clock.now()

    def note_relay_heartbeat(self) -> None:
        self._relay_heard = clock.now()

    def note_failure(self, circuit: str | None, error: CuzkError) -> None:
        if not (circuit and isinstance(error, UnusableKeyError)):
            return
        is_known = any(fault.circuit == circuit for fault in self.faults)
        if circuit in self._executor.catalog.circom.names and not is_known:
            self._met_by_jobs[circuit] = str(error)

    def note_success(self, circuit: str | None) -> None:
        self._met_by_jobs.pop(circuit or "", None)

    def note_new_settings(self) -> None:
        self._met_by_jobs.clear()

    @property
    def is_relay_up(self) -> bool:
        return clock.now() - self._relay_heard < RELAY_SILENCE_SECONDS

    async def check(self) -> None:
        async with self._one_at_a_time:
            unusable = await asyncio.to_thread(self._executor.catalog.unusable_circuits)
            found = [*await self._winning_faults(), *self._relay_faults(), *self._executor.key_faults()]
            found += [_unusable(name, why) for name, why in unusable.items()]
            # A fault that is seen without a job also clears without one.
            for fault in found:
                self._met_by_jobs.pop(fault.circuit or "", None)
            found += [_unusable(name, why) for name, why in self._met_by_jobs.items()]
            for fault in self.faults:
                if fault not in found:
                    self._notify("info", f"No longer a fault: {fault.text}")
            for fault in found:
                if fault not in self.faults:
                    self._notify("error", f"Fault: {fault.text}")
            self.faults = found

    async def _winning_faults(self) -> list[StandingFault]:
        settings = self._executor.settings
        # Development keys are made when they are first needed.
        if self._grpc_since is None or settings.dev or not settings.preload_winning:
            return []
        if not (lack := await self._executor.lack_of_critical_keys()):
            return []
        text = f"no WinningPoSt can be proved, since {lack}. If you only seal, set preload_winning = false"
        return [StandingFault("no_winning_key", text)]

    def _relay_faults(self) -> list[StandingFault]:
        relay, since = self._executor.settings.grpc.relay, self._grpc_since
        # A relay that is running needs a moment to find a service that has just started.
        if not relay or since is None or self.is_relay_up or clock.now() - since < RELAY_SILENCE_SECONDS:
            return []
        return [
            StandingFault(
                "relay", f"the relay is silent, so Curio's calls to {relay} fail. Start `cuzk relay`"
            )
        ]


def _unusable(circuit: str, why: str) -> StandingFault:
    return StandingFault("circuit", f"{circuit} is unusable: {why}", circuit)
