"""The child's side of a worker process: it makes one object, and serves calls to it until its parent goes."""

import ctypes
import gc
import os
import pickle
import signal
import struct
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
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
    """A message that a child sends every second, from a thread of its own."""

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
_idle_threads: list[SimpleQueue[Callable[[], None]]] = []
"""The inbox of each thread that has answered its call, and waits for another."""
_MOST_IDLE_THREADS = 4


def framed(message: object) -> bytes:
    return LENGTH.pack(len(data := pickle.dumps(message))) + data


def _receive(parent: BinaryIO) -> Any:
    def read(size: int) -> bytes:
        if len(data := parent.read(size)) < size:
            raise EOFError
        return data

    return pickle.loads(read(*LENGTH.unpack(read(LENGTH.size))))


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
    parent, _parent = os.fdopen(descriptor, "rb"), os.fdopen(descriptor, "wb", closefd=False)
    # A worker that has lost one of its threads would accept calls and never answer them.
    threading.excepthook = lambda failure: _crash(failure.exc_value or SystemExit())
    made: list[object] = []
    try:
        threading.Thread(target=_beat, args=[made], daemon=True).start()
        start: Start = _receive(parent)
        sys.path[:] = start.path
        _answer_on_thread(START, lambda: made.append(_make(start)))
        while True:
            call = _receive(parent)
            _dispatch(made[0], call)
            del call
    except BaseException as error:
        _crash(error)


def _make(start: Start) -> object:
    make = pickle.loads(start.make)
    # The modules last as long as the process, so no collection need look at them.
    gc.freeze()
    gc.enable()
    return make()


def _beat(made: list[object]) -> NoReturn:
    while True:
        time.sleep(HEARTBEAT_SECONDS)
        why_stuck = made[0].why_stuck() if made and isinstance(made[0], SelfChecking) else None
        send_to_parent(Heartbeat(is_waiting_for_another_process(), why_stuck))


def _dispatch(worker: object, call: Call) -> None:
    def run() -> Any:
        return getattr(worker, call.method)(*call.arguments, **call.keywords)

    if call.number is None:
        run()
    else:
        _answer_on_thread(call.number, run)


def _answer_on_thread(number: int, work: Callable[[], Any]) -> None:
    """Each call has a thread, so that a long one does not hold up the others."""

    def answer() -> None:
        try:
            send_to_parent(Answer(number, work(), None))
        except Exception as error:
            shown = as_cuzk_error(error)
            _let_go(error)
            send_to_parent(Answer(number, None, shown))

    if _idle_threads:
        _idle_threads.pop().put(answer)
        return
    (inbox := SimpleQueue[Callable[[], None]]()).put(answer)
    try:
        threading.Thread(target=_take_calls, args=[inbox], daemon=True).start()
    except RuntimeError:
        send_to_parent(Answer(number, None, HostError("a fault of the host: cannot start a thread")))


def _let_go(error: BaseException) -> None:
    """An error is in a cycle with its frames. They and the errors behind it hold a whole input or witness."""
    traceback.clear_frames(error.__traceback__)
    behind = filter(None, (error.__cause__, error.__context__))
    error.__cause__ = error.__context__ = None
    for each in behind:
        _let_go(each)


def _take_calls(inbox: SimpleQueue[Callable[[], None]]) -> None:
    """Starting a thread takes longer than many a call, so a few stay for the next."""
    while True:
        inbox.get()()
        if len(_idle_threads) >= _MOST_IDLE_THREADS:
            return
        _idle_threads.append(inbox)


def _crash(error: BaseException) -> NoReturn:
    try:
        send_to_parent(Crash(as_cuzk_error(error)))
    finally:
        os._exit(1)
