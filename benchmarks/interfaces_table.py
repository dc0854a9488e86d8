"""The rows that interfaces.py prints, and the limits on their time."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from interfaces_local import Timing

_WORST = 10
_LEAST_SHARE = 0.05


def _gap(timing: Timing) -> float:
    timings = timing.report.timings if timing.report else None
    return timing.seconds - (timings or {}).get("total", 0)


class Table:
    """Prints each row as it comes, so that a run which is cut short still shows what it measured."""

    def __init__(self, seconds: float, row_seconds: float) -> None:
        self._start, self._seconds, self._row_seconds = time.monotonic(), seconds, row_seconds
        self._rows: dict[str, Timing] = {}
        self.failures: list[str] = []
        print(f"{'At':>4} {'Kind and interface':<32}{'Caller':>9}{'Job':>9}{'Gap':>9}  Seconds in the job")

    @property
    def step_seconds(self) -> float:
        """How long the next step may take."""
        return min(self._row_seconds, self._start + self._seconds - time.monotonic())

    def say(self, text: str) -> None:
        print(f"{time.monotonic() - self._start:4.0f} {text}", flush=True)

    @asynccontextmanager
    async def step(self, name: str) -> AsyncIterator[None]:
        """A step that fails or runs out of time is noted, and the run goes on."""
        try:
            async with asyncio.timeout(self.step_seconds):
                yield
        except Exception as error:
            self.failures.append(name)
            self.say(f"{name:<32} FAILED: {' '.join(str(error).split())[:400] or type(error).__name__}")

    def add(self, name: str, timings: list[Timing], is_ranked: bool = True) -> None:
        """The row is the call with the median gap."""
        timing = sorted(timings, key=_gap)[len(timings) // 2]
        line = f"{name:<32}{timing.seconds:9.3f}"
        if timing.report and (stages := dict(timing.report.timings or {})):
            total = stages.pop("total")
            longest = sorted(stages.items(), key=lambda stage: -stage[1])[:4]
            shown = (f"{stage} {seconds:.3f}" for stage, seconds in longest if seconds > _LEAST_SHARE * total)
            line += f"{total:9.3f}{_gap(timing):9.3f}  {', '.join(shown)}"
        if is_ranked:
            self._rows[name] = timing
        self.say(line)

    def summarise(self) -> None:
        print("\nThe worst gaps, in seconds:")
        for name, timing in sorted(self._rows.items(), key=lambda row: -_gap(row[1]))[:_WORST]:
            share = f", {_gap(timing) / timing.seconds:.0%} of the caller's time" if timing.report else ""
            print(f"     {name:<32}{_gap(timing):9.3f}{share}")
        if self.failures:
            print(f"Failed: {'; '.join(self.failures)}")
