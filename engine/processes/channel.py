"""The parent's end of the socket to a child."""

import asyncio
import pickle
from collections.abc import Callable

from engine.processes.child import LENGTH

_READ_BYTES = 2**18


class Channel(asyncio.BufferedProtocol):
    """Hands on each message as it is read. A stream's reader would wake a task for each as well."""

    def __init__(self, on_message: Callable[[object], None]) -> None:
        self._on_message = on_message
        self._room, self._unread = memoryview(bytearray(_READ_BYTES)), bytearray()
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def ended(self) -> None:
        """Waits until the child closes its socket or `end` is called. Raises any error of `on_message`."""
        await self._ended

    def end(self) -> None:
        """No more messages are handed on."""
        if not self._ended.done():
            self._ended.set_result(None)

    def connection_lost(self, error: Exception | None) -> None:
        self.end()

    def get_buffer(self, hint: int) -> memoryview:
        return self._room

    def buffer_updated(self, count: int) -> None:
        unread = self._unread
        unread += self._room[:count]
        try:
            while len(unread) >= LENGTH.size and not self._ended.done():
                if len(unread) < (end := LENGTH.size + LENGTH.unpack_from(unread)[0]):
                    return
                message = pickle.loads(unread[LENGTH.size : end])
                del unread[:end]
                self._on_message(message)
        except Exception as error:
            self._ended.set_exception(error)
