"""The demo's work: real sample jobs of every kind, the cheapest first."""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from engine.concurrency.tasks import TaskGroup
from engine.errors import CuzkError, UnavailableError
from engine.filecoin.samples import sample
from engine.jobs.messages import Priority
from engine.jobs.requests import Inline, Request, split_document, to_request
from engine.pipeline.engine import Engine

_EPOCH_SECONDS = 30
"""The time that the chain allows for a WinningPoSt."""


@dataclass(frozen=True)
class _Workload:
    """How the demo submits one circuit's jobs. They cycle through the given priorities."""

    circuit: str
    priorities: tuple[Priority, ...]
    backlog: int
    """How many of its jobs are kept unfinished."""
    pause: float
    """Seconds between one submission and the next."""


_WORKLOADS = (
    _Workload("wpost-2k", (Priority.NORMAL, Priority.LOW, Priority.HIGH, Priority.NORMAL), 6, 0.2),
    _Workload("winning-2k", (Priority.CRITICAL,), 1, 20),
    _Workload("porep-2k", (Priority.NORMAL,), 1, 40),
    _Workload("snap-2k", (Priority.NORMAL,), 1, 40),
)


class SampleJobs:
    """Makes sample jobs and submits them to an engine."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    async def submit(self, circuit: str, priority: Priority) -> str:
        number = next(self._numbers[circuit])
        request = await asyncio.to_thread(self.request, circuit, number)
        deadline = time.time() + _EPOCH_SECONDS if priority == Priority.CRITICAL else None
        id = f"{circuit.partition('-')[0]}-{number}"
        await self._engine.submit(replace(request, id=id, priority=priority, deadline=deadline))
        return id

    async def feed(self) -> None:
        """Submits jobs for ever. Each circuit starts once its key is loaded, while the next key is made."""
        await self._engine.ready()
        async with TaskGroup() as group:
            for workload in _WORKLOADS:
                if await self._has_key(workload.circuit):
                    group.create_task(self._keep_queue_filled(workload))
            await asyncio.Event().wait()

    async def _has_key(self, circuit: str) -> bool:
        self._engine.notice("info", f"Getting the key of {circuit}")
        try:
            await self._engine.preload(circuit)
        except CuzkError as error:
            self._engine.notice("error", f"The demo goes on without {circuit}: {error}")
            return False
        return True

    async def _keep_queue_filled(self, workload: _Workload) -> None:
        ids: list[str] = []
        for priority in itertools.cycle(workload.priorities):
            try:
                ids.append(await self.submit(workload.circuit, priority))
            except UnavailableError:
                await asyncio.sleep(1)
                continue
            while len(ids := list(filter(self._engine.is_unfinished, ids))) >= workload.backlog:
                await asyncio.sleep(0.1)
            await asyncio.sleep(workload.pause)

    def request(self, circuit: str, seed: int) -> Request:
        data = sample(circuit, seed)
        document = split_document(data)
        if "kind" not in document:
            return Request("porep", [Inline(data)])
        return to_request(document, self._engine.settings.state_folder)
