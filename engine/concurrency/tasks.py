"""Running tasks so that none fails unseen and none is left behind."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, Literal, TypeVar

from engine.concurrency.waiting import Changes
from engine.errors import Blame, CuzkError, InternalError, as_cuzk_error, blame

T = TypeVar("T")

Level = Literal["info", "warning", "error"]
Notify = Callable[[Level, str], None]
"""Tells the operator something, through the log and the node's events."""

_RESTART_SECONDS = 0.5
_MOST_FAILURES, _FAILURE_WINDOW_SECONDS = 5, 60


class TaskGroup(asyncio.TaskGroup):  # noqa: TID251
    """asyncio's group, which cancels the task that opened it when a child fails, and then takes that back.

    Before Python 3.13 it does not take it back if the child fails after the end of the block. That task then
    seems to be stopping for the rest of its life, and so is neither started again nor missed when it ends.
    """

    if sys.version_info < (3, 13):

        async def __aexit__(self: Any, *raised: Any) -> None:
            # Some releases of 3.12 forget the parent on the way out.
            parent, was_cancelled_in_block = self._parent_task, self._parent_cancel_requested
            try:
                await super().__aexit__(*raised)
            finally:
                if self._parent_cancel_requested and not was_cancelled_in_block:
                    parent.uncancel()


class TaskOwner:
    """Owns a service's background tasks. A task that fails is restarted, or else the whole service fails.

    A TaskGroup cannot do this, since it cancels the task that opened it, and an engine is opened by
    its user's own task.
    """

    def __init__(self, notify: Notify) -> None:
        self._notify = notify
        self._tasks: dict[asyncio.Task[Any], bool] = {}
        """For each running task, whether `stop` lets it finish instead of cancelling it."""
        self._changes = Changes()
        self.is_stopping = False
        self.failure: CuzkError | None = None
        """Why the service must stop, once a task has failed for good."""

    def keep_running(self, name: str, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """Runs long-lived work, and starts it again whenever it raises, unless that keeps happening."""
        return self.spawn(name, self._restarting(name, work))

    def repeat(self, name: str, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
        """As `keep_running`, for work that is done now and then again after each pause."""

        async def loop() -> None:
            while True:
                await work()
                await asyncio.sleep(seconds)

        self.keep_running(name, loop)

    def spawn(
        self, name: str, work: Coroutine[Any, Any, None], must_finish: bool = False
    ) -> asyncio.Task[None]:
        """Runs work once. It handles the errors that it expects, since any other fails the service."""
        task = self._start(name, work, must_finish)
        task.add_done_callback(self._fail_on_error)
        return task

    async def shield(self, name: str, work: Coroutine[Any, Any, T]) -> T:
        """Awaits work that must run to its end even if the caller is cancelled meanwhile."""
        task = self._start(name, work, must_finish=True)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            task.add_done_callback(self._report_abandoned)
            raise

    def fail(self, error: CuzkError) -> None:
        """Stops the service, for a fault that no restart of a task can mend."""
        self._notify("error", f"Stopping, because {error}")
        self.failure = self.failure or error
        self._changes.announce()

    async def failed(self) -> CuzkError:
        """Waits until a task has failed for good."""
        return await self._changes.until(lambda: self.failure)

    async def stop(self) -> None:
        self.is_stopping = True
        for task, must_finish in self._tasks.items():
            if not must_finish:
                task.cancel()
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _start(self, name: str, work: Coroutine[Any, Any, T], must_finish: bool) -> asyncio.Task[T]:
        task = asyncio.create_task(work, name=name)
        self._tasks[task] = must_finish
        task.add_done_callback(self._tasks.pop)
        if self.is_stopping and not must_finish:
            task.cancel()
        return task

    async def _restarting(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        failures: list[float] = []
        said, said_at = "", 0.0
        while True:
            try:
                return await work()
            except (Exception, asyncio.CancelledError) as raised:
                # Awaiting something that another task cancelled raises CancelledError too.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                error, now = as_cuzk_error(raised), time.monotonic()
            # A new process would be no better off on a host that is short of something, so this waits.
            is_host_fault = blame(error) is Blame.HOST
            if not is_host_fault:
                failures = [*(at for at in failures if at > now - _FAILURE_WINDOW_SECONDS), now]
                if len(failures) >= _MOST_FAILURES:
                    raise error
            if not (is_host_fault and str(error) == said and now < said_at + _FAILURE_WINDOW_SECONDS):
                self._notify("error", f"The task '{name}' failed, and starts again: {error}")
                said, said_at = str(error), now
            await asyncio.sleep(_RESTART_SECONDS)

    def _fail_on_error(self, task: asyncio.Task[None]) -> None:
        raised: BaseException | None
        try:
            raised = task.exception()
        except asyncio.CancelledError as cancelled:
            # A task that nobody cancelled has awaited something that another task cancelled.
            raised = None if task.cancelling() else cancelled
        if raised:
            self.fail(CuzkError(f"the task '{task.get_name()}' failed: {as_cuzk_error(raised)}"))

    def _report_abandoned(self, task: asyncio.Task[Any]) -> None:
        """A refusal means nothing once its caller has gone, but a bug must still be seen."""
        raised = None if task.cancelled() else task.exception()
        if raised and isinstance(error := as_cuzk_error(raised), InternalError):
            self._notify("error", f"The task '{task.get_name()}' failed: {error}")


async def first_of(*works: Coroutine[Any, Any, T]) -> T:
    """The outcome of whichever ends first. The others are cancelled."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()


async def all_of(works: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Their results, in order. The first to fail cancels the others, and its error is raised."""
    if len(works := list(works)) == 1:
        return [await works[0]]
    try:
        async with TaskGroup() as group:
            tasks = [group.create_task(work) for work in works]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
