"""A temporary engine for a benchmark, with its spans and its peak memory recorded."""

import asyncio
import dataclasses
import itertools
import os
import tempfile
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, NoReturn

import psutil
from msgspec.structs import replace

from cuzk_tui.bench.figures import Run
from cuzk_tui.progress import progress_bars
from cuzk_tui.running import print_warning, run_until_terminated, show_progress
from engine.concurrency.tasks import first_of
from engine.config import Settings
from engine.errors import InputError
from engine.filecoin.circuits import find_circuit
from engine.filecoin.prepared import base_witness, is_worth_preparing
from engine.filecoin.samples import may_be_empty, sample
from engine.groth16.keys import KeySource
from engine.groth16.plan import Plan
from engine.groth16.prepared_file import FileVersion
from engine.groth16.setup import NewKey
from engine.jobs.messages import JobReport, Priority, Span, Spans, State, failure_of
from engine.jobs.payload import task_of
from engine.jobs.requests import Request, read_request
from engine.pipeline.engine import Engine
from engine.progress import Progress
from engine.telemetry.sensors import private_bytes
from engine.telemetry.timings import covered
from engine.workers.classes import WorkerClasses
from engine.workers.device import DeviceWorker

_SAMPLE_SECONDS = 0.05
_NO_LIMIT = 2**62


class InMemoryKeyWorker(DeviceWorker):
    """A device worker that makes each development key in device and pinned memory, with no file."""

    _limit = _NO_LIMIT

    def limit_memory(self, size: int) -> None:
        self._limit = size
        super().limit_memory(size)

    def load(self, number: int, circuit: str, plan: Plan, suspects: frozenset[FileVersion]) -> bytes:
        # Making a key takes more memory than proving with it, and is no part of what is measured.
        super().limit_memory(_NO_LIMIT)
        try:
            return super().load(number, circuit, plan, suspects)
        finally:
            super().limit_memory(self._limit)

    def key(self, circuit: str, progress: Progress) -> KeySource:
        return NewKey(self.backend, self.catalog.layouts(circuit)[0])


class PreparedKeyWorker(InMemoryKeyWorker):
    """As `InMemoryKeyWorker`, but it prepares each key that is worth it, from the key's secrets."""

    def key(self, circuit: str, progress: Progress) -> KeySource:
        key = NewKey(self.backend, self.catalog.layouts(circuit)[0])
        return key.prepared(base_witness(circuit)) if is_worth_preparing(circuit) else key


@dataclasses.dataclass(frozen=True)
class Workload:
    """Where a benchmark's keys and inputs come from."""

    key_files: bool = False
    """Whether keys are loaded as a service loads them. Otherwise they are made in memory."""
    is_plain: bool = False
    """Whether the keys that are made in memory stay unprepared."""
    inputs: Path | None = None
    """A folder of <circuit>.json to prove, in place of samples."""
    is_empty: bool = False
    """Whether a PoRep's sample is an empty sector, and not one with data."""

    def __post_init__(self) -> None:
        if self.key_files and self.is_plain:
            raise InputError("--plain is for keys that are made in memory, and cannot go with --key-files")
        if self.inputs and self.is_empty:
            raise InputError("--empty is for samples, and cannot go with --inputs")

    @property
    def device_worker(self) -> type[DeviceWorker]:
        return DeviceWorker if self.key_files else InMemoryKeyWorker if self.is_plain else PreparedKeyWorker


def process_tree_bytes(pid: int) -> int:
    """The private memory of a process and its descendants, which leaves out the shared slots."""
    return private_bytes([pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))])


class Harness:
    """Gives jobs to an engine, and records its spans and the most host memory that it takes."""

    def __init__(self, engine: Engine, folder: Path, workload: Workload) -> None:
        self.engine, self._folder, self._workload = engine, folder, workload
        self.spans: list[Span] = []
        self.peak_host_bytes = 0
        self._numbers = itertools.count()
        engine.listen(lambda event: self.spans.extend(event.spans if isinstance(event, Spans) else ()))

    @property
    def backend(self) -> str:
        return ", ".join(device.name for device in self.engine.status().devices if device.state == "ready")

    async def prepare(self, circuit: str) -> Path:
        """Loads the key, and gives a file to prove: <circuit>.json among the inputs, or a new sample."""
        path = (self._workload.inputs or self._folder) / f"{circuit}.json"
        if not self._workload.inputs:
            has_data = may_be_empty(circuit) and not self._workload.is_empty
            path.write_bytes(await asyncio.to_thread(sample, circuit, has_data=has_data))
        elif (found := await asyncio.to_thread(lambda: task_of(read_request(path)).circuit_name)) != circuit:
            raise InputError(f"{path}: is a job for {found}")
        await self.engine.preload(circuit)
        if not self._workload.key_files:
            await self.engine.forget_peak_card_memory()
        return path

    async def submit(self, request: Request, priority: Priority = Priority.NORMAL) -> str:
        """Submits under a new id, so that the job is proved afresh."""
        job = dataclasses.replace(request, id=f"bench-{next(self._numbers)}", priority=priority)
        return (await self.engine.submit(job)).id

    async def result(self, id: str) -> JobReport:
        if (report := await self.engine.result(id)).state != State.DONE:
            raise failure_of(report)
        return report

    async def prove(self, path: Path, priority: Priority = Priority.NORMAL) -> JobReport:
        return await self.result(await self.submit(await asyncio.to_thread(read_request, path), priority))

    def device_seconds(self, start: float, end: float) -> float:
        """The time in which any stream computed, by the devices' own events, averaged over the devices."""
        devices = self.engine.status().devices
        lanes = [(f"{device.lane} compute", f"{device.lane} critical") for device in devices]
        return sum(
            covered((s for s in self.spans if s.lane.startswith(own)), start, end) for own in lanes
        ) / len(devices)

    async def watch_memory(self) -> NoReturn:
        while True:
            slots = self.engine.host_memory().slot_bytes
            self.peak_host_bytes = max(
                self.peak_host_bytes, slots + await asyncio.to_thread(process_tree_bytes, os.getpid())
            )
            await asyncio.sleep(_SAMPLE_SECONDS)


def run_benchmark(
    settings: Settings,
    workload: Workload,
    circuits: list[str],
    benchmark: Callable[[Harness], Coroutine[Any, Any, Run]],
) -> Run:
    """Runs the benchmark on a temporary engine of its own."""
    for circuit in circuits:
        find_circuit(circuit)
    classes = WorkerClasses(device=workload.device_worker)
    settings = replace(settings, preload=[], dev=settings.dev or not workload.key_files)

    async def run(folder: Path) -> Run:
        async with Engine(settings, classes, is_temporary=True) as engine:
            await engine.ready()
            show_progress(engine, progress)
            engine.listen(print_warning)
            harness = Harness(engine, folder, workload)
            return await first_of(benchmark(harness), harness.watch_memory())

    with progress_bars() as progress, tempfile.TemporaryDirectory(prefix="cuzk-") as folder:
        progress("Measuring", 0, 1)
        return run_until_terminated(run(Path(folder)))
