"""Readings from the operating system. They can block, so the engine takes them on a thread."""

from collections.abc import Iterable
from contextlib import suppress

import psutil


def private_bytes(pids: Iterable[int]) -> int:
    """What the processes hold, leaving out mapped files and shared slots."""
    total = 0
    for pid in pids:
        with suppress(psutil.Error):
            memory = psutil.Process(pid).memory_info()
            total += memory.rss - memory.shared
    return total


def cpu_seconds(pid: int) -> float | None:
    with suppress(psutil.Error):
        times = psutil.Process(pid).cpu_times()
        return times.user + times.system
    return None
