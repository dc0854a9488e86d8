"""The parent's side of a worker process: typed calls into it, and a new process when it dies or hangs."""

import asyncio
import itertools
import math
import os
import pickle
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from engine import clock
from engine.concurrency.tasks import Notify, TaskOwner, first_of
from engine.concurrency.waiting import Changes
from engine.errors import CuzkError, HostError, WorkerLostError
from engine.processes.channel import Channel
from engine.processes.child import START, Answer, Call, Crash, Heartbeat, Start, framed
from engine.processes.hangs import HangDetector

W = TypeVar("W")
P = ParamSpec("P")
R = TypeVar("R")

_RETRY_SECONDS = 5
# With small pages, most of the time that it takes to read a large input goes to page faults.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# NumPy would start a thread for each core, and none would ever be used.
_NO_BLAS_THREADS = {"OPENBLAS_NUM_THREADS": "1"}
# This many processes in a row must end early, through no call's fault, before a worker counts as broken.
_MOST_EARLY_ENDS, _EARLY_SECONDS = 3, 10
# Giving back a large key's memory takes a while, but nobody waits long for a process that is known to hang.
_EXIT_SECONDS, _HUNG_EXIT_SECONDS = 10, 2


class ChildProcess(Generic[W]):
    """A process that holds one object of class W, whose methods the parent calls by reference.

    `child.call(Worker.method, argument)` is checked by mypy as `worker.method(argument)` would be.
    """

    def __init__(self, name: str, make: Callable[[], W], notify: Notify, must_beat: bool = False) -> None:
        """`make` makes the object in each new process, and so must be picklable. See `HangDetector` too."""
        self.name, self._make, self._notify, self._must_beat = name, make, notify, must_beat
        self.hangs = 0
        """How many of its processes have been replaced because they hung."""
        self.pid: int | None = None
        self.is_up = False
        self.error: CuzkError | None = None
        """Why the last process could not start, until one does."""
        self.on_message: Callable[[object], None] = lambda message: None
        self.on_change: Callable[[], None] = lambda: None
        """Called when `is_up` or `error` may have changed."""
        self._early_ends = 0
        self._up_since = math.inf
        self._has_worked = False
        """Whether this process has had a call or has hung at its work, which would explain its end."""
        self._killed = asyncio.Event()
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._channel: Channel | None = None
        self._writer: asyncio.WriteTransport | None = None
        self._process: asyncio.subprocess.Process | None = None
        self._cause_of_end: str | None = None
        self._changes = Changes()

    def start(self, tasks: TaskOwner) -> None:
        """Keeps a process running until the owner stops."""
        tasks.keep_running(f"{self.name} worker", self._supervise)

    async def started(self) -> None:
        """Waits until the process is up, or raises the reason why it cannot be."""
        await self._changes.until(lambda: self.is_up or self.error)
        if self.error:
            raise self.error

    def kill(self) -> None:
        """Its calls fail once it has exited, and then a new process starts."""
        if self._process and self._process.returncode is None:
            # Process.kill would first reap a dead child behind asyncio's back.
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, signal.SIGKILL)
            self._killed.set()
            self._set_up(False)

    def call(
        self, method: Callable[Concatenate[W, P], R], /, *arguments: P.args, **keywords: P.kwargs
    ) -> asyncio.Future[R]:
        """The call goes on in the child even if its future is cancelled."""
        answer: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        if self.is_up:
            self._send(Call(number := next(self._numbers), method.__name__, arguments, keywords))
            self._calls[number], self._has_worked = answer, True
        else:
            answer.set_exception(WorkerLostError(f"the {self.name} worker is not running"))
        return answer

    async def settle(self, call: asyncio.Future[Any]) -> None:
        """Waits until the child has ended a cancelled call, through any number of further cancellations."""
        for number in [number for number, each in self._calls.items() if each is call]:
            while number in self._calls:
                self._calls[number] = asyncio.get_running_loop().create_future()
                with suppress(asyncio.CancelledError, CuzkError):
                    await self._calls[number]

    def send(
        self, method: Callable[Concatenate[W, P], None], /, *arguments: P.args, **keywords: P.kwargs
    ) -> None:
        """A call with no answer. Later calls wait until it has returned, and if it raises, the child ends."""
        if self.is_up:
            self._send(Call(None, method.__name__, arguments, keywords))

    def _send(self, message: Start | Call) -> None:
        if self._writer and not self._writer.is_closing():
            self._writer.write(framed(message))

    def _set_up(self, is_up: bool) -> None:
        self.is_up = is_up
        self._changes.announce()
        self.on_change()

    def _cannot_start(self, error: CuzkError) -> None:
        if str(error) != str(self.error):
            self._notify("error", f"The {self.name} worker cannot start: {error}")
        self.error = error
        self._set_up(False)

    async def _supervise(self) -> None:
        while True:
            try:
                await self._run_process()
            except OSError as error:
                self._cannot_start(HostError(f"cannot start the {self.name} worker: {error.strerror}"))
            await asyncio.sleep(_RETRY_SECONDS if self.error else 0)

    async def _run_process(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "engine.processes", str(theirs.fileno()), self.name),
                pass_fds=[theirs.fileno()],
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.DEVNULL,
                env=_HUGE_PAGES | os.environ | clock.ENVIRONMENT | _NO_BLAS_THREADS,
                start_new_session=True,
            )
            theirs.close()
            self.pid, self._cause_of_end, self._killed = process.pid, None, asyncio.Event()
            self._up_since, self._has_worked = math.inf, False
            try:
                detector = HangDetector(process.pid, self._oldest_call, self._must_beat)
                self._channel = channel = Channel(lambda message: self._hear(message, detector))
                loop = asyncio.get_running_loop()
                self._writer, _ = await loop.create_unix_connection(lambda: channel, sock=ours)
                self._send(Start(sys.path, pickle.dumps(self._make)))
                await first_of(channel.ended(), self._until_hung(detector), self._until_unkillable())
            finally:
                lost = await self._reap(process)
        is_early = time.monotonic() < self._up_since + _EARLY_SECONDS and not self._has_worked
        self._early_ends = self._early_ends + 1 if is_early else 0
        if self._early_ends >= _MOST_EARLY_ENDS and not self.error:
            self._cannot_start(lost)

    def _oldest_call(self) -> int | None:
        return next(iter(self._calls), None) if self.is_up else START

    async def _until_hung(self, detector: HangDetector) -> None:
        how = await detector.found()
        self.hangs, self._cause_of_end = self.hangs + 1, f"a hang: {how}"
        self._has_worked = self.is_up
        self._notify("error", f"The {self.name} worker hangs, and is being replaced: {how}")

    async def _until_unkillable(self) -> None:
        await self._killed.wait()
        await asyncio.sleep(_EXIT_SECONDS)
        self._cause_of_end = "a hang: it does not exit"
        self._notify("error", f"The {self.name} worker was killed and does not exit. Another takes its place")

    def _hear(self, message: object, detector: HangDetector) -> None:
        match message:
            case Answer(number, value, error) if number != START:
                if not (call := self._calls.pop(number)).cancelled():
                    call.set_exception(error) if error else call.set_result(value)
            case Answer(error=None):
                self.error, self._up_since = None, time.monotonic()
                self._set_up(True)
            case Answer(error=CuzkError() as error):
                self._cannot_start(error)
                if self._channel:
                    self._channel.end()
            case Heartbeat():
                detector.heartbeat = message
            case Crash(error):
                self._cause_of_end, self._has_worked = str(error), False
                self._notify("error", f"The {self.name} worker crashed, and is being replaced: {error}")
            case _:
                self.on_message(message)

    async def _reap(self, process: asyncio.subprocess.Process) -> WorkerLostError:
        """Ends the process, fails its calls, and gives the error that they got."""
        was_up, self.pid, status = self.is_up, None, -signal.SIGKILL.value
        try:
            self.kill()
            self._set_up(False)
            if self._writer:
                self._writer.close()
            # A process that is stuck within a driver outlasts SIGKILL, but never runs our code again.
            with suppress(TimeoutError):
                async with asyncio.timeout(_HUNG_EXIT_SECONDS if self._cause_of_end else _EXIT_SECONDS):
                    status = await process.wait()
        finally:
            ending = self._cause_of_end or (f"signal {-status}" if status < 0 else f"status {status}")
            text = f"the {self.name} worker ended with {ending}"
            calls, self._calls = self._calls, {}
            for call in calls.values():
                if not call.cancelled():
                    call.set_exception(WorkerLostError(text))
        is_stopping = (task := asyncio.current_task()) and task.cancelling()
        if was_up and not self._cause_of_end and not is_stopping:
            self._notify("warning", f"The {self.name} worker stopped, with {ending}, and is being replaced")
        return WorkerLostError(text)
