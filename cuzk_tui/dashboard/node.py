"""What is known of one node, put together from its messages."""

import bisect
import itertools
import math
from collections.abc import Iterable
from typing import Any

from engine.pipeline.messages import JobReport, Notice, Priority, Span, State, Status

MOST_RESULTS, MOST_SPANS, MOST_NOTICES = 1000, 5000, 500
_MOST_COLOURED = 2000
_STALE_SECONDS = 5
# A retained status looks old if the clocks differ, so a live one gets time to follow it.
_GRACE_SECONDS = 2
LEVELS = {priority: level for level, priority in enumerate(Priority)}
_Rank = tuple[int, float, float, str]


class Node:
    def __init__(self, name: str) -> None:
        self.name = name
        self.status: Status | None = None
        self.online: bool | None = None
        self.was_heard_live = False
        self._received = 0.0
        self.forget_details()

    def forget_details(self) -> None:
        """Only the chosen node has these. The dictionaries with no values are ordered sets."""
        self.unfinished: dict[str, JobReport] = {}
        self.results: dict[str, JobReport] = {}
        self.spans: dict[Span, None] = {}
        self.notices: dict[tuple[float, str], Notice] = {}
        self.began: dict[tuple[str, str, int | None], float] = {}
        """When work now in hand was first seen, by device, job or circuit, and partition."""
        self.miscounts = 0
        """Statuses in a row that counted other unfinished jobs than are known here."""
        self._head: list[str] = []
        self._ranks: list[_Rank] = []
        """Of the unfinished jobs, kept in order, since sorting thousands at every key would be felt."""
        self._colours: dict[str, int] = {}
        self._next_colour = itertools.count()

    def age(self, now: float) -> float:
        """Of the status. Only for one that the broker kept does this rely on the node's clock."""
        if self.status and not self.was_heard_live:
            return max(now - self.status.time, now - self._received)
        return now - self._received

    def condition(self, now: float) -> str:
        if self.online is False:
            return "offline"
        if not self.status:
            return "silent"
        is_stale = self.age(now) > _STALE_SECONDS and now - self._received > _GRACE_SECONDS
        return "stale" if is_stale else self.status.state

    def take_status(self, status: Status, is_retained: bool, now: float) -> bool:
        """False for a copy that the broker kept of one already seen."""
        if is_retained and self.status and status.time <= self.status.time:
            return False
        self.status, self._received, self.was_heard_live = status, now, not is_retained
        return True

    def take_details(self, status: Status) -> None:
        self._head = [job.id for job in status.jobs if not job.state.is_final]
        for job in status.jobs:
            self.take_job(job)
        count = status.queued + status.running
        if len(self._head) >= count:
            for id in self.unfinished.keys() - self._head:
                if (self.unfinished[id].submitted or 0) <= status.time:
                    self._drop(id)
        self.miscounts = 0 if len(self.unfinished) == count else self.miscounts + 1
        self.take_spans(status.spans)
        self.take_notices(status.notices)
        self._note_beginnings(status)

    def take_job(self, job: JobReport) -> None:
        job.proof = None
        if job.state.is_final:
            # Somebody may have asked for an earlier result under an id that is in use again.
            if (job.submitted or 0) >= (self.unfinished.get(job.id, job).submitted or 0):
                self._drop(job.id)
                self.results[job.id] = job
                _trim(self.results, MOST_RESULTS)
        elif job.state != State.REFUSED:
            # Topics may overtake each other, and news of a run can come after its result.
            if job.id in self.results and self.results[job.id].submitted == job.submitted:
                return
            self.results.pop(job.id, None)
            self._drop(job.id)
            self.unfinished[job.id] = job
            bisect.insort(self._ranks, _rank(job))

    def take_list(self, jobs: list[JobReport]) -> None:
        self.unfinished, self._ranks, self.miscounts = {}, [], 0
        for job in jobs:
            self.take_job(job)

    def take_spans(self, spans: Iterable[Span]) -> None:
        self.spans.update(dict.fromkeys(spans))
        _trim(self.spans, MOST_SPANS)

    def take_notices(self, notices: Iterable[Notice]) -> None:
        self.notices.update({(notice.time, notice.text): notice for notice in notices})
        _trim(self.notices, MOST_NOTICES)

    def job(self, id: str) -> JobReport | None:
        return self.unfinished.get(id) or self.results.get(id)

    def jobs(self) -> list[JobReport]:
        """The unfinished ones in the order that the node will take them, then results, the latest first."""
        head = {id: self.unfinished[id] for id in self._head if id in self.unfinished}
        rest = [self.unfinished[rank[-1]] for rank in self._ranks if rank[-1] not in head]
        ended = sorted(self.results.values(), key=lambda job: -(job.finished or 0))
        return [*head.values(), *rest, *ended]

    def colour(self, id: str) -> int:
        """Numbered as they are met, so that neighbours in time differ."""
        if id not in self._colours:
            self._colours[id] = next(self._next_colour)
            _trim(self._colours, _MOST_COLOURED)
        return self._colours[id]

    def _drop(self, id: str) -> None:
        if job := self.unfinished.pop(id, None):
            del self._ranks[bisect.bisect_left(self._ranks, _rank(job))]

    def _note_beginnings(self, status: Status) -> None:
        """A span is published when it ends, so until then only the status shows the work."""
        work: list[tuple[str, str, int | None]] = []
        for device in status.devices:
            work += [(device.lane, id, partition) for id, partition in device.current]
            work += [(device.lane, key.circuit, None) for key in device.keys if key.state == "loading"]
        self.began = {item: self.began.get(item, status.time) for item in work}


def _rank(job: JobReport) -> _Rank:
    return LEVELS[job.priority or Priority.NORMAL], job.deadline or math.inf, job.submitted or 0, job.id


def _trim(items: dict[Any, Any], most: int) -> None:
    for key in list(itertools.islice(items, max(0, len(items) - most))):
        del items[key]
