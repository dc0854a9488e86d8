"""Making and checking proofs in this process's own engine."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from cuzk.jobs import Job, read_job, to_json
from cuzk.settings import load_settings
from engine.catalog import Catalog
from engine.concurrency.tasks import first_of
from engine.config import Settings
from engine.errors import InputError
from engine.jobs.messages import JobReport, State, failure_of
from engine.jobs.payload import task_of
from engine.jobs.requests import for_verifying
from engine.pipeline.engine import Engine


def prove(job: Job, settings: Settings | None = None) -> JobReport:
    """Gives the result, with a verified proof. Each call starts an engine, and so loads the key again."""
    request = read_job(job)

    async def run() -> JobReport:
        async with open_engine(settings) as engine:
            return await prove_on(engine, request)

    return asyncio.run(run())


def verify(job: Job, proof: bytes | Mapping[str, Any], settings: Settings | None = None) -> None:
    """Raises ProofError unless the proof, saved or a result's, is valid. It needs only the verifying key."""
    if isinstance(proof, Mapping):
        proof = to_json(proof)
    elif not isinstance(proof, bytes | bytearray | memoryview):
        raise InputError(f"proof: give its bytes or snarkjs's object, and not a {type(proof).__name__}")
    catalog, request = Catalog.of(settings or load_settings()), read_job(job)
    catalog.verify(request.kind, task_of(for_verifying(request), catalog), proof)


@asynccontextmanager
async def open_engine(settings: Settings | None = None) -> AsyncIterator[Engine]:
    """An engine that keeps its jobs in memory. It writes no input to disk, and can run beside a service."""
    async with Engine(settings or load_settings(), is_temporary=True) as engine:
        yield engine


async def prove_on(engine: Engine, job: Job) -> JobReport:
    """Gives the result, with a verified proof. Unlike `Engine.result`, it raises if no device can work."""

    async def raise_if_broken() -> JobReport:
        raise await engine.broken()

    accepted = await engine.submit(await asyncio.to_thread(read_job, job))
    if (report := await first_of(engine.result(accepted.id), raise_if_broken())).state != State.DONE:
        raise failure_of(report)
    return report
