"""A running service: an engine, with the ways into it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from engine.config import Settings
from engine.pipeline.engine import Engine
from engine.pipeline.plant import Targets
from engine.service.connection import Broker
from engine.service.embedded import embedded_broker
from engine.service.mqtt import MqttAdapter

_FAREWELL_SECONDS = 10
# The embedded broker acknowledges a message before it passes it on.
_LINGER_SECONDS = 0.3


@dataclass(frozen=True)
class Node:
    engine: Engine
    broker: Broker
    mqtt: MqttAdapter


@asynccontextmanager
async def open_node(settings: Settings, targets: Targets | None = None) -> AsyncIterator[Node]:
    """It takes jobs from the start. `engine.ready()` finishes warming it up."""
    broker = Broker.configured(settings.mqtt) if settings.mqtt.broker else None
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(Engine(settings, targets))
        if broker is None:
            broker = await stack.enter_async_context(embedded_broker(settings.node_name))
            stack.push_async_callback(asyncio.sleep, _LINGER_SECONDS)
        mqtt = MqttAdapter(engine, broker)
        talking = asyncio.create_task(mqtt.run())
        try:
            yield Node(engine, broker, mqtt)
        finally:
            mqtt.leave()
            with suppress(TimeoutError):
                await asyncio.wait_for(talking, _FAREWELL_SECONDS)
