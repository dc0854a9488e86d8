"""The columns of the job list: what each shows, how wide it is, and how it sorts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cuzk_tui.dashboard import symbols
from cuzk_tui.dashboard.drawing import NONE, Fragment, duration
from cuzk_tui.dashboard.job_order import LEVELS
from engine.jobs.messages import JobReport, Priority, State

WIDE = 130
"""From this width on, the list has its wide columns."""
_STATE_ORDER = {state: n for n, state in enumerate((State.FAILED, State.RUNNING, State.ACCEPTED, State.DONE))}


@dataclass(frozen=True)
class Column:
    """One column. A negative width aligns it to the right, and zero leaves it out."""

    heading: str
    narrow: int | None
    wide: int | None
    """Its width in a narrow and in a wide list. With None, `widths` gives it what the others leave."""
    cell: Callable[[JobReport, float, int], Fragment]
    """What it shows, given a job, the node's time and the width."""


def remark(job: JobReport) -> Fragment:
    return (job.error, "$error") if job.error else (job.waiting or "", "$quiet")


def _quiet_once_ended(job: JobReport, words: str) -> Fragment:
    return words, "$quiet" if job.state.is_final else ""


def _time_left(job: JobReport, now: float) -> Fragment:
    return (NONE, "$faint") if job.estimate is None or job.state.is_final else duration(job.estimate - now)


COLUMNS = (
    Column("Job", None, None, lambda job, now, width: _quiet_once_ended(job, job.id)),
    Column("Kind", 12, 12, lambda job, now, width: _quiet_once_ended(job, job.kind or NONE)),
    Column("Priority", 8, 8, lambda job, now, width: symbols.priority(job)),
    Column("State", 0, 11, lambda job, now, width: symbols.state(job)),
    Column("Partitions", 10, 19, lambda job, now, width: symbols.progress(job, width)),
    Column("Elapsed", -7, -7, lambda job, now, width: duration(symbols.elapsed(job, now))),
    Column("Left", -6, -6, lambda job, now, width: _time_left(job, now)),
    Column("Deadline", 9, 8, lambda job, now, width: symbols.deadline(job, now)),
    Column("Why it waits or failed", 0, None, lambda job, now, width: remark(job)),
)

SORTS: dict[str, Callable[[JobReport, float], Any] | None] = {
    "queue": None,
    "deadline": lambda job, now: (job.finished is not None, job.deadline or math.inf),
    "priority": lambda job, now: LEVELS[job.priority or Priority.NORMAL],
    "elapsed": lambda job, now: -(symbols.elapsed(job, now) or 0),
    "state": lambda job, now: _STATE_ORDER.get(job.state, len(_STATE_ORDER)),
    "kind": lambda job, now: job.kind or "",
    "job": lambda job, now: job.id,
}
"""The key of each order, given a job and the node's time. A click on a heading sorts by its name."""


def widths(room: int, is_wide: bool, longest_id: int) -> tuple[list[int], int]:
    """The width of each column in that many cells, and the gap between columns."""
    given, gap = [column.wide if is_wide else column.narrow for column in COLUMNS], 2 if is_wide else 1
    left = room + gap - sum(abs(width or 0) + gap for width in given if width != 0)
    # In a wide list the id shares what is left with the last column, and takes up to half if it needs to.
    usual = min(38, 16 + (room + 3 - WIDE) // 6)
    id_width = max(usual, min(longest_id, left // 2)) if is_wide else max(6, left)
    return [id_width, *(max(1, left - id_width) if width is None else width for width in given[1:])], gap
