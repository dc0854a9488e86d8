"""Reading requests' bodies, within limits on their size, their number and their memory."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import cast

from aiohttp import web

from engine.buffers import large_buffer
from engine.config import format_size
from engine.errors import InputError, QueueFullError
from engine.huge_pages import HUGE_PAGE_BYTES, joined_file, mapped_file
from engine.jobs.spool import INPUT_FILE_NAME
from engine.service.connections import IDLE_SECONDS
from engine.service.http.errors import RequestError

MAX_BODIES = 192
_LARGEST_BODIES = 4
"""The memory for bodies holds this many of the largest size."""


class Bodies:
    """The bodies that are in memory. Each counts until its call is answered."""

    def __init__(self, largest: int) -> None:
        self._largest = largest
        self._sizes: dict[object, int] = {}

    @asynccontextmanager
    async def read(self, request: web.Request, is_for_workers: bool = False) -> AsyncIterator[bytes]:
        """A large body that `is_for_workers` comes as a `MappedFile`, which they read with no copy."""
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise RequestError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send the body without a Content-Encoding")
        if request.content_type == "multipart/form-data":
            raise RequestError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send the file as the body, not in a form")
        if len(self._sizes) >= MAX_BODIES:
            raise QueueFullError(f"{MAX_BODIES} calls are under way, which is the limit")
        call = object()
        try:
            self._reserve(call, size := request.content_length or 0)
            if is_for_workers and size > HUGE_PAGE_BYTES:
                # Making the pages of the largest body takes tenths of a second, and would hold up every job.
                file = await asyncio.to_thread(mapped_file, INPUT_FILE_NAME, size)
                await self._receive(call, request, file.data.__setitem__)
                yield cast(bytes, file)
            else:
                body = large_buffer(size)
                await self._receive(call, request, lambda _, part: body.write(part))
                if is_for_workers and body.tell() > HUGE_PAGE_BYTES:
                    # A body that came in chunks is copied here, since the job would do it on the event loop.
                    with body:
                        file = await asyncio.to_thread(joined_file, INPUT_FILE_NAME, [body.getvalue()])
                    yield cast(bytes, file)
                else:
                    yield body.getvalue()
        finally:
            self._sizes.pop(call, None)

    async def _receive(
        self, call: object, request: web.Request, keep: Callable[[slice, bytes], object]
    ) -> None:
        """Hands on each part with its place. A body that ends before its stated length is an error."""
        end, loop = 0, asyncio.get_running_loop()
        try:
            async with asyncio.timeout(IDLE_SECONDS) as stall:
                while part := await request.content.readany():
                    keep(slice(end, end := end + len(part)), part)
                    # A body that is sent in chunks states no length.
                    if end > self._sizes[call]:
                        self._reserve(call, end)
                    stall.reschedule(loop.time() + IDLE_SECONDS)
        except TimeoutError:
            raise RequestError(
                HTTPStatus.REQUEST_TIMEOUT, f"the body stalled for {IDLE_SECONDS:g} s"
            ) from None
        except (web.RequestPayloadError, ConnectionError):
            raise InputError("the body is cut short, or its chunks are malformed") from None

    def _reserve(self, call: object, size: int) -> None:
        if size > self._largest:
            text = f"the body is larger than the {format_size(self._largest)} of http.max_body"
            raise RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, text)
        self._sizes[call] = size
        if sum(self._sizes.values()) > (room := _LARGEST_BODIES * self._largest):
            raise QueueFullError(f"the bodies of the calls under way fill their {format_size(room)}")
