"""What the engine remembers of recent events, for its status and its estimates."""

import statistics
from collections import Counter, defaultdict, deque
from collections.abc import Container
from typing import Literal, NamedTuple

from msgspec.structs import replace

from engine import clock
from engine.jobs.messages import JobReport, Notice, Span, Spans, State, Throughput
from engine.telemetry.timings import covered

_BEFORE_VERIFICATION = ("queue", "synthesis", "key_load", "ready", "device")
LISTED_RESULTS = 50
"""How many results a status holds."""
_HOUR, _MINUTE = 3600, 60
_MOST_REMEMBERED = 20_000
_EXITS = {"parse": "queue", "synthesis": "synthesis", "msm_h": "device", "assembly": "verification"}
"""The end of each of these spans counts as one departure from that stage of the pipeline."""

Loss = Literal["input", "unavailable", "dropped"]
"""Why a sender got no proof: its job was refused as unusable, or for now, or its call ended first."""
UNKNOWN_KIND = "unknown"


class _Ending(NamedTuple):
    """What throughput needs to know of one result."""

    finished: float
    kind: str
    state: State
    seconds: float


class Stats:
    """Counts, rates and the latest events. Everything in it is of bounded size."""

    def __init__(self) -> None:
        self.started = clock.now()
        self.recent_spans: deque[Span] = deque(maxlen=400)
        self.notices: deque[Notice] = deque(maxlen=40)
        self.results: deque[JobReport] = deque(maxlen=LISTED_RESULTS)
        self.counts: Counter[State] = Counter()
        self.missed_deadlines = 0
        self.losses: Counter[tuple[str, Loss]] = Counter()
        self._endings: deque[_Ending] = deque(maxlen=_MOST_REMEMBERED)
        self._exits: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_MOST_REMEMBERED))
        self._device_spans: dict[str, deque[list[Span]]] = defaultdict(lambda: deque(maxlen=9))
        self._device_seconds: dict[str, float] = {}
        """The median of those, which is worked out only when a status needs it."""
        self._last_of_kind: dict[str | None, JobReport] = {}

    def record(self, event: JobReport | Spans | Notice) -> None:
        if isinstance(event, Notice):
            self.notices.append(event)
        elif isinstance(event, Spans):
            self._record_spans(event.spans)
        elif event.state.is_final and event.finished and event.timings:
            # An id has only its latest result, as in the store.
            for earlier in [each for each in self.results if each.id == event.id]:
                self.results.remove(earlier)
            self.results.append(replace(event, proof=None, public=None))
            self.counts[event.state] += 1
            self.missed_deadlines += event.missed_deadline
            self._endings.append(_Ending(clock.now(), event.kind or "", event.state, event.timings["total"]))
            if event.state == State.DONE:
                self._last_of_kind[event.kind] = self.results[-1]

    def recall(self, latest_first: list[JobReport]) -> None:
        """Lists results from before the start. They count toward nothing."""
        self.results.extend(report for report in reversed(latest_first) if report.timings)

    def record_device_time(self, circuit: str, spans: list[Span]) -> None:
        """Takes the spans of one proved partition, from which later ones of its circuit are estimated."""
        self._device_spans[circuit].append([span for span in spans if span.stage not in ("queue", "upload")])
        self._device_seconds.pop(circuit, None)

    def seconds_left(self, report: JobReport, steps: Container[str] = _BEFORE_VERIFICATION) -> float | None:
        """The device time that a job still needs. An unparsed one counts as the last of its kind did."""
        like = report if report.partitions else self._last_of_kind.get(report.kind)
        if not like or like.circuit not in self._device_spans:
            return None
        if like.circuit not in self._device_seconds:
            self._device_seconds[like.circuit] = statistics.median(
                map(_busy, self._device_spans[like.circuit])
            )
        left = sum(like is not report or step in steps for step in like.partitions)
        return left * self._device_seconds[like.circuit]

    def per_minute(self, stage: str) -> float:
        """How many partitions, or for the queue jobs, have left a stage in the last minute."""
        now, ends = clock.now(), self._exits[stage]
        while ends and ends[0] < now - _MINUTE:
            ends.popleft()
        return len(ends) * _MINUTE / min(_MINUTE, max(now - self.started, 1))

    def throughput(self, now: float) -> list[Throughput]:
        is_full = len(self._endings) == _MOST_REMEMBERED
        since = max(now - _HOUR, self._endings[0].finished if is_full else self.started)
        by_kind: dict[str, list[_Ending]] = defaultdict(list)
        for ending in self._endings:
            if ending.finished >= since:
                by_kind[ending.kind].append(ending)
        return [_throughput(kind, endings, max(now - since, 1)) for kind, endings in sorted(by_kind.items())]

    def _record_spans(self, spans: list[Span]) -> None:
        for span in spans:
            if span.lane:
                self.recent_spans.append(span)
            # The queue counts jobs, and the other stages count partitions.
            if span.stage in _EXITS and (span.partition is None) == (span.stage == "parse"):
                self._exits[_EXITS[span.stage]].append(span.end)


def _busy(spans: list[Span]) -> float:
    return covered(spans, min(span.start for span in spans), max(span.end for span in spans))


def _throughput(kind: str, endings: list[_Ending], seconds: float) -> Throughput:
    times = sorted(ending.seconds for ending in endings if ending.state == State.DONE)
    failed = sum(ending.state == State.FAILED for ending in endings)
    median, p95 = (statistics.median(times), times[(95 * len(times) - 1) // 100]) if times else (None, None)
    return Throughput(kind, len(times), failed, len(times) * _HOUR / seconds, median, p95)
