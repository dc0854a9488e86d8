"""The gRPC listener and its limits, which are the same for the service and the relay."""

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import grpc

from engine.addresses import Tcp, Unix
from engine.config import MAX_GRPC_MESSAGE
from engine.errors import InputError

MAX_CONNECTIONS = 256
HANDSHAKE_SECONDS = 5.0
IDLE_SECONDS = 60.0

Handler = Callable[[Any], Awaitable[bytes]]
"""Takes a call's context, and gives its encoded response."""


async def listen(
    services: Mapping[str, Mapping[str, Handler]], address: Tcp | Unix, max_message: int = MAX_GRPC_MESSAGE
) -> tuple[Any, Tcp | Unix]:
    """Gives a running server for the caller to stop, and its address, with the port that it got."""
    handlers = [
        grpc.method_handlers_generic_handler(
            service, {name: _streaming(each) for name, each in methods.items()}
        )
        for service, methods in services.items()
    ]
    server = grpc.aio.server(handlers=handlers, options=list(_options(max_message).items()))
    try:
        address = _bind(server, address)
        await server.start()
    except BaseException:
        await server.stop(None)
        raise
    return server, address


def target(address: Tcp | Unix) -> str:
    """The address as gRPC spells it."""
    return str(address) if isinstance(address, Tcp) else f"unix://{quote(str(address.path))}"


def _streaming(handler: Handler) -> Any:
    """A unary handler would keep a 60 MB request until it answered. On the wire this one is the same."""

    async def handle(_: object, context: Any) -> bytes:
        return await handler(context)

    return grpc.stream_unary_rpc_method_handler(handle)


def _options(max_message: int) -> dict[str, int]:
    """gRPC's channel arguments, which its header channel_arg_names.h describes."""
    return {
        "grpc.max_receive_message_length": max_message,
        "grpc.max_send_message_length": max_message,
        # With probing, gRPC would buffer megabytes of each request whose turn to be read has not come.
        "grpc.http2.bdp_probe": 0,
        # Frames of the default 16 KiB cost the sender of a C1 output more than its bytes do.
        "grpc.http2.max_frame_size": 2**20,
        # With SO_REUSEPORT, a second service could share the port and take some of the calls.
        "grpc.so_reuseport": 0,
        # A host that loses power closes no connection. Only a ping shows that its calls are gone.
        "grpc.keepalive_time_ms": 60_000,
        "grpc.http2.max_pings_without_data": 0,
        "grpc.max_allowed_incoming_connections": MAX_CONNECTIONS,
        "grpc.server_handshake_timeout_ms": round(1000 * HANDSHAKE_SECONDS),
        # A connection is idle only while it has no call. It is closed with a GOAWAY, after which a client
        # connects again for its next call. There is no maximum age, since that would cut calls short.
        "grpc.max_connection_idle_ms": round(1000 * IDLE_SECONDS),
    }


def _bind(server: Any, address: Tcp | Unix) -> Tcp | Unix:
    # gRPC would not say why it cannot bind, and would take a socket's path from a live service.
    address.check_free()
    try:
        if isinstance(address, Tcp):
            return replace(address, port=server.add_insecure_port(target(address)))
        # The umask keeps the socket closed to others in the moment before the chmod.
        umask = os.umask(0o077)
        try:
            server.add_insecure_port(target(address))
        finally:
            os.umask(umask)
        address.path.chmod(0o660)
        return address
    except RuntimeError:
        raise InputError(f"{address}: cannot listen there") from None
