"""The gRPC server that Curio calls, and the status code of each error."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from engine.addresses import Tcp, Unix
from engine.errors import CuzkError, InputError, InternalError, KeyInUseError, UnknownJobError, as_cuzk_error
from engine.pipeline.engine import Engine
from engine.service.grpc.callers import Callers
from engine.service.grpc.listener import Handler, listen
from engine.service.grpc.methods import Call, Fields, Methods
from engine.service.grpc.orphans import Orphans
from engine.service.grpc.reading import MessageReader
from engine.service.grpc.schema import (
    ANSWERED,
    HEARTBEAT,
    RELAY_SERVICE,
    REPORT_DROPPED,
    SECONDS_LEFT,
    SERVICE,
    SUBMITTING,
    Message,
    message_classes,
)
from engine.service.grpc.uploads import read_upload, upload_service
from engine.service.grpc.wire import Detached, decode_request
from engine.service.metrics import Metrics

# Urgent calls that came as a drain ended get this long. It is short, since it delays the next process.
_SHUTDOWN_SECONDS = 5
# An error gets the code of the first class here that it belongs to.
_CODES = {
    UnknownJobError: grpc.StatusCode.NOT_FOUND,
    KeyInUseError: grpc.StatusCode.FAILED_PRECONDITION,
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
    InternalError: grpc.StatusCode.INTERNAL,
    CuzkError: grpc.StatusCode.UNAVAILABLE,
}


@asynccontextmanager
async def grpc_server(
    engine: Engine, metrics: Metrics, orphans: Orphans, address: Tcp | Unix
) -> AsyncIterator[Tcp | Unix]:
    """Serves Curio's protocol. It yields the address, with the port that it got."""
    callers = Callers(engine, orphans)
    methods = Methods(engine, callers, orphans, metrics)
    reader = MessageReader(max_message := engine.settings.grpc.max_message)
    answer = partial(_answer, engine, callers, partial(_read_message, reader))
    answer_upload = partial(_answer, engine, callers, _read_upload)
    services: dict[str, dict[str, Handler]] = {
        SERVICE.full_name: {name: partial(answer, name, method) for name, method in methods.by_name.items()},
        RELAY_SERVICE: {
            REPORT_DROPPED: partial(answer, "SubmitProof", methods.report_dropped),
            HEARTBEAT: partial(answer, "GetMetrics", methods.heartbeat),
        },
        **upload_service(partial(answer_upload, "SubmitProof", methods.by_name["SubmitProof"])),
    }
    server, address = await listen(services, address, max_message)
    try:
        engine.notice("info", f"Listening for gRPC on {address}")
        engine.readiness.note_grpc_serving()
        if engine.settings.dev:
            engine.notice("warning", "Development keys are in use: no chain accepts these proofs")
        yield address
    finally:
        callers.begin_closing()
        await server.stop(_SHUTDOWN_SECONDS)
        await callers.close()


async def _answer(
    engine: Engine,
    callers: Callers,
    read_as: Callable[[Any, Any], Awaitable[Message]],
    name: str,
    method: Callable[[Call], Awaitable[Fields]],
    context: Any,
) -> bytes:
    """Answers one call, whose messages are those of the method `name`."""
    request_class, response_class = message_classes(name)

    async def read() -> Message:
        try:
            return await read_as(request_class, context)
        except DecodeError:
            raise InputError(f"the request is not a {request_class.__name__}") from None

    try:
        return bytes(response_class(**await method(Call(read, _seconds_left(context)))).SerializeToString())
    except Exception as raised:
        error = as_cuzk_error(raised)
    if not callers.is_closing and engine.state != "stopped":
        context.set_trailing_metadata([(ANSWERED, "1")])
    # The engine logs a refused job itself.
    if name not in SUBMITTING:
        engine.notice("warning", f"Refused {name}: {error}")
    context.set_code(next(code for kind, code in _CODES.items() if isinstance(error, kind)))
    context.set_details(str(error))
    return b""


async def _read_message(reader: MessageReader, request_class: Any, context: Any) -> Message:
    return await asyncio.to_thread(decode_request, request_class, await reader.read(context))


async def _read_upload(request_class: Any, context: Any) -> Message:
    upload = await read_upload(context, must_hash=True)
    request = await asyncio.to_thread(request_class.FromString, upload.request)
    return Detached(request, upload.vanilla_proof, upload.hashes)


def _seconds_left(context: Any) -> float | None:
    seconds: float | None = context.time_remaining()
    with suppress(KeyError, ValueError):
        exact = float(dict(context.invocation_metadata())[SECONDS_LEFT])
        if seconds is not None and math.isfinite(exact):
            return max(0, min(seconds, exact))
    return seconds
