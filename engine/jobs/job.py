"""A job and its partitions while they are unfinished."""

import asyncio
import math
from dataclasses import dataclass, field

from msgspec import UNSET
from msgspec.structs import replace

from engine import clock
from engine.catalog import uses_dev_keys
from engine.concurrency.rank import BEHIND, PROMOTED_LEVEL, Rank, Ranked
from engine.jobs.messages import JobReport, Priority, Span, State, Step
from engine.jobs.records import Entry
from engine.jobs.waits import Waits
from engine.specs import JobShape

_LEVELS = {priority: level for level, priority in enumerate(Priority)}


@dataclass(eq=False)
class Partition:
    """How far one partition has come. Its executor writes here, and the engine reads."""

    job_id: str
    index: int
    urgency: Ranked
    """The job's, which may change while the partition waits."""
    admissions: asyncio.Event = field(default_factory=asyncio.Event)
    """Set whenever a partition is admitted, since there may then be room to open another job."""
    step: Step = "queue"
    waiting: str | None = None
    started: float | None = None
    """When it was first admitted."""

    @property
    def rank(self) -> Rank:
        return (*self.urgency.rank, self.index)

    @property
    def is_critical(self) -> bool:
        return self.urgency.is_critical

    def mark_admitted(self) -> None:
        self.step, self.started = "synthesis", self.started or clock.now()
        self.admissions.set()


@dataclass(eq=False, slots=True)
class Job:
    """An unfinished job. It is *queued* until it has a task, and *open* from then on."""

    entry: Entry
    number: int
    """Its place in the order of arrival."""
    group: int
    """The number of the first job in its group. Jobs of one group run together, and so share a key load."""
    is_promoted: bool = False
    """Whether it has waited so long that it goes ahead of all but critical jobs."""
    held_by: str | None = None
    """The fault of the host that keeps it from being proved."""
    was_held: bool = False
    deferred_by: str | None = None
    """The pause or drain that keeps it from beginning."""
    retries: int = 0
    """How often the whole job has been run again after an error."""
    named_circuit: str | None = None
    """The circuit that its document names, for a kind whose documents do."""
    waiting: str | None = None
    """Why it waits, while it has no partitions."""
    shape: JobShape | None = None
    partitions: list[Partition] = field(default_factory=list)
    unaggregated: bytes = b""
    """Its partitions' proofs, so that a fault in their aggregation does not have them proved again."""
    aggregating_since: float | None = None
    spans: list[Span] = field(default_factory=list)
    task: asyncio.Task[None] | None = None
    is_announced: bool = False
    """Whether listeners have been told that it is running."""
    is_ending: bool = False
    """Whether its result is decided and is being saved."""
    waits: Waits = field(default_factory=lambda: Waits(clock.now(), BEHIND))

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def circuit(self) -> str | None:
        return self.shape.circuit if self.shape else self.named_circuit

    @property
    def is_critical(self) -> bool:
        return self.entry.priority == Priority.CRITICAL

    @property
    def rank(self) -> Rank:
        level = _LEVELS[self.entry.priority]
        if self.held_by:
            return len(_LEVELS), math.inf, self.group, self.number
        deadline = math.inf if self.entry.deadline is None else self.entry.deadline
        if self.deferred_by:
            return len(_LEVELS) + level, deadline, self.group, self.number
        return min(level, PROMOTED_LEVEL) if self.is_promoted else level, deadline, self.group, self.number

    @property
    def started(self) -> float | None:
        """When its first partition was admitted, or if it has none when its aggregation began."""
        moments = [each.started for each in self.partitions if each.started]
        return min(moments) if moments else self.aggregating_since

    @property
    def has_work_to_start(self) -> bool:
        return "queue" in [each.step for each in self.partitions] or self.started is None

    def report(self, dev: bool) -> JobReport:
        entry, started = self.entry, self.started
        return JobReport(
            id=entry.id,
            state=State.ACCEPTED if started is None else State.RUNNING,
            kind=entry.kind,
            digest=entry.digest or None,
            priority=entry.priority,
            deadline=entry.deadline,
            circuit=self.shape.circuit if self.shape else None,
            partitions=[each.step for each in self.partitions],
            stage=UNSET if self.aggregating_since is None else "aggregation",
            waiting=self.why_waiting(),
            submitted=clock.to_wall(entry.submitted),
            started=started and clock.to_wall(started),
            dev=uses_dev_keys(entry.kind, dev),
            note=self.shape.note if self.shape else None,
        )

    def result(self, state: State, dev: bool) -> JobReport:
        """The report of the job as it ends now, without its timings, proof or error."""
        deadline, now = self.entry.deadline, clock.to_wall(clock.now())
        report = replace(self.report(dev), state=state, stage=UNSET, waiting=None, finished=now)
        report.late = now - deadline if deadline and now > deadline else None
        report.waited_for, report.waited = next(iter(self.waits.so_far()), (None, None))
        return report

    def note_wait(self) -> None:
        """Call it whenever `why_waiting` may have changed."""
        self.waits.note(f"held by a fault: {self.held_by}" if self.held_by else self.why_waiting())

    def why_waiting(self) -> str | None:
        """A job counts as waiting only while none of its partitions is moving."""
        if not self.task:
            return self.held_by or self.deferred_by or BEHIND
        reasons = [each.waiting for each in self.partitions if each.step != "done"] or [self.waiting]
        return reasons[0] if all(reasons) else None
