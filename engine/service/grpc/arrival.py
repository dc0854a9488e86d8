"""An upload's bytes as they arrive, which another thread may hash meanwhile."""

import threading

from engine.buffers import large_buffer
from engine.errors import InputError


class Arrival:
    """The event loop adds to it, and must call `end` however the upload ends."""

    def __init__(self, size: int) -> None:
        self._buffer = large_buffer(size)
        self._view = self._buffer.getbuffer()
        self._size, self._filled, self._has_ended = size, 0, False
        self._changed = threading.Condition()

    @property
    def is_whole(self) -> bool:
        return self._filled == self._size

    def add(self, data: bytes) -> None:
        if (end := self._filled + len(data)) > self._size:
            raise InputError(f"the upload is longer than the {self._size:,} bytes that it states")
        self._view[self._filled : end] = data
        with self._changed:
            self._filled = end
            self._changed.notify_all()

    def end(self) -> None:
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def read(self, size: int, offset: int) -> memoryview:
        """Blocks until those bytes are there, and gives fewer if the upload ends before them."""
        with self._changed:
            self._changed.wait_for(lambda: self._has_ended or self._filled >= offset + size)
            return self._view[offset : min(offset + size, self._filled)]

    def take(self) -> bytes:
        """The whole upload, once nothing reads it any more."""
        self._view.release()
        return self._buffer.getvalue()
