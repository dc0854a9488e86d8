"""One job in full: its partitions, where its time went, and its error."""

from typing import ClassVar

from textual.binding import BindingType
from textual.content import Content

from cuzk_tui.dashboard import symbols
from cuzk_tui.dashboard.dialogs import Sheet
from cuzk_tui.dashboard.drawing import (
    NONE,
    Fragment,
    date_and_time,
    duration,
    line,
    meter,
    paragraph,
    row,
    time_of_day,
)
from cuzk_tui.dashboard.node_state import NodeState
from cuzk_tui.dashboard.panels.base import NodePanel
from cuzk_tui.dashboard.state import DashboardState
from cuzk_tui.dashboard.widgets import Drawing
from engine.jobs.messages import STAGES, JobReport, Status
from engine.telemetry.timings import add_up

_LABEL = 12
_STAGE_STYLES = {
    "queue": "$quiet",
    "unaccounted": "$quiet",
    "parse": "$secondary",
    "synthesis": "$secondary",
    "key_load": "$warning",
    "assembly": "$primary",
    "verification": "$primary",
    "aggregation": "$primary",
}


class JobScreen(Sheet):
    """Shows one job, which can be cancelled or given another priority from here."""

    BINDINGS: ClassVar[list[BindingType]] = [("c", "app.order('cancel')"), ("p", "app.order('priority')")]

    def __init__(self, state: DashboardState, job: str, stored: JobReport | None = None) -> None:
        """`stored` is its result from the history, which the node's status may no longer list."""
        super().__init__(_JobPanel(state, job, stored))
        self.job = job


class _JobPanel(NodePanel):
    """The job's facts, its error, its partitions and its time by stage."""

    HEADING = "Job"

    def __init__(self, state: DashboardState, job: str, stored: JobReport | None) -> None:
        super().__init__(state)
        self._job, self._stored = job, stored

    def draw_node(self, node: NodeState, status: Status, width: int, height: int) -> Drawing:
        self.caption = ("esc closes", "$quiet")
        if not (job := node.job(self._job) or self._stored):
            return "The node lists this job no longer. `cuzk status ID` asks for it."
        lines = [*paragraph(job.id, width, "bold"), *_facts(job, status.time, width)]
        error = f"Error ({job.fault})" if job.fault else "Error"
        texts = (
            (f"Late by {duration(job.late)}", job.cause_of_lateness, "$warning"),
            (error, job.error, "$error"),
            ("Stage", job.stage or None, "$primary"),
            ("Waiting", job.waiting, "$warning"),
            ("Note", job.note, "$foreground"),
        )
        for heading, words, style in texts:
            if words:
                lines += [Content(), line((heading, f"{style} bold")), *paragraph(words, width, style)]
        if steps := job.partitions:
            each = max(1, (width + 1) // 2)
            lines += [
                Content(),
                line((f"Partitions: {steps.count('done')} of {len(steps)} done", "bold")),
            ]
            lines += [symbols.partitions(steps[at : at + each], width) for at in range(0, len(steps), each)]
            lines.append(symbols.legend())
        return [*lines, Content(), *_breakdown(node, job, status.time, width)]


def _facts(job: JobReport, now: float, width: int) -> list[Content]:
    def moment(time: float | None) -> str:
        if time is None:
            return NONE
        is_today = date_and_time(time).split()[0] == date_and_time(now).split()[0]
        return time_of_day(time) if is_today else date_and_time(time)

    due = line(moment(job.deadline), " ", symbols.deadline(job, now)) if job.deadline else NONE
    end = ("Finished", moment(job.finished)) if job.state.is_final else ("Estimate", moment(job.estimate))
    pairs: list[tuple[tuple[str, Fragment], tuple[str, Fragment]]] = [
        (("State", symbols.state(job)), ("Submitted", moment(job.submitted))),
        (("Kind", job.kind or NONE), ("Started", moment(job.started))),
        (("Circuit", job.circuit or NONE), end),
        (("Priority", symbols.priority(job)), ("Deadline", due)),
    ]
    widths = [9, max(1, width // 2 - 11)] * 2
    lines = [row([(a, "$quiet"), b, (c, "$quiet"), d], widths) for (a, b), (c, d) in pairs]
    if job.dev:
        lines.append(line(("! Development keys: no chain accepts this proof.", "$warning")))
    return lines


def _breakdown(node: NodeState, job: JobReport, now: float, width: int) -> list[Content]:
    spans = (span for span in node.spans if span.job == job.id and span.stage in STAGES)
    timings = job.timings or add_up(spans, job.submitted or now, now)
    total = timings.get("total", 0)
    heading = f"Time by stage: {duration(total)}" + ("" if job.timings else " so far")
    lines = [line((heading, "bold"))]
    room = max(1, width - _LABEL - 17)
    for stage, seconds in timings.items():
        if stage != "total" and seconds > 0 and total > 0:
            name = "unreported" if stage == "unaccounted" and not job.timings else stage
            share = meter(seconds / total, room, _STAGE_STYLES.get(stage, "$accent"))
            cells: list[Fragment] = [name, share, f"{seconds:,.3f}s", (f"{seconds / total:.0%}", "$quiet")]
            lines.append(row(cells, [_LABEL, room, -10, -4]))
    return lines
