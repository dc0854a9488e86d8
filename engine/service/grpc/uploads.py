"""A SubmitProof whose C1 output comes in pieces, which is how the adapters send a large one.

gRPC and protobuf copy a message several times without releasing the GIL. At 490 MB that stops the event loop
for seconds, and every PoSt with it. So the caller states the size in the call's metadata, and waits for the
receiver's go-ahead. It then sends a SubmitProofRequest without `vanilla_proof`, and that field's bytes in
further messages. The response is that of SubmitProof.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import grpc

from engine.errors import InputError
from engine.jobs.hashing import Hashes, hash_whole
from engine.service.grpc.arrival import Arrival
from engine.service.grpc.listener import Handler
from engine.service.grpc.reading import request_time_limit
from engine.service.grpc.schema import GO_AHEAD, UPLOAD_BYTES, UPLOAD_SERVICE

MAX_UPLOAD_BYTES = 2**30
MAX_UPLOADS = 2
"""How many uploads a receiver holds at once. The others wait, and send nothing."""
_PIECE_BYTES = 2**20
_METHOD = "SubmitProof"


@dataclass(frozen=True)
class Upload:
    """An encoded SubmitProofRequest, and the `vanilla_proof` that it lacks."""

    request: bytes
    vanilla_proof: bytes | memoryview = field(repr=False)
    hashes: Hashes | None = None


def upload_service(handler: Handler) -> dict[str, dict[str, Handler]]:
    """The service for `listen`. Its handler calls `read_upload`, and keeps its turn until it answers."""
    turns = asyncio.Semaphore(MAX_UPLOADS)

    async def in_turn(context: Any) -> bytes:
        async with turns:
            return await handler(context)

    return {UPLOAD_SERVICE: {_METHOD: in_turn}}


def check_upload_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise InputError(f"the C1 output has {size:,} bytes, and the limit is {MAX_UPLOAD_BYTES:,}")


async def read_upload(context: Any, must_hash: bool = False) -> Upload:
    """Hashing takes about as long as receiving, so with `must_hash` the two overlap."""
    stated = dict(context.invocation_metadata()).get(UPLOAD_BYTES, "")
    if not re.fullmatch("[0-9]{1,20}", stated):
        raise InputError(f"an upload states its size in the metadata {UPLOAD_BYTES}")
    check_upload_size(size := int(stated))
    await context.send_initial_metadata([(GO_AHEAD, "1")])
    arrival = Arrival(size)
    hashing = asyncio.create_task(asyncio.to_thread(hash_whole, arrival.read, size)) if must_hash else None
    try:
        async with request_time_limit():
            request = await _next_message(context)
            while not arrival.is_whole:
                arrival.add(await _next_message(context))
    finally:
        arrival.end()
        hashes = await hashing if hashing else None
    return Upload(request, arrival.take(), hashes)


async def _next_message(context: Any) -> bytes:
    data: bytes = await context.read()
    if data is grpc.aio.EOF:
        raise InputError("the upload is cut short")
    return data


def upload_method(channel: Any) -> Callable[..., Awaitable[bytes]]:
    """A function that is called as gRPC's `unary_unary` is, with an Upload for its request."""
    method = channel.stream_unary(f"/{UPLOAD_SERVICE}/{_METHOD}")

    async def send(upload: Upload, timeout: float | None = None, metadata: Any = ()) -> bytes:
        data = memoryview(upload.vanilla_proof)
        call = method(timeout=timeout, metadata=[*metadata, (UPLOAD_BYTES, str(len(data)))])
        try:
            # A write to a call that has ended raises this, and the call's own error is raised below.
            with suppress(asyncio.InvalidStateError):
                if GO_AHEAD in await call.initial_metadata():
                    await call.write(upload.request)
                    for start in range(0, len(data), _PIECE_BYTES):
                        await call.write(bytes(data[start : start + _PIECE_BYTES]))
                    await call.done_writing()
            return bytes(await call)
        finally:
            call.cancel()

    return send
