"""Request and reply over MQTT, on a connection that is made again whenever it is lost."""

import asyncio
import math
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import aiomqtt
import msgspec

from engine.concurrency.tasks import TaskGroup
from engine.documents import parse_json
from engine.errors import CuzkError, InputError
from engine.jobs.orders import Control
from engine.service.mqtt.connection import Broker, backoff
from engine.service.mqtt.link import Link
from engine.service.mqtt.protocol import QOS, Online, Reply, topic

T = TypeVar("T")

LARGE_BYTES = 2**20
_RESEND_SECONDS = 3
_LONGEST_RECONNECT_DELAY = 2
_LOST = "the connection was lost before the node answered"


class ConnectionLostError(CuzkError):
    """The broker is out of reach. A request that was already sent may or may not have arrived."""


@dataclass(frozen=True)
class Query(Generic[T]):
    """What to send, and how to recognise the answer."""

    readers: Mapping[str, Callable[[bytes], T | None]]
    """By topic. Each is called as a message arrives, and gives the answer or None for any other message."""
    request: tuple[str, bytes] | None = None
    """A topic and a payload. A query for a retained message has none."""
    node: str | None = None
    """The node that must be online to hear the request."""

    @property
    def size(self) -> int:
        return len(self.request[1]) if self.request else 0


@dataclass
class Delivery:
    """How far a query has got, which decides when it is sent again and what a timeout is blamed on."""

    is_at_broker: bool = False
    losses: int = 0
    """How often the connection ended before the broker had it."""
    is_online: bool | None = None
    """What the broker says of the node, if anything."""
    is_due: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the node comes online, since it may have missed the request."""

    def hear_online(self, payload: bytes) -> None:
        was_online, self.is_online = self.is_online, parse_json(payload, Online).online
        if self.is_online and not was_online and self.is_at_broker:
            self.is_due.set()


def control_query(node: str, control: Control, on_reply: Callable[[Reply], T | None]) -> Query[T]:
    """A control message, whose answer is what `on_reply` makes of the node's reply to it."""
    control = msgspec.structs.replace(control, request=secrets.token_hex(8))

    def read(payload: bytes) -> T | None:
        reply = parse_json(payload, Reply)
        return on_reply(reply) if reply.request == control.request else None

    return Query({topic(node, "replies"): read}, (topic(node, "control"), msgspec.json.encode(control)), node)


class Session:
    """A client's connection to a broker. Its owner keeps `run` going in a task for as long as it asks.

    A subclass that also watches topics of its own overrides `while_connected`, `on_message` and `on_lost`.
    """

    def __init__(self, find_broker: Callable[[], Broker], answer_qos: int = QOS) -> None:
        """`find_broker` is called for each attempt, since an embedded broker may return on another port."""
        self._find_broker, self._answer_qos = find_broker, answer_qos
        self._connection: tuple[Link, asyncio.Future[None]] | None = None
        """The client, and a future that completes when its connection ends."""
        self.why_lost: str | None = None
        """Why there is no connection, if one has been lost or refused."""
        self._is_connected_or_ended = asyncio.Event()
        self._end: BaseException | None = None
        """What ended `run`."""
        self._listeners: dict[str, dict[asyncio.Future[Any], Callable[[bytes], Any]]] = {}
        """By topic, each awaited answer with its reader."""
        self._unused_topics: asyncio.Queue[str] = asyncio.Queue()

    async def while_connected(self, client: aiomqtt.Client) -> None:
        """Runs once for each connection, and is cancelled when that ends."""

    def on_message(self, message: aiomqtt.Message) -> None:
        """Sees every message, answers included."""

    def on_lost(self, why: str) -> None:
        """Called when a connection, or an attempt to make one, has failed."""

    async def run(self) -> None:
        """Ends only by cancellation or an unexpected exception, and either fails every query."""
        delays = backoff(_LONGEST_RECONNECT_DELAY)
        try:
            while True:
                try:
                    async with self._find_broker().connect() as client:
                        delays = backoff(_LONGEST_RECONNECT_DELAY)
                        await self._serve(client)
                except* (aiomqtt.MqttError, CuzkError) as errors:
                    first = _first_of(errors)
                    self.why_lost = str(first.__cause__ or first)
                    self.on_lost(self.why_lost)
                await asyncio.sleep(next(delays))
        except BaseException as error:
            self._end = _first_of(error)
            self._is_connected_or_ended.set()
            raise

    def raise_if_failed(self) -> None:
        if isinstance(self._end, Exception):
            raise CuzkError(f"internal error in the MQTT client: {type(self._end).__name__}") from self._end

    @property
    def is_uploading(self) -> bool:
        return bool(self._connection and self._connection[0].is_uploading)

    async def ask_once(self, query: Query[T]) -> T:
        """Never sends twice or waits for a connection, so that no order takes effect late."""
        with self._listening(query) as answer:
            await _first_done(answer, await self._send(query, answer))
            if not answer.done():
                raise ConnectionLostError(_LOST)
            return answer.result()

    async def ask_until_answered(self, query: Query[T], delivery: Delivery | None = None) -> T:
        """Sends again after a restart of the broker or of the node, and a small request every few seconds."""
        delivery = delivery or Delivery()
        if query.node:
            query = replace(
                query, readers={topic(query.node, "online"): delivery.hear_online, **query.readers}
            )
        # A large request may still be on its way to the node, and a copy would hold up all that follows.
        pause = _RESEND_SECONDS if query.request and query.size <= LARGE_BYTES else None
        with self._listening(query) as answer:
            while not answer.done():
                await self._is_connected_or_ended.wait()
                delivery.is_due.clear()
                try:
                    closed = await self._send(query, answer)
                except ConnectionLostError:
                    delivery.is_at_broker, delivery.is_online = False, None
                    delivery.losses += 1
                    await asyncio.sleep(0.05)
                    continue
                delivery.is_at_broker, due = True, asyncio.create_task(delivery.is_due.wait())
                try:
                    # A broker may keep every copy for a node that is offline.
                    while not await _first_done(answer, closed, due, seconds=pause):
                        if delivery.is_online is not False:
                            break
                finally:
                    due.cancel()
                if closed.done():
                    delivery.is_at_broker, delivery.is_online = False, None
            return answer.result()

    @contextmanager
    def _listening(self, query: Query[T]) -> Iterator[asyncio.Future[T]]:
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        for name, read in query.readers.items():
            self._listeners.setdefault(name, {})[answer] = read
        try:
            yield answer
        finally:
            for name in query.readers:
                del self._listeners[name][answer]
                if not self._listeners[name]:
                    del self._listeners[name]
                    self._unused_topics.put_nowait(name)

    async def _send(self, query: Query[T], answer: asyncio.Future[T]) -> asyncio.Future[None]:
        """Waits until the broker has the query. Gives the future that completes when the connection ends."""
        self.raise_if_failed()
        if self._end:
            raise CuzkError("the MQTT client is closed")
        if not self._connection:
            raise ConnectionLostError("there is no connection to the broker")
        client, closed = self._connection

        async def send() -> None:
            # Subscribing again is harmless, and makes the broker send a retained message again.
            for name in query.readers:
                await client.subscribe(name, self._answer_qos, timeout=math.inf)
            if query.request and not is_cancelling():
                await client.publish(*query.request, QOS, timeout=math.inf)

        # The library goes on waiting for an acknowledgement after the connection has ended.
        sending = asyncio.create_task(send())
        try:
            await _first_done(sending, closed, answer)
            with suppress(aiomqtt.MqttError):
                if sending.done():
                    sending.result()
                    return closed
        finally:
            sending.cancel()
        if not answer.done():
            raise ConnectionLostError(_LOST)
        return closed

    async def _serve(self, client: Link) -> None:
        closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._connection, self.why_lost = (client, closed), None
        self._is_connected_or_ended.set()
        try:
            async with TaskGroup() as group:
                group.create_task(self._unsubscribe_unused(client))
                group.create_task(self.while_connected(client))
                async for message in client.messages:
                    self._deliver(message)
        finally:
            self._connection = None
            self._is_connected_or_ended.clear()
            closed.set_result(None)

    def _deliver(self, message: aiomqtt.Message) -> None:
        self.on_message(message)
        for answer, read in self._listeners.get(str(message.topic), {}).items():
            # Anybody may publish on a topic, so a malformed message is merely not the answer.
            with suppress(InputError):
                if not answer.done() and (value := read(message.payload)) is not None:
                    answer.set_result(value)

    async def _unsubscribe_unused(self, client: aiomqtt.Client) -> None:
        """A task of its own, so that a query which is answered or cancelled need not wait for the broker."""
        while not is_cancelling():
            name = await self._unused_topics.get()
            if name not in self._listeners:
                # The acknowledgement may queue behind a large submission, which is no reason to reconnect.
                await client.unsubscribe(name, timeout=math.inf)


def is_cancelling() -> bool:
    """Whether the current task has been asked to stop.

    A loop that calls the MQTT library must check this. In Python 3.11 the library's `asyncio.wait_for`
    loses a cancellation that arrives together with the broker's answer.
    """
    task = asyncio.current_task()
    return bool(task and task.cancelling())


async def _first_done(*futures: asyncio.Future[Any], seconds: float | None = None) -> bool:
    done, _ = await asyncio.wait(futures, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    return bool(done)


def _first_of(error: BaseException) -> BaseException:
    """The exception itself, or the first one inside nested groups."""
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
