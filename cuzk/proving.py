"""Making and checking proofs in this process's own engine."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from cuzk.jobs import Job, read_job
from cuzk.settings import load_settings
from engine.catalog import Catalog
from engine.concurrency.tasks import first_of
from engine.config import Settings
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


def verify(job: Job, proof: bytes, settings: Settings | None = None) -> None:
    """Raises ProofError unless the proof, as it is saved, is valid. Only the verifying key is needed."""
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
