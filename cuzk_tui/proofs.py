"""The commands that make and check one proof."""

import asyncio
import signal
import typing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cuzk
from cuzk.outcomes import failure_of
from cuzk_tui import options
from cuzk_tui.results import DEV_NOTE, check_output, print_json, show_proof
from cuzk_tui.running import attended, on_signals, show_progress, tracing
from cuzk_tui.terminal import progress_bars, tell
from engine.config import Settings
from engine.errors import ProofError, about
from engine.files import read_at_most
from engine.pipeline.batch import MAX_PROOF_BYTES
from engine.pipeline.messages import JobReport, State, Step
from engine.pipeline.requests import Request, read_request
from engine.progress import Progress

_STEPS = typing.get_args(Step)


def prove(
    source: options.Input,
    output: Annotated[
        Path, Option("-o", "--output", metavar="PROOF", help="Gets 192 bytes for each partition.")
    ],
    config: options.Config = None,
    backend: options.Backend = None,
    params: options.Params = None,
    dev: options.Dev = None,
    trace: options.Trace = None,
    as_json: options.Json = False,
) -> None:
    """Prove one job. The proof is verified before it is written."""
    settings = options.settings(config, backend=backend, params=params, dev=dev)
    request = read_request(source)
    for path in filter(None, (output, trace)):
        check_output(path, [source, *request.inputs])
    with progress_bars() as progress:
        report = asyncio.run(_prove(settings, request, trace, progress))
    if report.state != State.DONE:
        if as_json:
            print_json(report)
        raise failure_of(report)
    show_proof(report, output, as_json)


async def _prove(settings: Settings, request: Request, trace: Path | None, progress: Progress) -> JobReport:
    async def follow(id: str) -> JobReport:
        ended, said = asyncio.create_task(engine.result(id)), False
        while not (await asyncio.wait([ended], timeout=0.2))[0]:
            if report := await engine.find(id):
                done = sum(map(_STEPS.index, report.partitions))
                progress("Proving", done, (len(_STEPS) - 1) * max(len(report.partitions), 1))
                if engine.plant.placement.shortage and report.waiting and not said:
                    said = True
                    tell(report.waiting)
        return ended.result()

    task = asyncio.current_task()
    on_signals([signal.SIGTERM], lambda: task and task.cancel())
    async with cuzk.open_engine(settings) as engine:
        show_progress(engine, progress)
        with tracing(engine, trace):
            return await attended(engine, follow((await engine.submit(request)).id))


def verify(
    source: options.Input,
    proof: Annotated[Path, Argument(metavar="PROOF")],
    config: options.Config = None,
    params: options.Params = None,
    dev: options.Dev = None,
    as_json: options.Json = False,
) -> None:
    """Exit with 0 if a proof is valid and 1 if not. Only the verifying key is needed."""
    settings = options.settings(config, params=params, dev=dev)
    request, note = read_request(source), DEV_NOTE * settings.dev
    with about(proof):
        data = read_at_most(proof, MAX_PROOF_BYTES)
    try:
        cuzk.verify(request, data, settings)
    except ProofError as error:
        if as_json:
            print_json({"valid": False, "error": str(error), "dev": settings.dev})
        raise ProofError(f"{proof}: invalid: {error}{note}") from None
    print_json({"valid": True, "error": None, "dev": settings.dev}) if as_json else print(f"Valid{note}")
