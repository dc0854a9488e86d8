"""One connection to a broker. This is the only module that reaches into aiomqtt and paho."""

import asyncio
import socket
import ssl
import struct
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import aiomqtt
from paho.mqtt.enums import MQTTErrorCode

from engine.service.mqtt.upload import Upload

# Of Linux's struct tcp_info: tcpi_bytes_acked, tcpi_bytes_received and tcpi_notsent_bytes.
_TCP_INFO = struct.Struct("=120xQQ8xI")
_SAMPLE_SECONDS = 0.5
_READ_BYTES = 2**18


class Link(aiomqtt.Client):
    """aiomqtt's client, which stays connected while a large message is on its way.

    A ping and its answer queue behind such a message, and paho would take that for a dead broker.
    """

    is_uploading = False
    """Whether the broker has just taken some of a backlog of bytes, or they may still be on their way."""
    early_messages = 0
    """How many messages came before the answer to the first subscription, from a session that was kept."""
    _has_subscribed, _is_reading = False, True

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        queue: Any = self._client._packet_queue

        def queue_view(command: int, packet: bytes, *rest: Any, **named: Any) -> Any:
            """paho slices off what is left of a packet for each write, which copies unless it is a view."""
            return queue(command, memoryview(packet), *rest, **named)

        self._client._packet_queue = queue_view  # type: ignore[method-assign,assignment]
        # paho asks for all that is left of a packet, and Python would map and unmap that much for each read.
        receive = self._client._sock_recv
        self._client._sock_recv = lambda bufsize: receive(min(bufsize, _READ_BYTES))  # type: ignore[method-assign]

    def acknowledge_by_hand(self) -> None:
        """From now on the broker keeps each message, and sends it again, until `acknowledge` is called."""
        self._client.manual_ack_set(True)

    def acknowledge(self, message_id: int, qos: int) -> None:
        if self._client.is_connected():
            self._client.ack(message_id, qos)

    @contextmanager
    def not_reading(self) -> Iterator[None]:
        """Leaves what the broker sends in the socket, since aiomqtt's own queue has no limit."""
        if sock := self._client.socket():
            self._loop.remove_reader(sock)
        self._is_reading = False
        try:
            yield
        finally:
            self._is_reading = True
            if sock := self._client.socket():
                self._loop.add_reader(sock, self._read)

    def close_socket(self) -> None:
        """aiomqtt leaves it open after a failed attempt, and the broker might yet accept it."""
        self._client._sock_close()

    def _read(self) -> None:
        try:
            self._client.loop_read()
            while isinstance(sock := self._client.socket(), ssl.SSLSocket) and sock.pending():
                self._client.loop_read()
        except Exception as error:
            if not self._disconnected.done():
                self._disconnected.set_exception(error)

    def _on_message(self, *arguments: Any, **keywords: Any) -> None:
        self.early_messages += not self._has_subscribed
        super()._on_message(*arguments, **keywords)

    def _on_subscribe(self, *arguments: Any, **keywords: Any) -> None:
        self._has_subscribed = True
        super()._on_subscribe(*arguments, **keywords)

    def _on_disconnect(self, *arguments: Any, **keywords: Any) -> None:
        # aiomqtt would go on waiting for the broker's greeting.
        if not self._connected.done():
            self._connected.set_exception(aiomqtt.MqttError("the broker closed the connection"))
        elif not self._connected.cancelled():
            super()._on_disconnect(*arguments, **keywords)

    async def _misc_loop(self) -> None:
        """Runs paho's keep-alive, and lets any progress stand for the answer to a ping."""
        sent = received = backlog = 0
        upload: Upload | None = None
        while isinstance(sock := self._client.socket(), socket.socket):
            info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
            now_sent, now_received, now_backlog = _TCP_INFO.unpack(info.ljust(_TCP_INFO.size, b"\0"))
            now = self._loop.time()
            self.is_uploading = upload is not None and upload.is_moving(now, now_sent, backlog > 0)
            if now_backlog:
                upload = upload or Upload(now, sent, now_sent)
            elif not (self.is_uploading and self._client._out_messages):
                # The broker has acknowledged every message, or has had the time to.
                upload = None
            if self.is_uploading or now_received > received or not self._is_reading:
                self._client._ping_t = 0
            sent, received, backlog = now_sent, now_received, now_backlog
            if self._client.loop_misc() != MQTTErrorCode.MQTT_ERR_SUCCESS:
                return
            await asyncio.sleep(_SAMPLE_SECONDS)


@dataclass
class _Receipt:
    """A message that the broker still holds."""

    message_id: int
    qos: int
    is_due: bool = False


class Receipts:
    """Acknowledges a link's messages in the order in which they came, as MQTT requires."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._waiting: deque[_Receipt] = deque()

    def add(self, message_id: int, qos: int) -> Callable[[], None]:
        """Gives the function to call once the broker may forget the message."""
        self._waiting.append(receipt := _Receipt(message_id, qos))

        def settle() -> None:
            receipt.is_due = True
            while self._waiting and self._waiting[0].is_due:
                first = self._waiting.popleft()
                self._link.acknowledge(first.message_id, first.qos)

        return settle
