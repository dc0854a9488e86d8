"""An engine on an MQTT broker. Proving goes on while the broker is away."""

import asyncio
import math
from collections import deque
from contextlib import suppress
from typing import cast

import aiomqtt
import msgspec

from engine.concurrency.tasks import TaskGroup
from engine.errors import HostError
from engine.jobs.ids import is_call_id
from engine.jobs.messages import JobReport, Notice, Spans, on_wall_clock
from engine.pipeline.engine import Engine
from engine.service.mqtt.connection import Broker, backoff
from engine.service.mqtt.inbox import Inbox
from engine.service.mqtt.link import Link, Receipts
from engine.service.mqtt.names import NameTakenError, check_name_is_free, session_name
from engine.service.mqtt.protocol import QOS, STATUS_SECONDS, Online, Reply, topic
from engine.service.mqtt.responder import Responder
from engine.telemetry.events import EngineEvent

_FIRST_ATTEMPT_SECONDS = 5
_BURST = 100
_LINGER_SECONDS = 0.05
_LONGEST_OUTBOX = 50_000


class MqttAdapter:
    """Keeps a connection to the broker, hands on what arrives, and publishes events and the status."""

    def __init__(self, engine: Engine, broker: Broker) -> None:
        self._engine, self._broker, self._node = engine, broker, engine.settings.node_name
        # The embedded broker ends with the node, and has no other.
        self._is_shared = bool(engine.settings.mqtt.broker)
        self._inbox = Inbox(Responder(engine, self._post))
        # A message that a full outbox drops is either stale, or a result, which the store sends again.
        self._outbox: deque[EngineEvent | Reply] = deque(maxlen=_LONGEST_OUTBOX)
        self._lingering: list[EngineEvent | Reply] = []
        self._posted, self._leaving, self._tried = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._clash: NameTakenError | None = None
        self.connected = asyncio.Event()
        engine.listen(self._post)

    def start(self) -> asyncio.Task[None]:
        """Gives the task that holds the connection, which ends after `leave`."""
        self._inbox.start(self._engine.tasks)
        return self._engine.tasks.keep_running("MQTT", self._stay_connected)

    async def check_name(self) -> None:
        """Raises a NameTakenError if the first attempt to connect finds another node of this name."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._tried.wait(), _FIRST_ATTEMPT_SECONDS)
        if self._clash:
            raise self._clash

    def leave(self) -> None:
        """Sends what is left if the broker is there, and says that the node has gone."""
        self._leaving.set()
        self._flush()

    def _post(self, message: EngineEvent | Reply) -> None:
        """What nobody here waits for lingers, since a message costs a tenth of what a small proof does."""
        if not self.connected.is_set():
            return
        is_call = isinstance(message, JobReport) and is_call_id(message.id)
        self._lingering.append(message)
        if not (is_call or isinstance(message, (Spans, Notice))):
            self._flush()
        elif len(self._lingering) == 1:
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._flush)

    def _flush(self) -> None:
        self._outbox += self._lingering
        self._lingering.clear()
        self._posted.set()

    async def _stay_connected(self) -> None:
        delays, last_error = backoff(), None
        will = aiomqtt.Will(topic(self._node, "online"), msgspec.json.encode(Online(False)), QOS, retain=True)
        session = session_name(self._node) if self._is_shared else None
        while not self._leaving.is_set():
            try:
                if self._is_shared:
                    await check_name_is_free(self._broker, self._node, self._engine.status().started)
                self._tried.set()
                async with self._broker.connect(will, session) as client:
                    delays, last_error = backoff(), None
                    await self._serve(client)
            except* aiomqtt.MqttError as errors:
                if last_error != (error := str(errors.exceptions[0])):
                    self._engine.notice("warning", f"No connection to {self._broker}: {error}. Trying again")
                last_error = error
            except* NameTakenError as errors:
                self._clash = cast(NameTakenError, errors.exceptions[0])
                # A node that is already at work goes on with it, and with its other transports.
                if last_error != str(self._clash):
                    self._engine.notice("error", f"Not joining the broker, since {self._clash}")
                last_error = str(self._clash)
            self._tried.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._leaving.wait(), next(delays))

    async def _serve(self, client: Link) -> None:
        self._outbox.clear()
        try:
            async with TaskGroup() as group:
                helpers = [group.create_task(self._receive(client))]
                # A broker keeps jobs for a node that is away. Orders have QoS 0, so that it keeps none.
                topics = [(topic(self._node, "submit"), QOS), (topic(self._node, "control"), 0)]
                await client.subscribe(topics, timeout=math.inf)
                self.connected.set()
                self._engine.notice("info", f"Connected to {self._broker} as {self._node}")
                helpers.append(group.create_task(self._send_status(client)))
                await self._publish(client, "online", Online(True), retain=True)
                await self._send(client)
                helpers.pop().cancel()
                await self._publish(client, "status", self._engine.status(), retain=True)
                await self._publish(client, "online", Online(False), retain=True)
                await client.unsubscribe(topic(self._node, "control"))
                helpers.pop().cancel()
        finally:
            self.connected.clear()

    async def _receive(self, client: Link) -> None:
        receipts, count = Receipts(client), 0
        async for message in client.messages:
            receipt = receipts.add(message.mid, message.qos)
            is_job = str(message.topic) == topic(self._node, "submit")
            # Some brokers keep orders even at QoS 0, and send them before they answer the subscription.
            is_order = str(message.topic) == topic(self._node, "control") and count >= client.early_messages
            count += 1
            # A retained message would be obeyed again at every start.
            if not message.retain and (is_job or is_order):
                self._inbox.add(is_job, message.payload, receipt)
            else:
                receipt()
            del message
            if self._inbox.is_full:
                with client.not_reading():
                    await self._inbox.room()

    async def _send_status(self, client: Link) -> None:
        async with TaskGroup() as group:
            while True:
                sent = group.create_task(self._publish(client, "status", self._engine.status(), retain=True))
                await asyncio.sleep(STATUS_SECONDS)
                # The acknowledgement may be behind a large job, and the node must not look dead meanwhile.
                while not sent.done():
                    await self._publish(client, "status", self._engine.status(), retain=True, qos=0)
                    await asyncio.sleep(STATUS_SECONDS)

    async def _send(self, client: Link) -> None:
        """Publishes the outbox, and sweeps the store for results that no connection has delivered."""
        must_sweep = True
        while True:
            self._posted.clear()
            must_sweep |= len(self._outbox) == _LONGEST_OUTBOX
            burst = [self._outbox.popleft() for _ in range(min(_BURST, len(self._outbox)))]
            if not burst and must_sweep:
                with suppress(HostError):
                    burst += await self._engine.undelivered(_BURST)
                must_sweep = bool(burst)
            if burst:
                must_sweep &= await self._deliver(client, burst)
            elif self._leaving.is_set() and not self._outbox and not self._lingering:
                return
            else:
                await self._posted.wait()

    async def _deliver(self, client: Link, burst: list[EngineEvent | Reply]) -> bool:
        """Publishes the messages. Gives False if the store could not mark their results as delivered."""
        spans = [span for message in burst if isinstance(message, Spans) for span in message.spans]
        messages: list[EngineEvent | Reply] = [Spans(on_wall_clock(spans))] if spans else []
        messages += [message for message in burst if not isinstance(message, Spans)]
        async with TaskGroup() as group:
            for message in messages:
                group.create_task(self._publish(client, _topic_of(message), message))
        try:
            if ids := [m.id for m in messages if isinstance(m, JobReport) and m.state.is_final]:
                await self._engine.mark_delivered(ids)
        except HostError:
            return False
        return True

    async def _publish(
        self, client: Link, name: str, message: msgspec.Struct, retain: bool = False, qos: int = QOS
    ) -> None:
        """It has no time limit, since the keep-alive tells a slow link from a dead one."""
        payload = msgspec.json.encode(message)
        await client.publish(topic(self._node, name), payload, qos, retain, timeout=math.inf)


def _topic_of(message: EngineEvent | Reply) -> str:
    if isinstance(message, JobReport):
        return f"jobs/{message.id}"
    return "replies" if isinstance(message, Reply) else "events"
