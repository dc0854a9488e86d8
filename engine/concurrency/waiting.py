"""Waiting for something scarce, in order of rank."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from engine.concurrency.rank import BEHIND, Waiter

T = TypeVar("T")


class WaitQueue:
    """Lets only the best-ranked waiter try, so that a large request is not starved by smaller ones."""

    def __init__(self) -> None:
        self._waiting: dict[asyncio.Event, tuple[Waiter, Callable[[], bool]]] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    async def wait(
        self,
        waiter: Waiter,
        attempt: Callable[[], T | None],
        stands_aside: Callable[[], bool] = lambda: False,
    ) -> T:
        """Returns the first result of `attempt` that is not None. It is tried again after each `wake`.

        While `stands_aside` is true, being first would not help this waiter, and so others pass it.
        """
        turn = asyncio.Event()
        self._waiting[turn] = waiter, stands_aside
        try:
            while True:
                turn.clear()
                if self._first() is not turn:
                    waiter.waiting = BEHIND
                elif (result := attempt()) is not None:
                    return result
                await turn.wait()
        finally:
            waiter.waiting = None
            del self._waiting[turn]
            self.wake()

    def wake(self) -> None:
        """Has the first waiter try again, after a change in the resource or in the ranks."""
        if self._waiting:
            self._first().set()

    def _first(self) -> asyncio.Event:
        if len(turns := list(self._waiting)) == 1:
            return turns[0]
        turns.sort(key=lambda turn: self._waiting[turn][0].rank)
        return next((turn for turn in turns if not self._waiting[turn][1]()), turns[0])


class Changes:
    """Lets any number of tasks wait for a condition on some state, whose owner says when it changes."""

    def __init__(self) -> None:
        self._next = asyncio.Event()

    def announce(self) -> None:
        self._next.set()
        self._next = asyncio.Event()

    async def until(self, condition: Callable[[], T | None]) -> T:
        """Returns the first true result of `condition`."""
        while not (result := condition()):
            await self._next.wait()
        return result
