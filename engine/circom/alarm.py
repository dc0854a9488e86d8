"""A time limit for one piece of work after another, which does not start a thread for each."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Alarm:
    """Its thread sleeps until the first deadline, and only then looks whether a later one has replaced it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._pending: tuple[float, Callable[[], None]] | None = None
        self._wakes_at: float | None = None
        """When the thread will next look at the deadline, or None if there is no thread."""

    @contextmanager
    def after(self, seconds: float, ring: Callable[[], None]) -> Iterator[None]:
        """Calls `ring` if the block lasts this long, and never once it has ended. Blocks must not overlap."""
        deadline = time.monotonic() + seconds
        with self._changed:
            if self._wakes_at is None:
                threading.Thread(target=self._watch, name="alarm", daemon=True).start()
                self._wakes_at = -math.inf
            elif deadline < self._wakes_at:
                self._changed.notify()
            self._pending = deadline, ring
        try:
            yield
        finally:
            with self._changed:
                self._pending = None

    def _watch(self) -> None:
        with self._changed:
            while self._pending and (left := self._pending[0] - time.monotonic()) > 0:
                self._wakes_at = self._pending[0]
                self._changed.wait(min(left, threading.TIMEOUT_MAX))
            self._wakes_at = None
            if self._pending:
                self._pending[1]()
