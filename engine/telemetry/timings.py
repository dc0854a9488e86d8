"""Turning a job's spans, which overlap, into times that add up to its total."""

from collections.abc import Iterable

from engine.jobs.messages import STAGES, Span

_ORDER = {stage: place for place, stage in enumerate(STAGES)}


def add_up(spans: Iterable[Span], start: float, end: float) -> dict[str, float]:
    """Where spans overlap, an instant counts once, for the stage that is furthest along."""
    edges = []
    for span in spans:
        if span.end > span.start:
            edges += [(span.start, False, stage := _ORDER[span.stage]), (span.end, True, stage)]
    seconds, now = dict.fromkeys(STAGES, 0.0), start
    running: list[int] = []
    for moment, is_end, stage in sorted(edges):
        if (moment := min(moment, end)) > now:
            if running:
                seconds[STAGES[max(running)]] += moment - now
            now = moment
        if is_end:
            running.remove(stage)
        else:
            running.append(stage)
    total = max(end - start, 0)
    return seconds | {"unaccounted": max(total - sum(seconds.values()), 0), "total": total}


def covered(spans: Iterable[Span], start: float, end: float) -> float:
    """The seconds in which at least one of the spans ran."""
    timings = add_up(spans, start, end)
    return timings["total"] - timings["unaccounted"]
