"""The unfinished jobs, and which of them to begin."""

import bisect
import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from engine.pipeline.job import Job
from engine.pipeline.store import Entry


class Queue:
    """A job is *open* once it has a task, and *queued* until then."""

    def __init__(self, lookahead: int, patience: float, now: float) -> None:
        """Up to `lookahead` jobs are parsed before there is room for them, so that the device never waits."""
        self._lookahead, self._patience, self._last_promotion = lookahead, patience, now
        self._numbers = itertools.count()
        self.by_id: dict[str, Job] = {}
        """In the order of arrival."""
        self.open: list[Job] = []
        self._queued: list[Job] = []

    def in_order(self) -> Iterator[Job]:
        return itertools.chain(sorted(self.open, key=lambda job: job.rank), self._queued)

    def add(self, entry: Entry) -> Job:
        job = self.by_id[entry.id] = Job(entry, next(self._numbers))
        self._insert(job)
        return job

    def withdraw(self, job: Job) -> None:
        """It will not be begun or listed, though its id stays taken."""
        if job in self.open:
            self.open.remove(job)
        else:
            del self._queued[bisect.bisect_left(self._queued, job.rank, key=lambda other: other.rank)]

    def put_back(self, job: Job) -> None:
        self.open.remove(job)
        self._insert(job)

    @contextmanager
    def reranking(self, job: Job) -> Iterator[None]:
        is_queued = job not in self.open
        if is_queued:
            self.withdraw(job)
        yield
        if is_queued:
            self._insert(job)

    def open_next(self) -> Job | None:
        if not self._queued:
            return None
        best = self._queued[0]
        if sum(job.has_work_to_start and job.rank < best.rank for job in self.open) >= self._lookahead:
            return None
        self.open.append(self._queued.pop(0))
        return best

    def promote_starving(self, now: float) -> Job | None:
        """One job at a time and rarely, so that a long backlog never outranks what is urgent."""
        if now - self._last_promotion < self._patience:
            return None
        waiting = (job for job in self.by_id.values() if job.has_work_to_start and not job.is_ending)
        oldest = next(waiting, None)
        if not oldest or oldest.is_promoted or now - oldest.entry.submitted < self._patience:
            return None
        self._last_promotion = now
        with self.reranking(oldest):
            oldest.is_promoted = True
        return oldest

    def _insert(self, job: Job) -> None:
        bisect.insort(self._queued, job, key=lambda other: other.rank)
