"""`cuzk batch`: many jobs, with no broker."""

import itertools
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cuzk_tui import options
from cuzk_tui.results import print_json
from engine.errors import CuzkError, InputError, about


def batch(
    jobs: Annotated[
        Path,
        Argument(
            metavar="JOBS",
            help="A JSON Lines file of job documents, or a folder of documents and C1 outputs.",
        ),
    ],
    out: Annotated[
        Path, Option("--out", metavar="DIR", help="Gets <id>.proof for each job, and results.jsonl.")
    ],
    config: options.Config = None,
    backend: options.Backend = None,
    params: options.Params = None,
    dev: options.Dev = None,
    trace: options.Trace = None,
    as_json: options.Json = False,
) -> None:
    from cuzk_tui.batches import print_summary, run_batch
    from cuzk_tui.outputs import OutputGuard
    from engine.jobs.outputs import BATCH_RESULTS
    from engine.service.batch_folder import RESULTS
    from engine.service.batch_list import read_jobs

    settings, items = options.settings(config, backend=backend, params=params, dev=dev), read_jobs(jobs)
    if not (first := next(items, None)):
        raise InputError(f"{jobs}: holds no jobs")
    guard = OutputGuard(settings, config, [jobs])
    guard.check_trace(trace)
    with about(out):
        out.mkdir(parents=True, exist_ok=True)
    guard.check(out / RESULTS)
    BATCH_RESULTS.check_replaceable(out / RESULTS)
    summary = run_batch(settings, itertools.chain([first], items), out, trace)
    print_json(summary) if as_json else print_summary(summary)
    if summary["stopped"]:
        raise CuzkError("stopped before the end. Run it again to go on")
    if summary["failed"]:
        raise CuzkError(f"{summary['failed']} failed: see {out / RESULTS}")
