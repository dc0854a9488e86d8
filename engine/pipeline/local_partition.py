"""The way of one partition on this host: admission, synthesis, the device and verification."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from engine import clock
from engine.errors import (
    CuzkError,
    DeviceError,
    DeviceMemoryError,
    InputError,
    ProofError,
    UnsatisfiedError,
    UnusableKeyError,
    WorkerLostError,
)
from engine.groth16.assemble import Sums
from engine.groth16.plan import Footprint
from engine.groth16.prepared_file import FileVersion
from engine.jobs.messages import Span
from engine.pipeline.attempts import Attempts, PoolCaller
from engine.pipeline.executor import PartitionTask, ProvedPartition
from engine.processes.parent import ChildProcess
from engine.processes.pool import call_or_kill
from engine.scheduling.admission import Admission, PreemptedError
from engine.scheduling.reservations import Reservation, ResourceRequest
from engine.workers.pools import WorkerPools
from engine.workers.synthesis import SynthesisWorker
from engine.workers.verification import PublicInputs, VerificationWorker

# Fewer public inputs are summed in less time than it takes to call a worker.
_INPUTS_WORTH_A_CALL = 32


class _RetryError(Exception):
    """This attempt failed, and another may not. With no `cause`, the failure does not count against it."""

    def __init__(self, cause: CuzkError | None = None) -> None:
        self.cause = cause


class LocalPartition:
    """Proves one partition, and remembers between attempts what went wrong."""

    def __init__(
        self,
        task: PartitionTask,
        footprint: Footprint,
        synthesis_bytes: int,
        admission: Admission,
        pools: WorkerPools,
        attempts: int,
    ) -> None:
        self._task, self._partition, self._trace = task, task.partition, task.trace
        self._footprint, self._admission, self._pools = footprint, admission, pools
        self._synthesis_bytes = synthesis_bytes
        self._attempts = Attempts(task.trace, attempts)
        self._caller = PoolCaller(task.partition, task.trace, attempts)
        self._runs_alone = False
        """Set after a fault on a device, so that a second fault can be blamed on the right job."""
        self._shortages = 0
        """How often the device has run out of memory for it."""

    async def prove(self) -> ProvedPartition:
        while True:
            try:
                async with self._admitted() as reservation:
                    proved = await self._attempt(reservation)
                self._partition.step = "done"
                return proved
            except _RetryError as retry:
                if retry.cause:
                    self._attempts.count(retry.cause)
            self._partition.step, self._trace.last_end = "queue", clock.now()

    async def _attempt(self, reservation: Reservation) -> ProvedPartition:
        public_inputs = await self._synthesise(reservation)
        async with self._on_device(reservation) as key:
            prepared = reservation.key.prepared
            sums, summed = await self._compute_and_sum(reservation, key, public_inputs)
        try:
            return ProvedPartition(await self._assemble(key, sums, summed), public_inputs, key)
        except ProofError:
            fault = await self._diagnose(reservation, sums, prepared)
        raise _RetryError(ProofError(f"the proof failed its check: {fault}"))

    @asynccontextmanager
    async def _admitted(self) -> AsyncIterator[Reservation]:
        """Holds a reservation. If a critical job takes it away, the attempt is cancelled and made again."""
        partition, task = self._partition, self._task
        size = task.inputs.payload.size
        request = ResourceRequest(partition, task.circuit, self._footprint, size, self._synthesis_bytes)
        request.alone, request.shortages = self._runs_alone, self._shortages
        try:
            async with self._admission.admit(request) as reservation:
                self._trace.end_wait()
                partition.mark_admitted()
                yield reservation
        except PreemptedError:
            text = f"{partition.job_id}, partition {partition.index}, made way for a critical job"
            self._trace.events.notice("info", text)
            raise _RetryError from None

    async def _synthesise(self, reservation: Reservation) -> list[int]:
        task, index = self._task, self._partition.index
        public_inputs = await self._caller.call(
            self._pools.synthesis,
            "synthesis",
            SynthesisWorker.synthesise,
            task.inputs,
            index,
            reservation.slot,
        )
        # A bad job must fail before any of its partitions takes device time.
        if task.job_checked:
            if index == 0:
                task.job_checked.set()
            await task.job_checked.wait()
        self._trace.end_wait()
        return public_inputs

    @asynccontextmanager
    async def _on_device(self, reservation: Reservation) -> AsyncIterator[bytes]:
        """Gives the verifying key once the key is loaded, and turns the device's faults into retries."""
        partition, device = self._partition, reservation.device
        if not device.worker.is_up:
            raise _RetryError
        device.active.add(partition)
        start = clock.now()
        try:
            yield await self._load_key(reservation)
        except DeviceMemoryError as error:
            self._shortages = max(self._shortages, reservation.key.shortages) + 1
            raise _RetryError(error) from None
        except (DeviceError, WorkerLostError) as error:
            self._trace.note_lost_work(start, error)
            if isinstance(error, DeviceError):
                device.worker.kill()
            is_blamed = device.active_at_crash <= 1 or (partition.is_critical and self._runs_alone)
            self._runs_alone = True
            raise _RetryError(error if is_blamed else None) from None
        finally:
            partition.waiting = None
            device.active.discard(partition)

    async def _load_key(self, reservation: Reservation) -> bytes:
        device, key, start = reservation.device, reservation.key, clock.now()
        was_loaded = key.is_loaded
        self._partition.step, self._partition.waiting = "key_load", f"waiting for the key of {key.circuit}"
        try:
            verifying_key = await device.load(key)
        except InputError as error:
            raise UnusableKeyError(str(error)) from None
        if not was_loaded:
            self._trace.record("key_load", f"{device.lane} load", start, clock.now())
        # The worker may have died between answering and now.
        if not key.is_loaded:
            raise _RetryError
        return verifying_key

    async def _compute_and_sum(
        self, reservation: Reservation, key: bytes, public_inputs: list[int]
    ) -> tuple[Sums, PublicInputs]:
        """Many public inputs are summed for verification while the device works."""
        if len(public_inputs) < _INPUTS_WORTH_A_CALL:
            return await self._compute(reservation), public_inputs
        summing = asyncio.create_task(self._pools.sum_inputs(key, public_inputs))
        try:
            return await self._compute(reservation), await summing
        finally:
            summing.cancel()

    async def _compute(self, reservation: Reservation) -> Sums:
        partition, device, sent = self._partition, reservation.device, clock.now()
        partition.step, partition.waiting = "ready", f"waiting for {device.lane}"
        sums, timed = await device.prove(partition, reservation.new_call())
        # The call and its answer each waited for the other process to read them.
        first, last = min(start for _, _, start, _ in timed), max(end for *_, end in timed)
        timed += [("queue", "", sent, max(sent, first)), ("queue", "", last, max(last, clock.now()))]
        spans = [
            Span(partition.job_id, partition.index, stage, stream and f"{device.lane} {stream}", *times)
            for stage, stream, *times in timed
        ]
        self._trace.events.stats.record_device_time(reservation.key.circuit, spans)
        self._trace.add(spans)
        return sums

    async def _assemble(self, key: bytes, sums: Sums, public_inputs: PublicInputs) -> bytes:
        """Gives the proof only if it verifies."""

        async def work(worker: ChildProcess[VerificationWorker]) -> bytes:
            start = clock.now()
            proof, assembled = await call_or_kill(
                worker, VerificationWorker.assemble, key, sums, public_inputs
            )
            self._trace.record("assembly", worker.name, start, assembled)
            self._trace.record("verification", worker.name, assembled, clock.now())
            return proof

        self._partition.step = "verification"
        return await self._caller.with_worker(self._pools.verification, work)

    async def _diagnose(self, reservation: Reservation, sums: Sums, prepared: FileVersion | None) -> str:
        """Says why these sums gave an invalid proof. If a prepared key may be why, it is passed over."""
        device = reservation.device
        try:
            async with self._on_device(reservation):
                await device.check_witness(reservation.new_call(), sums)
        except ProofError as error:
            return str(error)
        except UnsatisfiedError:
            await self._blame_generator()
            raise
        if prepared:
            # This attempt does not count, since the plain key has not had one. No later one uses this file.
            device.pass_over(reservation.key.circuit, prepared)
            raise _RetryError
        # A new worker loads the key afresh, in case it was spoiled in memory.
        device.worker.kill()
        return f"the key of {reservation.key.circuit} is damaged or {device.lane} miscalculated"

    async def _blame_generator(self) -> None:
        """A generator checks the constraints itself, so it is at fault if the key refuses its witness."""
        pool, inputs = self._pools.synthesis, self._task.inputs
        if name := await self._caller.call(pool, "parse", SynthesisWorker.generator_name, inputs):
            raise UnusableKeyError(
                f"{name}: is for another circuit: its witness does not satisfy the constraints of the key"
            ) from None
