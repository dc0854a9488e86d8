"""The child's side of a worker process: it makes one object, and serves calls to it until its parent goes."""

import ctypes
import gc
import os
import pickle
import select
import signal
import struct
import sys
import threading
import time
import traceback
from contextlib import suppress
from io import FileIO
from typing import Any, BinaryIO, NamedTuple, NoReturn, Protocol, runtime_checkable

from engine.errors import CuzkError, HostError, as_cuzk_error
from engine.files import forbid_core_dumps
from engine.progress import is_waiting_for_another_process

_SET_PARENT_DEATH_SIGNAL = 1
HEARTBEAT_SECONDS = 1
LENGTH = struct.Struct("!I")
"""It comes before each message, which is a pickle."""
START = -1
"""The number of the answer that says whether the child could make its object."""


class Start(NamedTuple):
    """The parent's first message."""

    path: list[str]
    make: bytes
    """A pickled function that makes the object. It can be unpickled only once `path` is `sys.path`."""


class Call(NamedTuple):
    """A call of one of the object's methods. One with no number gets no answer."""

    number: int | None
    method: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class Answer(NamedTuple):
    """The result of the call with this number, or its error."""

    number: int
    value: Any
    error: CuzkError | None


class Crash(NamedTuple):
    """A child's last message, about an exception that no caller was waiting for."""

    error: CuzkError


class Heartbeat(NamedTuple):
    """A message that a child sends every second, from its main thread, which runs no call."""

    is_waiting: bool
    """Whether it has a good reason to be idle in a call."""
    why_stuck: str | None


@runtime_checkable
class SelfChecking(Protocol):
    """A worker that can be stuck while it uses the CPU, which its parent would take for honest work."""

    def why_stuck(self) -> str | None:
        """Called once for each heartbeat. An answer has the process replaced."""


_parent: BinaryIO | None = None
_sending = threading.Lock()
_MOST_IDLE_THREADS = 4
_ONE_WAKING = select.EPOLLIN | select.EPOLLONESHOT


def framed(message: object) -> bytes:
    return LENGTH.pack(len(data := pickle.dumps(message))) + data


def send_to_parent(message: object) -> None:
    """Any message but an Answer, a Heartbeat or a Crash goes to the parent's `on_message`."""
    with _sending, suppress(OSError):
        if _parent:
            _parent.write(framed(message))
            _parent.flush()


def serve(descriptor: int) -> NoReturn:
    global _parent
    # The parent decides when to stop, so that a signal to the whole service can drain it.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    # A closed socket also shows that the parent has gone, but not to a child that is stopped or busy.
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    forbid_core_dumps()
    _parent = os.fdopen(descriptor, "wb", closefd=False)
    # A worker that has lost one of its threads would accept calls and never answer them.
    threading.excepthook = lambda failure: _crash(failure.exc_value or SystemExit())
    try:
        server = _Server(descriptor)
        server.add_thread()
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            why_stuck = server.worker.why_stuck() if isinstance(server.worker, SelfChecking) else None
            send_to_parent(Heartbeat(is_waiting_for_another_process(), why_stuck))
    except BaseException as error:
        _crash(error)


class _Server:
    """Each call has a thread, so that a long one does not hold up the others.

    The thread that reads a call also runs it, since a handover would take longer than many a call. Idle
    threads wait for the socket together. Linux wakes one, and no other until that one has read its message.
    """

    def __init__(self, descriptor: int) -> None:
        self.worker: object = None
        # A buffer could take in a second message, for which no thread would then be woken.
        self._socket, self._readable = FileIO(descriptor), select.epoll()
        self._readable.register(descriptor, _ONE_WAKING)
        self._idle, self._counting = 0, threading.Lock()

    def add_thread(self) -> None:
        with self._counting:
            threading.Thread(target=self._take_calls, daemon=True).start()
            self._idle += 1

    def _take_calls(self) -> None:
        """Starting a thread takes longer than many a call, so a few stay for the next."""
        while True:
            self._readable.poll()
            if self._take(pickle.loads(self._read(*LENGTH.unpack(self._read(LENGTH.size))))):
                with self._counting:
                    if self._idle >= _MOST_IDLE_THREADS:
                        return
                    self._idle += 1

    def _read(self, size: int) -> bytearray:
        rest = memoryview(data := bytearray(size))
        while rest:
            if not (count := self._socket.readinto(rest)):
                raise EOFError
            rest = rest[count:]
        return data

    def _take(self, message: Start | Call) -> bool:
        """Says whether this thread has stopped counting as idle."""
        number = START if isinstance(message, Start) else message.number
        if number is None:
            self._run(message)
        elif not self._leave_idle_threads():
            send_to_parent(Answer(number, None, HostError("a fault of the host: cannot start a thread")))
        else:
            self._readable.modify(self._socket, _ONE_WAKING)
            self._answer(number, message)
            return True
        self._readable.modify(self._socket, _ONE_WAKING)
        return False

    def _leave_idle_threads(self) -> bool:
        """Refuses if no thread would be left to read the next message."""
        with self._counting:
            is_last = self._idle == 1
        try:
            if is_last:
                self.add_thread()
        except RuntimeError:
            return False
        with self._counting:
            self._idle -= 1
        return True

    def _answer(self, number: int, message: Start | Call) -> None:
        try:
            send_to_parent(Answer(number, self._run(message), None))
        except Exception as error:
            shown = as_cuzk_error(error)
            _let_go(error)
            send_to_parent(Answer(number, None, shown))

    def _run(self, message: Start | Call) -> Any:
        if isinstance(message, Call):
            return getattr(self.worker, message.method)(*message.arguments, **message.keywords)
        sys.path[:] = message.path
        make = pickle.loads(message.make)
        # The modules last as long as the process, so no collection need look at them.
        gc.freeze()
        gc.enable()
        self.worker = make()
        return None


def _let_go(error: BaseException) -> None:
    """An error is in a cycle with its frames. They and the errors behind it hold a whole input or witness."""
    traceback.clear_frames(error.__traceback__)
    behind = filter(None, (error.__cause__, error.__context__))
    # A frame that is still running cannot be cleared, and the one that caught the error holds the call.
    error.__traceback__ = error.__cause__ = error.__context__ = None
    for each in behind:
        _let_go(each)


def _crash(error: BaseException) -> NoReturn:
    try:
        send_to_parent(Crash(as_cuzk_error(error)))
    finally:
        os._exit(1)
