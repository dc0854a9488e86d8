"""How many cores this process may use, and sharing work among them."""

import functools
import itertools
import math
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import TypeVar

from engine.cgroups import cpu_limits

T = TypeVar("T")


@functools.cache
def usable_cores() -> int:
    """Unlike os.cpu_count, this heeds the affinity mask and a container's quota."""
    return min([len(os.sched_getaffinity(0)), *map(math.ceil, cpu_limits())])


def share_out(work: Callable[[slice], T], count: int, each: int) -> list[T]:
    """Calls `work` on all the cores for slices of `each` items, and gives the results in their order.

    It pays only for work that releases the interpreter's lock. The calling thread takes its share.
    """
    if count <= each:
        return [work(slice(0, count))]
    results = [Future[T]() for _ in range(0, count, each)]
    # A helper may wake only after the end, and must not keep the work's memory alive until then.
    numbers, held = itertools.count(), [work]

    def take_slices() -> None:
        while (number := next(numbers)) < len(results):
            try:
                results[number].set_result(held[0](slice(number * each, min((number + 1) * each, count))))
            except Exception as error:
                results[number].set_exception(error)

    # At a limit on threads, those that there are do all the work.
    with suppress(RuntimeError):
        for _ in range(min(usable_cores(), len(results)) - 1):
            _helpers(os.getpid()).submit(take_slices)
    take_slices()
    wait(results)
    held.clear()
    try:
        return list(map(Future.result, results))
    finally:
        # An error's frames refer to this list, and in a cycle they would keep the work's memory.
        results.clear()


@functools.cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Starting a thread takes as long as copying a megabyte, so they stay. A forked process needs its own."""
    return ThreadPoolExecutor(usable_cores(), "shared work")
