"""The way of one job, from its inputs to a verified proof."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from engine.catalog import KINDS
from engine.errors import CuzkError, DeviceError, DeviceMemoryError, InputError, ProofError
from engine.groth16.plan import Footprint
from engine.groth16.prove import Sums
from engine.pipeline.job import Job, Part, Statement
from engine.pipeline.journal import Journal
from engine.pipeline.line import Line, Ticket
from engine.pipeline.messages import Span
from engine.pipeline.payload import Payload
from engine.pipeline.placement import Claim, Grant, Placement
from engine.pipeline.pool import Pool, call_alone
from engine.pipeline.worker import WorkerLostError
from engine.tasks import Encoded


class UnusableKeyError(InputError):
    """The job is good, but its circuit's key is missing or damaged."""


class _RetryError(Exception):
    """This attempt failed, and another may not."""

    def __init__(self, cause: CuzkError, is_blamed: bool = True) -> None:
        self.cause, self.is_blamed = cause, is_blamed


@dataclass
class Runner:
    synthesis: Pool
    verification: Pool
    placement: Placement
    journal: Journal
    spool_folder: Path
    attempts: int
    on_admitted: Callable[[Job], None]
    devices_up: Line = field(default_factory=Line)
    _footprints: dict[str, Footprint] = field(default_factory=dict)

    async def run(self, job: Job, payload: Payload) -> Encoded:
        statement: Statement
        statement, lane, start = await self.on_host(
            self.synthesis, job, None, "parse", job.number, payload, self.spool_folder
        )
        job.statement, parsed = statement, self._record(job, None, "parse", lane, start)
        footprint = await self.footprint(job, statement.circuit)
        is_checked = asyncio.Event()
        job.parts = [Part(job, index, is_checked) for index in range(statement.partitions)]
        try:
            async with asyncio.TaskGroup() as group:
                proofs = [
                    group.create_task(self._prove(part, statement, payload, footprint, parsed))
                    for part in job.parts
                ]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        # The last partition's end waited for its turn on the event loop.
        start = self._record(job, None, "queue", "", job.spans[-1].end)
        result = KINDS[payload.kind].encode(b"".join(p.result() for p in proofs), job.parts[0].public_inputs)
        self._record(job, None, "assembly", "", start)
        return result

    async def footprint(self, ticket: Ticket, circuit: str) -> Footprint:
        def a_device() -> Any:
            ticket.waiting = self.placement.why_no_device()
            return next((device for device in self.placement.devices if device.worker.is_up), None)

        failures = 0
        while circuit not in self._footprints:
            device = await self.devices_up.wait(ticket, a_device)
            try:
                ticket.waiting = f"waiting for {device.lane} to size {circuit}"
                self._footprints[circuit] = await device.worker.call("footprint", circuit)
            except WorkerLostError:
                if (failures := failures + 1) >= self.attempts:
                    raise
            finally:
                ticket.waiting = None
        return self._footprints[circuit]

    async def on_host(
        self, pool: Pool, job: Job, part: Part | None, method: str, *arguments: Any
    ) -> tuple[Any, str, float]:
        """A call in a pool, made again if its worker is lost. Gives its result, its worker and its start."""
        index, failures = part.index if part else None, 0
        while True:
            start = time.time()
            async with pool.worker(part or job) as worker:
                start = self._record(job, index, "queue", "", start)
                try:
                    return await call_alone(worker, method, *arguments), worker.name, start
                except WorkerLostError as error:
                    failures = self._count_failure(job, index, failures, error)

    async def _prove(
        self, part: Part, statement: Statement, payload: Payload, footprint: Footprint, waits_since: float
    ) -> bytes:
        while True:
            try:
                async with self._admitted(part, statement.circuit, footprint, waits_since) as grant:
                    proof = await self._attempt(part, statement, payload, grant)
                part.step = "done"
                return proof
            except TimeoutError:
                self.journal.notice(
                    "info", f"{part.job.id}, partition {part.index}, made way for a critical job"
                )
            except _RetryError as retry:
                if retry.is_blamed:
                    part.failures = self._count_failure(part.job, part.index, part.failures, retry.cause)
            part.step, waits_since = "queue", time.time()

    @asynccontextmanager
    async def _admitted(
        self, part: Part, circuit: str, footprint: Footprint, start: float
    ) -> AsyncIterator[Grant]:
        """Raises TimeoutError if a critical job takes the grant away."""
        async with asyncio.timeout(None) as tenure:
            claim = Claim(
                part, circuit, footprint, part.job.entry.size, None, part.runs_alone, part.shortages
            )
            claim.preempt = lambda: tenure.reschedule(0)
            grant = await self.placement.admit(claim)
            try:
                self._record(part.job, part.index, "queue", "", start)
                part.step = "synthesis"
                self.on_admitted(part.job)
                yield grant
            finally:
                self.placement.release(grant)

    async def _attempt(self, part: Part, statement: Statement, payload: Payload, grant: Grant) -> bytes:
        job, device = part.job, grant.device
        order = (job.number, payload, self.spool_folder, part.index, grant.slot)
        part.public_inputs, lane, start = await self.on_host(self.synthesis, job, part, "synthesise", *order)
        start = self._record(job, part.index, "synthesis", lane, start)
        # The first partition's synthesis may check the whole job, which must come before any device work.
        if part.index == 0:
            part.is_checked.set()
        await part.is_checked.wait()
        self._record(job, part.index, "queue", "", start)
        async with self._on_device(part, grant) as key:
            part.step, part.waiting = "ready", f"waiting for {device.lane}"
            sums = await self._compute(part, grant)
        part.step = "verification"
        try:
            return await self._finish(part, key, sums)
        except ProofError:
            fault = await self._diagnose(part, grant, sums)
        raise _RetryError(ProofError(f"the proof failed its check: {fault}"))

    async def _finish(self, part: Part, key: bytes, sums: Sums) -> bytes:
        (proof, assembled), lane, start = await self.on_host(
            self.verification, part.job, part, "finish", key, sums, part.public_inputs
        )
        self._record(part.job, part.index, "assembly", lane, start, assembled)
        self._record(part.job, part.index, "verification", lane, assembled)
        return cast(bytes, proof)

    async def _diagnose(self, part: Part, grant: Grant, sums: Sums) -> str:
        device = grant.device
        try:
            async with self._on_device(part, grant):
                await device.check_witness(part, grant.key, grant.slot, sums)
        except ProofError as error:
            return str(error)
        # A new worker loads the key afresh, in case it was spoiled in memory.
        device.worker.kill()
        return f"the key of {grant.key.circuit} is damaged or {device.lane} miscalculated"

    async def _compute(self, part: Part, grant: Grant) -> Sums:
        job, lane = part.job, grant.device.lane
        sent = time.time()
        sums, timed = await grant.device.prove(part, grant.key, grant.slot)
        # The order and its answer each waited for the other process to read them.
        first, last = min(start for _, _, start, _ in timed), max(end for *_, end in timed)
        timed += [("queue", "", sent, max(sent, first)), ("queue", "", last, max(last, time.time()))]
        spans = [
            Span(job.id, part.index, stage, stream and f"{lane} {stream}", *times)
            for stage, stream, *times in timed
        ]
        job.spans += spans
        self.journal.computed(grant.key.circuit, spans)
        return sums

    @asynccontextmanager
    async def _on_device(self, part: Part, grant: Grant) -> AsyncIterator[bytes]:
        """Gives the verifying key once the key is loaded, and turns the device's faults into retries."""
        device, start = grant.device, time.time()
        if not device.worker.is_up:
            raise _RetryError(WorkerLostError(), is_blamed=False)
        device.callers.add(part)
        try:
            was_loaded = grant.key.is_loaded
            part.step, part.waiting = "key_load", f"waiting for the key of {grant.key.circuit}"
            try:
                key = await device.load(grant.key)
            except InputError as error:
                raise UnusableKeyError(str(error)) from None
            if not was_loaded:
                self._record(part.job, part.index, "key_load", f"{device.lane} load", start)
            if not grant.key.is_loaded:
                raise _RetryError(WorkerLostError(), is_blamed=False)
            yield key
        except DeviceMemoryError as error:
            part.shortages = max(part.shortages, grant.key.shortages) + 1
            raise _RetryError(error) from None
        except (DeviceError, WorkerLostError) as error:
            if isinstance(error, DeviceError):
                device.worker.kill()
            is_blamed = device.callers_at_crash <= 1 or (part.is_critical and part.runs_alone)
            part.runs_alone = True
            raise _RetryError(error, is_blamed) from None
        finally:
            part.waiting = None
            device.callers.discard(part)

    def _count_failure(self, job: Job, index: int | None, failures: int, error: CuzkError) -> int:
        where = "" if index is None else f"partition {index}: "
        if failures + 1 >= self.attempts:
            raise type(error)(
                f"{where}{error}" + (f" ({self.attempts} attempts)" if self.attempts > 1 else "")
            ) from None
        self.journal.notice("warning", f"{job.id}: {where}{error}. Trying again")
        return failures + 1

    def _record(
        self, job: Job, index: int | None, stage: str, lane: str, start: float, end: float | None = None
    ) -> float:
        span = Span(job.id, index, stage, lane, start, end or time.time())
        job.spans.append(span)
        self.journal.spans([span])
        return span.end
