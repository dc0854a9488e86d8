"""The work of `cuzk prove`: one job through a temporary engine, with its progress shown."""

import asyncio
import signal
import typing
from pathlib import Path
from typing import NoReturn

from cuzk_tui.progress import progress_bars
from cuzk_tui.running import cancel_on_signals, run_until_terminated, run_watched, show_progress, tracing
from cuzk_tui.terminal import print_message
from engine.concurrency.tasks import first_of
from engine.config import Settings
from engine.errors import InputError
from engine.jobs.messages import JobReport, Step
from engine.jobs.requests import Request, read_request
from engine.pipeline.engine import Engine
from engine.progress import Progress

_STEPS = typing.get_args(Step)
_POLL_SECONDS = 0.2


def read_job(source: Path, no_aggregate: bool) -> Request:
    if source.suffix.lower() == ".wtns":
        raise InputError(f"{source}: a witness needs its circuit's key: add --zkey")
    return read_request(source, no_aggregate)


def prove_one(settings: Settings, request: Request, trace: Path | None) -> JobReport:
    with progress_bars() as progress:
        return run_until_terminated(_prove(settings, request, trace, progress))


async def _prove(settings: Settings, request: Request, trace: Path | None, progress: Progress) -> JobReport:
    cancel_on_signals(signal.SIGTERM)
    async with Engine(settings, is_temporary=True, has_spare_worker=False) as engine:
        show_progress(engine, progress)
        with tracing(engine, trace):
            id = (await engine.submit(request)).id
            return await run_watched(engine, first_of(engine.result(id), _follow(engine, id, progress)))


async def _follow(engine: Engine, id: str, progress: Progress) -> NoReturn:
    """Moves the job's bar, and says once if the job waits for memory."""
    has_warned = False
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        report = await engine.find(id)
        done = sum(map(_STEPS.index, report.partitions))
        progress("Proving", done, (len(_STEPS) - 1) * max(len(report.partitions), 1))
        limit = engine.status().bottleneck
        if limit and limit.stage == "memory" and report.waiting and not has_warned:
            has_warned = True
            print_message(report.waiting)
