"""The workers as Dask's scheduler lists them, and what the coordinator has learnt of each."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
from distributed.scheduler import heartbeat_interval
from msgspec.structs import replace

from engine.concurrency.tasks import Notify
from engine.fleet.protocol import PLUGIN, Greeting, WorkerReport
from engine.jobs.messages import KeyStatus, WorkerState, WorkerStatus
from engine.version import VERSION

_MISSED_HEARTBEATS = 6
_SHOWN_SECONDS = 3600
_EXCLUDED_SECONDS = 300


@dataclass(eq=False)
class RemoteWorker:
    """One host of the fleet, as the coordinator knows it."""

    id: str
    name: str
    address: str | None = None
    """None once Dask has dropped it."""
    report: WorkerReport | None = None
    heartbeat: float = 0
    """The time of its last heartbeat, by the scheduler's clock."""
    heard: float = 0
    """When that heartbeat was first seen, by the coordinator's monotonic clock."""
    is_silent: bool = False
    fault: str | None = None
    """Why it is set aside."""
    excluded: dict[str, float] = field(default_factory=dict)
    """Circuits that it could not prove, each with the time until which it is given none."""
    done: int = 0
    hangs_reported: int = 0

    @property
    def state(self) -> WorkerState:
        if not self.address:
            return "gone"
        if self.fault or not self.report:
            return "set_aside"
        if self.is_silent:
            return "silent"
        return self.report.status.state if self.devices_up else "no_device"

    @property
    def devices_up(self) -> int:
        return sum(device.state == "ready" for device in self.report.status.devices) if self.report else 0

    @property
    def seats(self) -> int:
        return self.report.status.seats if self.report else 0

    @property
    def hangs(self) -> int:
        return self.report.status.host.hangs if self.report and self.report.status.host else 0

    def keys(self, circuit: str) -> Iterator[KeyStatus]:
        for device in self.report.status.devices if self.report else ():
            yield from (key for key in device.keys if key.circuit == circuit)

    def update(self, packed: bytes) -> None:
        report = msgspec.msgpack.decode(packed, type=WorkerReport)
        if not self.report or report.number > self.report.number:
            self.report = report

    def exclude(self, circuit: str) -> None:
        self.excluded[circuit] = time.monotonic() + _EXCLUDED_SECONDS

    def status(self) -> WorkerStatus:
        reported = self.report.status if self.report and self.address else WorkerStatus(name="", state="gone")
        return replace(
            reported,
            name=self.name,
            state=self.state,
            why=self.fault or reported.why,
            address=self.address,
            done=self.done,
            cannot_prove=sorted(self.excluded),
        )


class WorkerRegistry:
    """Every worker that has joined, and which of them may be given partitions."""

    def __init__(self, dev: bool, notify: Notify) -> None:
        self._dev, self._notify = dev, notify
        self.workers: dict[str, RemoteWorker] = {}
        self.ready: list[RemoteWorker] = []

    def update(self, listings: dict[str, dict[str, Any]]) -> list[RemoteWorker]:
        """Takes Dask's list, and gives the workers that have just joined. Those not cuzk's are ignored."""
        now, listed = time.monotonic(), {}
        for address, listing in sorted(listings.items(), key=lambda item: item[1]["last_seen"]):
            if packed := listing["metrics"].get(PLUGIN):
                greeting = msgspec.msgpack.decode(packed, type=Greeting)
                listed[greeting.id] = greeting, address, listing
        for worker in list(self.workers.values()):
            if worker.id not in listed:
                self._note_absence(worker, now)
        joined = [self._join(greeting, address) for greeting, address, _ in listed.values()]
        patience = _MISSED_HEARTBEATS * heartbeat_interval(len(listings))
        for id, (_, _, listing) in listed.items():
            self._note_heartbeat(self.workers[id], listing, now, patience)
        self.ready = [worker for worker in self.workers.values() if worker.state == "ready"]
        return [worker for worker in joined if worker and not worker.fault]

    def able_to_prove(self, circuit: str) -> list[RemoteWorker]:
        return [worker for worker in self.ready if circuit not in worker.excluded]

    def all_have_failed(self, failed: Collection[RemoteWorker]) -> bool:
        """Whether nobody is left to try. A silent worker will soon be either ready or gone."""
        candidates = [worker for worker in self.workers.values() if worker.state in ("ready", "silent")]
        return bool(self.ready) and all(worker in failed for worker in candidates)

    def set_aside(self, worker: RemoteWorker, why: str) -> None:
        """The worker is given nothing more until its process or the coordinator's starts again."""
        if not worker.fault:
            worker.fault = why
            self.ready = [other for other in self.ready if other is not worker]
            self._notify("error", f"The worker {worker.name} is set aside: {why}")

    def why_none(self) -> str:
        return (
            "no worker is ready"
            if any(each.address for each in self.workers.values())
            else "no worker has joined"
        )

    def _note_absence(self, worker: RemoteWorker, now: float) -> None:
        if worker.address:
            worker.address, worker.is_silent = None, False
            self._notify("warning", f"The worker {worker.name} is gone")
        elif now > worker.heard + _SHOWN_SECONDS:
            del self.workers[worker.id]

    def _join(self, greeting: Greeting, address: str) -> RemoteWorker | None:
        if greeting.id not in self.workers:
            self.workers[greeting.id] = RemoteWorker(greeting.id, self._free_name(greeting.name))
        if (worker := self.workers[greeting.id]).address == address:
            return None
        worker.address = address
        self._notify("info", f"The worker {worker.name} joined from {address}")
        if greeting.version != VERSION:
            self.set_aside(worker, f"it runs cuzk {greeting.version}, and the coordinator {VERSION}")
        elif greeting.dev and not self._dev:
            self.set_aside(worker, "it runs with --dev, and the coordinator does not")
        return worker

    def _free_name(self, wanted: str) -> str:
        """A name that no present worker has. A worker that is gone gives its name up."""
        by_name, name, number = {worker.name: worker for worker in self.workers.values()}, wanted, 1
        while name in by_name and by_name[name].address:
            name = f"{wanted}-{(number := number + 1)}"
        if name in by_name:
            del self.workers[by_name[name].id]
        return name

    def _note_heartbeat(
        self, worker: RemoteWorker, listing: dict[str, Any], now: float, patience: float
    ) -> None:
        if listing["last_seen"] != worker.heartbeat:
            worker.heartbeat, worker.heard, before = listing["last_seen"], now, worker.status().why
            try:
                worker.update(listing["metrics"][PLUGIN])
            except msgspec.ValidationError:
                self.set_aside(worker, "it runs another build of cuzk")
            if not worker.fault and (why := worker.status().why) not in (None, before):
                self._notify("error", f"The worker {worker.name} can prove nothing: {why}")
        if worker.hangs > worker.hangs_reported:
            worker.hangs_reported = worker.hangs
            self._notify(
                "error", f"A process of the worker {worker.name} hung, and was replaced. See its log"
            )
        worker.is_silent = now > worker.heard + patience
        worker.excluded = {circuit: until for circuit, until in worker.excluded.items() if until > now}
