"""The work of `cuzk batch`: a temporary engine, a line for each job, and a summary."""

import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from cuzk_tui.progress import progress_bars
from cuzk_tui.results import dev_note
from cuzk_tui.running import on_signals, run_until_terminated, run_watched, show_progress, tracing
from cuzk_tui.terminal import print_message
from engine.concurrency.tasks import first_of
from engine.config import Settings, format_size
from engine.jobs.digests import Digests
from engine.jobs.messages import JobReport, State
from engine.pipeline.engine import Engine
from engine.progress import Progress
from engine.service.batch import SKIPPED, Batch
from engine.service.batch_list import Item


@dataclass
class _BatchStats:
    """How many jobs ended in each way, and the seconds that the proved ones spent in each stage."""

    counts: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=dict)
    start: float = field(default_factory=time.monotonic)

    def add(self, report: JobReport) -> str:
        """Counts the job, and gives a line that describes it."""
        outcome = "skipped" if report.note == SKIPPED else str(report.state)
        self.counts[outcome] += 1
        for stage, seconds in (report.timings or {}).items() if report.state == State.DONE else ():
            self.seconds[stage] = self.seconds.get(stage, 0) + seconds
        took = f" in {report.timings['total']:.2f} s" if report.timings and not report.error else ""
        return f"{report.id}: {outcome}{took}" + "".join(
            f": {text}" for text in (report.error or report.note,) if text
        )

    async def summary(self, engine: Engine, jobs: int) -> dict[str, Any]:
        wall, done = time.monotonic() - self.start, self.counts["done"]
        host_bytes, gpu_bytes = await engine.peak_memory()
        return {
            **{outcome: self.counts[outcome] for outcome in ("done", "skipped", "failed")},
            "unfinished": jobs - self.counts.total(),
            "stopped": engine.is_draining,
            "seconds": wall,
            "proofs_per_hour": 3600 * done / wall,
            "mean_seconds_by_stage": {stage: seconds / done for stage, seconds in self.seconds.items()},
            "peak_host_bytes": host_bytes,
            "peak_gpu_bytes": gpu_bytes,
            "dev": engine.settings.dev,
        }


def run_batch(settings: Settings, items: Iterator[Item], out: Path, trace: Path | None) -> dict[str, Any]:
    """Proves the jobs, and gives the summary that `--json` prints."""
    with progress_bars() as progress:
        return run_until_terminated(_run(settings, items, out, trace, progress))


async def _run(
    settings: Settings, items: Iterator[Item], out: Path, trace: Path | None, progress: Progress
) -> dict[str, Any]:
    stats = _BatchStats()

    def show(report: JobReport) -> None:
        line = stats.add(report)
        progress("Proving", stats.counts.total(), work.jobs)
        if report.error or not sys.stderr.isatty():
            print_message(line)

    async def drained() -> None:
        await engine.drained()
        await work.written()

    async with Engine(
        settings, is_temporary=True, has_spare_worker=False, digests=Digests.of_user()
    ) as engine:
        # A batch of PoSts is all urgent, and must stop like any other.
        on_signals([signal.SIGTERM], lambda: engine.drain(spares_urgent=False))
        show_progress(engine, progress)
        work = Batch(engine, out, show)
        progress("Proving", 0, 1)
        with tracing(engine, trace):
            await run_watched(engine, first_of(work.run(items), drained()))
        return await stats.summary(engine, work.jobs)


def print_summary(summary: dict[str, Any]) -> None:
    stages = summary["mean_seconds_by_stage"]
    if stages:
        table = Table("Stage", "Seconds a job", box=None, pad_edge=False)
        table.columns[1].justify = "right"
        for stage, seconds in stages.items():
            table.add_row(stage, f"{seconds:.3f}")
        Console().print(table)
    counts = ", ".join(
        f"{summary[name]} {name}" for name in ("done", "skipped", "failed", "unfinished") if summary[name]
    )
    print(f"{counts or 'Nothing done'} in {summary['seconds']:.1f} s" + dev_note(summary["dev"]))
    on_gpu = f", GPU {format_size(summary['peak_gpu_bytes'])}" if summary["peak_gpu_bytes"] else ""
    peak = f"host {format_size(summary['peak_host_bytes'])}{on_gpu}"
    print(f"{summary['proofs_per_hour']:,.0f} proofs an hour. Peak memory: {peak}")
