"""The methods of the gRPC service. Each gives its response as a dictionary of fields."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from engine.errors import DeviceError, InputError, UnknownJobError, as_cuzk_error
from engine.filecoin.circuits import CIRCUITS
from engine.filecoin.sectors import SectorSize
from engine.jobs.messages import STAGES, JobReport, State
from engine.jobs.payload import Payload
from engine.jobs.requests import Request
from engine.pipeline.engine import Engine
from engine.service.grpc.callers import Callers
from engine.service.grpc.orphans import Orphans
from engine.service.grpc.schema import Message, submission_in
from engine.service.grpc.status import status_fields
from engine.service.grpc.submissions import kind_and_name, sector_size_of, to_request
from engine.service.metrics import Metrics

Fields = dict[str, Any]

DEV_WARNING = "This proof was made with development keys, and no chain accepts it."
_STATUSES = {State.DONE: "COMPLETED", State.FAILED: "FAILED", State.CANCELLED: "CANCELLED"}
_TIMINGS = {
    "queue_wait_ms": ("queue",),
    "srs_load_ms": ("key_load",),
    "synthesis_ms": ("parse", "synthesis"),
    "gpu_compute_ms": STAGES[STAGES.index("upload") : STAGES.index("assembly")],
    "total_ms": ("total",),
}
# A client gives up a moment before the server's copy of its deadline passes.
_DEADLINE_MARGIN_SECONDS = 1
_LARGEST_TEST_SECTOR = 512 * 2**20


class Call:
    """One call, whose request can be read once."""

    def __init__(self, read: Callable[[], Awaitable[Message]], seconds_left: float | None) -> None:
        self.read = read
        self.deadline = (
            None if seconds_left is None else time.time() + seconds_left - _DEADLINE_MARGIN_SECONDS
        )
        self.kind: str | None = None
        self.id: str | None = None
        """The kind and id of the job that the call brings, as far as they are known yet."""


class Methods:
    """Curio's service, as calls of the engine."""

    def __init__(self, engine: Engine, callers: Callers, orphans: Orphans, metrics: Metrics) -> None:
        self._engine, self._callers, self._orphans, self._metrics = engine, callers, orphans, metrics
        self.by_name: dict[str, Callable[[Call], Awaitable[Fields]]] = {
            "SubmitProof": self._submit_proof,
            "AwaitProof": self._await_proof,
            "Prove": self._prove,
            "CancelProof": self._cancel_proof,
            "GetStatus": self._get_status,
            "GetMetrics": self._get_metrics,
            "PreloadSRS": self._preload,
            "EvictSRS": self._evict,
        }

    async def report_dropped(self, call: Call) -> Fields:
        """The relay calls this for a call that ended while no service had it."""
        await self._orphans.count_reported(*kind_and_name(await call.read()))
        return {}

    async def heartbeat(self, call: Call) -> Fields:
        """The relay calls this every few seconds."""
        self._engine.readiness.note_relay_heartbeat()
        return {}

    async def _submit_proof(self, call: Call) -> Fields:
        with self._counted_if_dropped(call):
            report = await self._callers.submit(*await self._job_of(call, "SubmitProof", None), is_tied=False)
        return {"job_id": report.id, "queue_position": self._engine.jobs_ahead(report.id)}

    async def _await_proof(self, call: Call) -> Fields:
        asked = await call.read()
        with self._callers.waiting_for(asked.job_id):
            if not (report := await self._find(asked.job_id)).state.is_final:
                with suppress(TimeoutError):
                    async with asyncio.timeout(asked.timeout_ms / 1000 or None):
                        report = await self._callers.result(report.id)
        return _result(report)

    async def _prove(self, call: Call) -> Fields:
        with self._counted_if_dropped(call):
            request, payload = await self._job_of(call, "Prove", call.deadline)
            with self._callers.waiting_for(request.id or ""):
                report = await self._callers.submit(request, payload, is_tied=True)
                # The inputs are on disk now, and the wait may be long.
                del request
                return {"result": _result(await self._callers.result(report.id))}

    async def _job_of(self, call: Call, method: str, deadline: float | None) -> tuple[Request, Payload]:
        try:
            submit = submission_in(method, await call.read())
            call.kind, call.id = kind_and_name(submit)
            request, payload = await asyncio.to_thread(to_request, submit, deadline)
            self._check_dev_keys_suit(sector_size_of(submit))
        except Exception as error:
            self._engine.note_refusal(call.kind, call.id, as_cuzk_error(error))
            raise
        call.id = request.id
        return request, payload

    @contextmanager
    def _counted_if_dropped(self, call: Call) -> Iterator[None]:
        try:
            yield
        except asyncio.CancelledError:
            # A call that the stop cuts off may come again, and so is left for the next start to count.
            if not self._callers.is_closing:
                self._engine.note_dropped_call(call.kind, call.id)
            raise

    def _check_dev_keys_suit(self, size: SectorSize) -> None:
        """Curio sends some proofs to the chain unchecked, so it must get none under a development key."""
        settings = self._engine.settings
        if settings.dev and size.bytes > _LARGEST_TEST_SECTOR and not settings.grpc.allow_dev_proofs:
            raise InputError(
                f"this node has development keys, and no chain accepts their proofs of {size.label} sectors. "
                "Start it without --dev or, for a test, set grpc.allow_dev_proofs"
            )

    async def _cancel_proof(self, call: Call) -> Fields:
        before = await self._find((await call.read()).job_id)
        after = await self._engine.cancel(before.id)
        return {"was_running": before.state == State.RUNNING and after.state == State.CANCELLED}

    async def _get_status(self, call: Call) -> Fields:
        return status_fields(self._engine)

    async def _get_metrics(self, call: Call) -> Fields:
        return {"prometheus_text": self._metrics.text()}

    async def _preload(self, call: Call) -> Fields:
        circuit, start = (await call.read()).circuit_id, time.monotonic()
        if circuit in CIRCUITS:
            self._check_dev_keys_suit(CIRCUITS[circuit].size)
        was_loaded = self._engine.is_loaded(circuit)
        await self._engine.preload(circuit)
        if not self._engine.is_loaded(circuit):
            raise DeviceError(f"the key of {circuit} is not loaded yet, and will be once a device is running")
        milliseconds = 0 if was_loaded else round(1000 * (time.monotonic() - start))
        return {"already_loaded": was_loaded, "load_time_ms": milliseconds}

    async def _evict(self, call: Call) -> Fields:
        was_loaded = self._engine.is_loaded(circuit := (await call.read()).circuit_id)
        return {"was_loaded": was_loaded, "freed_bytes": self._engine.evict(circuit)}

    async def _find(self, id: str) -> JobReport:
        try:
            return await self._engine.find(id)
        except UnknownJobError as error:
            raise UnknownJobError(f"{error}. Give the job_id that SubmitProof returned") from None


def _result(report: JobReport) -> Fields:
    if not report.state.is_final:
        return {"job_id": report.id, "status": "TIMEOUT"}
    timings = report.timings or {}
    return {
        "job_id": report.id,
        "status": _STATUSES[report.state],
        "proof": report.proof_file,
        # The protocol has no other place for the warning.
        "error_message": DEV_WARNING if report.dev and report.proof else report.error,
        **{name: round(1000 * sum(timings.get(s, 0) for s in stages)) for name, stages in _TIMINGS.items()},
    }
