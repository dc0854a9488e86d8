"""What the benchmarks share."""

import statistics
import time
from collections.abc import Callable

import numpy as np

from engine.backends.base import Backend


def wait(backend: Backend) -> None:
    """Reading from a device waits for all that was queued on it."""
    backend.get(backend.empty(1, np.uint8))


def measure(call: Callable[[], object], repeats: int, warm_up: bool = True) -> list[float]:
    if warm_up:
        call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def report(name: str, times: list[float], bar: float | None = None) -> bool:
    """Prints the median and the range, and says whether the median is within the bar."""
    median = statistics.median(times)
    within = bar is None or median <= bar
    verdict = "" if bar is None else f"  {'within' if within else 'MISSES'} {bar * 1e3:,.2f} ms"
    print(
        f"{name:<34}{median * 1e3:>11,.2f} ms  ({min(times) * 1e3:,.2f} to {max(times) * 1e3:,.2f}){verdict}"
    )
    return within
