"""A process that owns Curio's socket, so that a restart of the service fails no call.

Handing the socket from one service to the next would not do. grpcio cannot adopt an inherited descriptor, and
a call that waits for its proof dies with its connection, after which grpc-go does not send it again. So the
relay keeps each request until it is answered, and sends it to the next process if need be. Every method can
be repeated, since a job's id is derived from its request. The relay runs no engine, and passes messages on as
bytes, so it need not be restarted when the service is upgraded.
"""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from engine.addresses import Tcp, Unix
from engine.concurrency.tasks import TaskGroup
from engine.config import MAX_GRPC_MESSAGE
from engine.errors import InputError
from engine.service.grpc.channel import RETRY_SECONDS, is_cut_off, open_channel
from engine.service.grpc.listener import Handler, listen
from engine.service.grpc.reading import MessageReader
from engine.service.grpc.schema import (
    ANSWERED,
    HEARTBEAT,
    RELAY_SERVICE,
    REPORT_DROPPED,
    SECONDS_LEFT,
    SERVICE,
    SUBMITTING,
    enum_name,
    message_classes,
    submission_in,
)
from engine.service.grpc.uploads import Upload, read_upload, upload_method, upload_service

_log = logging.getLogger("cuzk")

_HEARTBEAT_SECONDS = 5
_SHUTDOWN_SECONDS = 2
_MOST_UNREPORTED = 10_000
_LONGEST_ID = 200

_Read = Callable[[Any], Awaitable[bytes | Upload]]
_Send = Callable[..., Awaitable[bytes]]


@asynccontextmanager
async def open_relay(
    address: Tcp | Unix, service: Tcp | Unix, max_message: int = MAX_GRPC_MESSAGE
) -> AsyncIterator[Tcp | Unix]:
    """Passes the calls that come to `address` on to `service`. It yields the address, with its port."""
    async with open_channel(service) as channel:
        relay, reader = _Relay(channel, service), MessageReader(max_message)
        handlers: dict[str, Handler] = {
            name: partial(
                relay.answer, name, reader.read, channel.unary_unary(f"/{SERVICE.full_name}/{name}")
            )
            for name in SERVICE.methods_by_name
        }
        uploads = upload_service(partial(relay.answer, "SubmitProof", read_upload, upload_method(channel)))
        server, address = await listen({SERVICE.full_name: handlers} | uploads, address, max_message)
        async with TaskGroup() as group:
            tasks = [
                group.create_task(loop())
                for loop in (relay.stay_connected, relay.report_dropped, relay.send_heartbeats)
            ]
            try:
                _log.info("Relaying gRPC from %s to %s", address, service)
                yield address
            finally:
                await server.stop(_SHUTDOWN_SECONDS)
                for task in tasks:
                    task.cancel()


class _Relay:
    """Sends each call to whichever process is the service, until one answers or the caller gives up."""

    def __init__(self, channel: Any, service: Tcp | Unix) -> None:
        self._channel, self._service = channel, service
        self._connected, self._has_dropped = asyncio.Event(), asyncio.Event()
        self._unreported: deque[bytes] = deque(maxlen=_MOST_UNREPORTED)

    async def stay_connected(self) -> None:
        is_away = False
        while True:
            state = self._channel.get_state(try_to_connect=True)
            if state == grpc.ChannelConnectivity.READY:
                if is_away:
                    _log.info("The service answers again")
                self._connected.set()
                is_away = False
            else:
                self._connected.clear()
                if state == grpc.ChannelConnectivity.TRANSIENT_FAILURE and not is_away:
                    _log.warning("No service answers at %s. Calls wait for one", self._service)
                    is_away = True
            await self._channel.wait_for_state_change(state)

    async def answer(self, method: str, read: _Read, send: _Send, context: Any) -> bytes:
        """When the caller leaves or its deadline passes, this is cancelled, and so is the service's call."""
        request: bytes | Upload = b""
        is_at_service = False
        try:
            request = await read(context)
            while True:
                await self._connected.wait()
                is_at_service = True
                if (response := await self._send(send, request, context)) is not None:
                    return response
                is_at_service = False
                await asyncio.sleep(RETRY_SECONDS)
        except InputError as error:
            _log.warning("Refused %s: %s", method, error)
            context.set_code(grpc.StatusCode.INVALID_ARGUMENT)
            context.set_details(str(error))
            return b""
        finally:
            # The service itself counts a call that is dropped while it has it.
            if not is_at_service and method in SUBMITTING:
                self._note_dropped(method, request.request if isinstance(request, Upload) else request)

    async def _send(self, send: _Send, request: bytes | Upload, context: Any) -> bytes | None:
        """Gives None if the service stopped before it had answered."""
        seconds = context.time_remaining()
        metadata = [] if seconds is None else [(SECONDS_LEFT, str(seconds))]
        try:
            return bytes(await send(request, timeout=seconds, metadata=metadata))
        except grpc.aio.AioRpcError as error:
            if is_cut_off(error):
                return None
            context.set_trailing_metadata([(ANSWERED, "1")])
            context.set_code(error.code())
            context.set_details(error.details())
            return b""

    def _note_dropped(self, method: str, request: bytes) -> None:
        report = message_classes("SubmitProof")[0]()
        with suppress(DecodeError):
            submit = submission_in(method, message_classes(method)[0].FromString(request))
            report.request_id, report.proof_kind = submit.request_id[:_LONGEST_ID], submit.proof_kind
        kind = enum_name(report, "proof_kind")
        _log.warning("The call for %r (%s) ended while no service had it", report.request_id, kind)
        self._unreported.append(report.SerializeToString())
        self._has_dropped.set()

    async def report_dropped(self) -> None:
        """Has the service count the calls that ended in the relay, so that its alerts cover them."""
        report = self._channel.unary_unary(f"/{RELAY_SERVICE}/{REPORT_DROPPED}")
        while True:
            await self._has_dropped.wait()
            self._has_dropped.clear()
            while self._unreported:
                with suppress(grpc.aio.AioRpcError):
                    await report(self._unreported.popleft(), wait_for_ready=True)

    async def send_heartbeats(self) -> None:
        """Without a relay no call arrives, and only the lack of these tells that from a quiet Curio."""
        heartbeat = self._channel.unary_unary(f"/{RELAY_SERVICE}/{HEARTBEAT}")
        while True:
            with suppress(grpc.aio.AioRpcError):
                await heartbeat(b"", wait_for_ready=True)
            await asyncio.sleep(_HEARTBEAT_SECONDS)
