"""Reading the processor's standard input, and noticing that its standard output has no reader."""

import asyncio
import fcntl
import select
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import BinaryIO, TypeVar

from engine.buffers import large_buffer
from engine.errors import InputError

T = TypeVar("T")

CHUNK_BYTES = 2**20


class LineTooLongError(InputError):
    """A line is past the limit. Only its start is kept."""

    def __init__(self, limit: int, start: bytes) -> None:
        super().__init__(f"the request is longer than the limit of {limit:,} bytes")
        self.start = start


class LineReader:
    """Reads lines of up to `limit` bytes, and passes over longer ones."""

    def __init__(self, source: BinaryIO, limit: int) -> None:
        self._source, self._limit = source, limit
        self._is_skipping = False
        # A pipe holds 64 KiB by default, and both sides would wake for each. The source may be no pipe.
        with suppress(OSError):
            fcntl.fcntl(source, fcntl.F_SETPIPE_SZ, CHUNK_BYTES)

    def read(self) -> bytes:
        """The next line, or nothing at the end. It blocks, and raises LineTooLongError at the limit."""
        while self._is_skipping:
            self._is_skipping = _continues(self._source.readline(CHUNK_BYTES))
        # One readline of a whole long line would hold it twice over.
        chunk = self._source.readline(CHUNK_BYTES)
        line = large_buffer(self._limit + CHUNK_BYTES if _continues(chunk) else 0)
        while True:
            line.write(chunk)
            if line.tell() > self._limit:
                self._is_skipping = _continues(chunk)
                line.truncate(min(line.tell(), CHUNK_BYTES))
                raise LineTooLongError(self._limit, line.getvalue())
            if not _continues(chunk):
                line.truncate()
                return line.getvalue()
            chunk = self._source.readline(CHUNK_BYTES)


def _continues(chunk: bytes) -> bool:
    return bool(chunk) and not chunk.endswith(b"\n")


def wait_for_hangup(output: BinaryIO) -> None:
    """Blocks until a pipe has no reader left, and for ever if the output is a file."""
    # poll reports errors and hangups even when no event is asked for.
    (watch := select.poll()).register(output, 0)
    watch.poll()


async def in_daemon_thread(work: Callable[[], T]) -> T:
    """As `asyncio.to_thread`, for work that may block for ever, and must not hold up the exit."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)
