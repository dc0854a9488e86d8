"""How many cores this process may use, and sharing work among them."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from engine.errors import HostError

T = TypeVar("T")

_VARIABLE = "_CUZK_CORES"


@functools.cache
def usable_cores() -> int:
    """Unlike os.cpu_count, this heeds the affinity mask and a container's quota."""
    if inherited := os.environ.get(_VARIABLE):
        return int(inherited)
    # Most processes never ask, and would take longer over this import than over their work.
    import joblib

    return int(joblib.cpu_count())


def environment() -> dict[str, str]:
    """Tells a child process the count, which it would take far longer to find."""
    return {_VARIABLE: str(usable_cores())}


def share_out(work: Callable[[slice], T], count: int, each: int) -> list[T]:
    """Calls `work` on all the cores for slices of `each` items, and gives the results in their order.

    It pays only for work that releases the interpreter's lock. A single slice starts no thread.
    """
    if count <= each:
        return [work(slice(0, count))]
    parts = [slice(first, min(first + each, count)) for first in range(0, count, each)]
    with ThreadPoolExecutor(usable_cores()) as pool:
        try:
            results = pool.map(work, parts)
        except RuntimeError:
            raise HostError("a fault of the host: cannot start a thread") from None
        return list(results)
