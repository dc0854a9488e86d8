"""Reading the miner's requests within a budget of memory.

Unlike the HTTP API, this makes a request wait for room and does not refuse it. A miner does not send a task
again after a refusal.
"""

import asyncio
from contextlib import ExitStack

from aiohttp import web

from engine.buffers import large_buffer
from engine.concurrency.waiting import Changes
from engine.jobs.requests import MAX_INPUT_BYTES

_SMALL_BYTES = 2**16
"""A body this small never waits, so that heartbeats pass the tasks."""
MAX_BODY_BYTES = MAX_INPUT_BYTES * 4 // 3 + _SMALL_BYTES
"""The most that a job's inputs may total, in base64. It is also the budget of all large bodies."""
STALL_SECONDS = 60.0


class Bodies:
    """The large requests that are in memory. A task's stays until the service has its job."""

    def __init__(self) -> None:
        self.bytes_held = 0
        self._turn, self._changes = asyncio.Lock(), Changes()

    async def read(self, request: web.Request, reservation: ExitStack) -> bytes:
        """The body counts against the budget until `reservation` is closed."""
        if (size := request.content_length) is None:
            raise web.HTTPLengthRequired
        if size > MAX_BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, size)
        if size > _SMALL_BYTES:
            # Turns keep a large body from being passed for ever by smaller ones.
            async with self._turn:
                await self._changes.until(lambda: self.bytes_held + size <= MAX_BODY_BYTES)
                self._add(size)
                reservation.callback(self._add, -size)
        body = large_buffer(size)
        try:
            while part := await asyncio.wait_for(request.content.readany(), STALL_SECONDS):
                body.write(part)
        except TimeoutError:
            raise web.HTTPRequestTimeout from None
        except (web.RequestPayloadError, ConnectionError):
            raise web.HTTPBadRequest from None
        body.truncate()
        return body.getvalue()

    def _add(self, size: int) -> None:
        self.bytes_held += size
        self._changes.announce()
