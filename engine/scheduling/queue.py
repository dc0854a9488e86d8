"""The unfinished jobs, and which of them to begin."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from engine.jobs.job import Job
from engine.jobs.messages import Priority
from engine.jobs.records import Entry

# Waiting jobs of one kind and priority go together, or two large keys would evict each other for every job.
_LARGEST_GROUP = 16


@dataclass(frozen=True)
class Deferral:
    """A pause or a drain, during which jobs wait in the queue and do not begin."""

    reason: str
    spares_urgent: bool = True

    def applies_to(self, priority: Priority) -> bool:
        return not (self.spares_urgent and priority.is_urgent)


class JobQueue:
    """Keeps the unfinished jobs in order of rank, and says which to open next."""

    def __init__(self, lookahead: int, patience: float, now: float) -> None:
        """Up to `lookahead` jobs are parsed before there is room for them, so that the device never waits."""
        self._lookahead, self._patience, self._last_promotion = lookahead, patience, now
        self._numbers = itertools.count()
        self.by_id: dict[str, Job] = {}
        """Every unfinished job, in the order of arrival."""
        self.open: list[Job] = []
        self._groups: dict[tuple[str, str], tuple[Job, int]] = {}
        """For each priority and kind, the first job of the latest group and that group's size."""
        self._queued: list[Job] = []
        self.deferral: Deferral | None = None
        self.opens_only_urgent = False

    @property
    def running(self) -> list[Job]:
        return [job for job in self.open if job.started is not None]

    def in_order(self) -> Iterator[Job]:
        return itertools.chain(sorted(self.open, key=lambda job: job.rank), self._queued)

    def backlog(self) -> dict[str, tuple[int, int]]:
        """For each kind that has unfinished jobs, how many are queued and how many running."""
        unfinished = Counter(job.entry.kind for job in self.by_id.values() if not job.is_ending)
        running = Counter(job.entry.kind for job in self.running)
        return {kind: (count - running[kind], running[kind]) for kind, count in unfinished.items()}

    def add(self, entry: Entry) -> Job:
        number, kind = next(self._numbers), (entry.priority, entry.kind)
        first, size = self._groups.get(kind, (None, 0))
        joins = (
            first is not None and first.has_work_to_start and not first.is_ending and size < _LARGEST_GROUP
        )
        job = self.by_id[entry.id] = Job(entry, number, first.group if first and joins else number)
        self._groups[kind] = (first, size + 1) if first and joins else (job, 1)
        self._insert(job)
        return job

    def withdraw(self, job: Job) -> None:
        """The job will no longer be opened or listed, though its id stays taken."""
        if job in self.open:
            self.open.remove(job)
        else:
            del self._queued[bisect.bisect_left(self._queued, job.rank, key=lambda other: other.rank)]

    def put_back(self, job: Job, held_by: str | None = None) -> None:
        """Returns an open job to the queue. One that is held is not opened again until it is released."""
        self.open.remove(job)
        job.task, job.partitions, job.is_announced, job.held_by = None, [], False, held_by
        job.aggregating_since = None
        self._insert(job)

    def release(self, job: Job) -> None:
        if job.held_by and not job.is_ending:
            with self.reranking(job):
                job.held_by, job.was_held = None, True
            job.note_wait()

    @contextmanager
    def reranking(self, job: Job) -> Iterator[None]:
        """Anything that changes a job's rank must be done within this, to keep the queue sorted."""
        is_queued = job not in self.open
        if is_queued:
            self.withdraw(job)
        yield
        if is_queued:
            self._insert(job)

    def defer(self, deferral: Deferral | None) -> None:
        """Replaces the deferral. It leaves open jobs alone, until they are put back."""
        self.deferral = deferral
        for job in self._queued:
            job.deferred_by = self.why_deferred(job.entry.priority)
            job.note_wait()
        self._queued.sort(key=lambda job: job.rank)

    def why_deferred(self, priority: Priority) -> str | None:
        return self.deferral.reason if self.deferral and self.deferral.applies_to(priority) else None

    def open_next(self) -> Job | None:
        if not self._queued or self._queued[0].held_by or self._queued[0].deferred_by:
            return None
        best = self._queued[0]
        if self.opens_only_urgent and not best.entry.priority.is_urgent:
            return None
        # The jobs that were opened last are the likeliest not to have begun.
        ahead = (job for job in reversed(self.open) if job.has_work_to_start and job.rank < best.rank)
        if len(list(itertools.islice(ahead, self._lookahead))) == self._lookahead:
            return None
        self.open.append(self._queued.pop(0))
        return best

    def surplus(self) -> Job | None:
        """An open job to put back, if a run of ever more urgent arrivals has opened too many."""
        if len(self.open) <= 4 * self._lookahead:
            return None
        unstarted = [job for job in self.open if job.started is None]
        return max(unstarted, key=lambda job: job.rank) if len(unstarted) > 4 * self._lookahead else None

    def promote_starving(self, now: float) -> Job | None:
        """Promotes one job at a time, and rarely, so that a long backlog never outranks what is urgent."""
        if self.deferral or now - self._last_promotion < self._patience:
            return None
        waiting = (
            job for job in self.by_id.values() if job.has_work_to_start and not (job.is_ending or job.held_by)
        )
        oldest = next(waiting, None)
        if not oldest or oldest.is_promoted or now - oldest.entry.submitted < self._patience:
            return None
        self._last_promotion = now
        with self.reranking(oldest):
            oldest.is_promoted = True
        return oldest

    def _insert(self, job: Job) -> None:
        job.deferred_by = self.why_deferred(job.entry.priority)
        job.note_wait()
        bisect.insort(self._queued, job, key=lambda other: other.rank)
