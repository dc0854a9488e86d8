"""The dashboard's connection: it feeds the dashboard's state, and carries orders to nodes."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import aiomqtt

from cuzk_tui.dashboard.node_state import NodeState
from cuzk_tui.dashboard.state import DashboardState
from engine.concurrency.tasks import TaskGroup
from engine.errors import CuzkError
from engine.jobs.messages import JobReport
from engine.jobs.orders import MOST_LISTED, Control
from engine.service.mqtt.connection import Broker
from engine.service.mqtt.protocol import Reply, topic
from engine.service.mqtt.releases import blame_older_node
from engine.service.mqtt.session import ConnectionLostError, Session, control_query, is_cancelling

ANSWER_SECONDS = 15
_TICK_SECONDS = 0.25
_RELIST_SECONDS = 60
_TOLERATED_MISCOUNTS = 5
_DETAIL_TOPICS = ("jobs/+", "events")


class DashboardSession(Session):
    """Watches every node's status, and the jobs and events of the chosen node."""

    def __init__(self, state: DashboardState, find_broker: Callable[[], Broker]) -> None:
        # Replies have the same quality of service as job reports, so that a broker keeps the two in order.
        super().__init__(find_broker, answer_qos=0)
        self._state = state

    async def order(
        self, node: str, control: Control, seconds: float | None = ANSWER_SECONDS
    ) -> list[JobReport]:
        """Sends the control message once, and raises the node's refusal."""
        try:
            async with asyncio.timeout(seconds):
                reply: Reply = await self.ask_once(control_query(node, control, lambda reply: reply))
        except TimeoutError:
            raise CuzkError(f"{node} did not answer") from None
        if reply.error:
            status = known.status if (known := self._state.nodes.get(node)) else None
            raise CuzkError(blame_older_node(node, status.version, reply.error) if status else reply.error)
        return reply.jobs

    def on_message(self, message: aiomqtt.Message) -> None:
        self._state.take(str(message.topic), message.payload, message.retain)

    def on_lost(self, why: str) -> None:
        self._state.disconnected(why)

    async def while_connected(self, client: aiomqtt.Client) -> None:
        await client.subscribe([(topic("+", name), 0) for name in ("online", "status")])
        self._state.connected()
        followed, listed = None, None
        async with TaskGroup() as group:
            while not is_cancelling():
                node = self._state.chosen
                if node and node is not followed:
                    if followed:
                        await client.unsubscribe([topic(followed.name, name) for name in _DETAIL_TOPICS])
                    await client.subscribe([(topic(node.name, name), 0) for name in _DETAIL_TOPICS])
                    followed, listed = node, None
                if node and self._state.is_live and _needs_list(node, listed):
                    listed, node.miscounts = time.monotonic(), 0
                    group.create_task(self._list_jobs(node))
                await asyncio.sleep(_TICK_SECONDS)

    async def _list_jobs(self, node: NodeState) -> None:
        """Fetches the part of the queue that a status leaves out."""

        def take(reply: Reply) -> Reply:
            # The list is taken as it arrives. Any later, it would undo the job reports that follow it.
            if node is self._state.chosen and not reply.error:
                node.take_list(reply.jobs)
                self._state.has_news = True
            return reply

        # An unanswered request is made again, since the counts of jobs still differ.
        with suppress(ConnectionLostError, TimeoutError):
            async with asyncio.timeout(_RELIST_SECONDS):
                await self.ask_once(control_query(node.name, Control("list"), take))


def _needs_list(node: NodeState, listed: float | None) -> bool:
    """The list is fetched now and then for fresh estimates, and sooner if messages were lost."""
    if not (status := node.status):
        return False
    count = status.queued + status.running
    if len(node.head) >= count:
        return False
    if listed is None or time.monotonic() - listed > _RELIST_SECONDS:
        return True
    return node.miscounts > _TOLERATED_MISCOUNTS and count <= MOST_LISTED
