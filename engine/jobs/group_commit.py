"""Putting the changes that wait for the store's thread into one transaction, which takes one sync."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Generic, TypeVar

C = TypeVar("C")

# An urgent job's change waits for the whole of its group, so a group is kept to a few milliseconds of work.
_LARGEST_GROUP = 64


class GroupCommit(Generic[C]):
    """Commits changes in their order. A group is what came during earlier work, or since the last flush."""

    def __init__(self, thread: Executor, commit: Callable[[list[C]], None]) -> None:
        """`commit` runs on the thread, and makes all of its changes or none."""
        self._thread, self._commit = thread, commit
        self._waiting: deque[tuple[C, Future[None]]] = deque()
        self.unflushed = 0

    def add(self, change: C) -> Future[None]:
        """The future ends once the change has been committed, or with the change's own error."""
        committed: Future[None] = Future()
        self._waiting.append((change, committed))
        self.unflushed += 1
        return committed

    def flush(self) -> None:
        """Has the thread commit all that has been added, before any work that it is given later."""
        for _ in range(0, self.unflushed, _LARGEST_GROUP):
            self._thread.submit(self._commit_waiting)
        self.unflushed = 0

    def _commit_waiting(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), _LARGEST_GROUP))]
        if group := [(change, future) for change, future in taken if future.set_running_or_notify_cancel()]:
            self._settle(group)

    def _settle(self, group: list[tuple[C, Future[None]]]) -> None:
        try:
            self._commit([change for change, _ in group])
        except Exception as error:
            if len(group) == 1:
                group[0][1].set_exception(error)
                return
            # Each change is tried alone, so that the one at fault takes no other with it.
            for member in group:
                self._settle([member])
        else:
            for _, future in group:
                future.set_result(None)
