"""The broker that a service starts when none is configured: amqtt, on loopback, under a password.

It has a process of its own, because a large message stalls its event loop.
"""

import asyncio
import functools
import logging
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import aiomqtt
import msgspec
from amqtt.broker import Broker as Amqtt
from amqtt.plugins.base import BaseAuthPlugin

from engine.concurrency.tasks import Notify, TaskOwner
from engine.documents import parse_json
from engine.errors import CuzkError, InputError, about
from engine.files import write_atomically
from engine.processes.child import HEARTBEAT_SECONDS
from engine.processes.hangs import HANG_BEATS
from engine.processes.parent import ChildProcess
from engine.service.connections import ConnectionLimiter
from engine.service.mqtt.connection import Broker, Login, is_marked_as_running, login_file, marked_as_running
from engine.service.mqtt.names import NameTakenError

MAX_CONNECTIONS = 512
_FORGET_CLIENTS_SECONDS = 30
_DELIVERY_SECONDS = 45


async def start_embedded_broker(
    node: str, tasks: TaskOwner, notify: Notify, watch: Callable[[ChildProcess[Any]], None] = lambda _: None
) -> Broker:
    """The broker runs, and is replaced whenever it dies or hangs, until the tasks' owner stops."""
    login = await _login(node)

    async def mark() -> None:
        with marked_as_running(node):
            await asyncio.Future()

    tasks.keep_running("broker's login", mark)
    process = ChildProcess("broker", functools.partial(BrokerProcess, login), notify, must_beat=True)
    watch(process)
    process.start(tasks)
    await process.started()
    return Broker.embedded(login)


async def _login(node: str) -> Login:
    """The last run's login if its port is free, so that clients which are waiting find the node again."""
    path, last = login_file(node), None
    with suppress(OSError, InputError):
        last = parse_json(path.read_bytes(), Login)
    if is_marked_as_running(node):
        raise NameTakenError(node)
    if last and _free_port(last.port):
        return last
    if last:
        with suppress(aiomqtt.MqttError):
            async with Broker.embedded(last).connect():
                raise NameTakenError(node)
    login = Login(_free_port(0), "cuzk", secrets.token_hex(24))
    with about(path):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with write_atomically(path, mode=0o600) as file:
            file.write(msgspec.json.encode(login))
    return login


def _free_port(port: int) -> int:
    """The port, any free one for 0, or 0 if it is taken."""
    with suppress(OSError), socket.create_server(("127.0.0.1", port)) as server:
        return int(server.getsockname()[1])
    return 0


class PasswordCheck(BaseAuthPlugin):  # type: ignore[misc]
    """An amqtt plugin that admits the clients which know the node's password."""

    @dataclass
    class Config:
        """The plugin's settings, which amqtt finds under this name."""

        password: str = ""

    async def authenticate(self, *, session: Any) -> bool:
        return secrets.compare_digest((session.password or "").encode(), self.config.password.encode())


class _Broadcast(dict[str, Any]):
    """A message on its way through amqtt, which spells out each one for its log even if that is off."""

    def __repr__(self) -> str:
        return f"a message on {self['topic']}"


class _Broadcasts(asyncio.Queue[dict[str, Any]]):
    """amqtt's queue of messages. Spelling out a C1 output would take longer than passing it on."""

    def put_nowait(self, item: dict[str, Any]) -> None:
        super().put_nowait(_Broadcast(item))


class _Amqtt(Amqtt):  # type: ignore[misc]
    """amqtt's broker, with a limit on connections. Its own `max_connections` leaves the surplus open."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self._limiter = ConnectionLimiter(MAX_CONNECTIONS)
        self._broadcast_queue = _Broadcasts()

    async def _initialize_client_session(self, reader: Any, writer: Any, *peer: Any) -> tuple[Any, Any]:
        """A connection is idle until its CONNECT packet arrives, and then its keep-alive decides."""
        handler, session = await super()._initialize_client_session(reader, writer, *peer)
        connection = writer._writer.transport
        self._limiter.mark_busy(connection)
        # MQTT drops a client that is silent for one and a half keep-alives. amqtt notices, and does nothing.
        session.keep_alive *= 1.5
        handler.handle_read_timeout = connection.abort
        handler.mqtt_publish = functools.partial(_deliver_or_drop, handler.mqtt_publish, connection)
        return handler, session

    async def stream_connected(self, reader: Any, writer: asyncio.StreamWriter, listener_name: str) -> None:
        self._limiter.admit(writer.transport)
        # amqtt leaves some sockets of clients that have gone to the garbage collector.
        with closing(writer):
            await super().stream_connected(reader, writer, listener_name)

    async def _publish_retained_messages_for_subscription(self, subscription: Any, session: Any) -> None:
        """Only for the session's own subscriptions.

        amqtt calls this for everyone's when a client connects. Should anyone subscribe or leave while it
        sends, its loop over them fails, and the new client stays connected and is never answered.
        """
        if any(holder is session for holder, _ in self.subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


async def _deliver_or_drop(
    publish: Callable[..., Awaitable[Any]], connection: asyncio.Transport, *arguments: Any, **keywords: Any
) -> None:
    """Drops a client that has stopped reading, whatever its keep-alive, since amqtt queues without limit."""
    dropping = asyncio.get_running_loop().call_later(_DELIVERY_SECONDS, connection.abort)
    try:
        # The result holds the message, and amqtt would keep it until every earlier delivery has ended.
        await publish(*arguments, **keywords)
    finally:
        dropping.cancel()


class BrokerProcess:
    """The object that the broker's process holds. It serves on a thread, and takes no calls."""

    def __init__(self, login: Login) -> None:
        # amqtt logs every client that goes away as an error.
        logging.disable()
        config = {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{login.port}"}},
            "session_expiry_interval": _FORGET_CLIENTS_SECONDS,
            "plugins": {f"{__name__}.PasswordCheck": {"password": login.password}},
        }

        async def start() -> Any:
            await (broker := _Amqtt(config)).start()
            return broker

        self._loop = loop = asyncio.new_event_loop()
        self._unanswered_probes = 0
        try:
            self._broker = loop.run_until_complete(start())
        except Exception as error:
            raise CuzkError(f"the embedded broker cannot start: {error.__cause__ or error}") from None
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def why_stuck(self) -> str | None:
        """Heartbeats come from another thread, so they alone do not show that the broker serves."""
        if self._broker._broadcast_task.done():
            return "it has stopped passing messages on"
        if self._unanswered_probes >= HANG_BEATS:
            return f"its event loop has been stuck for {self._unanswered_probes * HEARTBEAT_SECONDS:g} s"
        self._unanswered_probes += 1
        self._loop.call_soon_threadsafe(self._answer_probe)
        return None

    def _answer_probe(self) -> None:
        self._unanswered_probes = 0
