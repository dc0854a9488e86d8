"""The client of one node, which programs know as `cuzk.Client`."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import aiomqtt

from engine.concurrency.tasks import all_of, first_of
from engine.config import Settings, format_size
from engine.documents import parse_json
from engine.errors import CuzkError, InputError
from engine.jobs.messages import JobReport, Status
from engine.jobs.orders import SLOW_ACTIONS, Control, Reloaded
from engine.service.mqtt.connection import Broker, find_broker, is_marked_as_running
from engine.service.mqtt.protocol import QOS, STATUS_SECONDS, Online, Reply, topic
from engine.service.mqtt.releases import Release, blame_older_node
from engine.service.mqtt.session import LARGE_BYTES, Delivery, Query, Session, control_query

if TYPE_CHECKING:
    from engine.jobs.requests import Request

T = TypeVar("T")

_DISCOVERY_SECONDS = 1
_TICK_SECONDS = 0.1
_STORED_BYTES_A_SECOND = 2 * 2**20
_MOST_UPLOADS = 3


class UnansweredError(CuzkError):
    """The broker or the node gave no answer in time."""


class Client:
    """Submits jobs to one node and controls it. It reconnects, and asks again until it is answered."""

    def __init__(self, session: Session, broker: Broker, node: str, timeout: float) -> None:
        """`timeout` bounds the wait for each answer, but not for an upload that moves or for a proof."""
        self._session, self.broker, self.node, self._timeout = session, broker, node, timeout

    async def submit(self, request: "Request") -> JobReport:
        """Gives the job's state once the node has it on disk, or a refusal.

        The inputs go inline. Files that are too large for a message go by their paths instead.
        """
        # This loads numpy and every circuit, which `cuzk status` should not wait for.
        from engine.service.mqtt.submission import Submission, checked_by_path, digest_of

        submission = await asyncio.to_thread(Submission.of, request)
        readers = {topic(self.node, submission.answer_topic): submission.read_answer}
        query = Query(readers, (topic(self.node, "submit"), submission.document), self.node)
        asking = self._ask(query, submission.size / _STORED_BYTES_A_SECOND)
        if not submission.is_by_path:
            return await asking
        # The files are hashed here while the node hashes them there.
        works: list[Coroutine[Any, Any, Any]] = [asking, asyncio.to_thread(digest_of, request)]
        return checked_by_path(*await all_of(works))

    async def result(self, id: str) -> JobReport:
        """Waits for the job to end, through restarts of the broker and of the node."""
        refusal = control_query(self.node, Control("result", id), lambda reply: reply.error or None)
        ended = {topic(self.node, "jobs", id): _reader(JobReport, lambda report: report.state.is_final)}
        query: Query[JobReport | str] = Query({**ended, **refusal.readers}, refusal.request, self.node)
        answer = await self._session.ask_until_answered(query)
        if isinstance(answer, str):
            raise InputError(answer)
        return answer

    async def control(self, control: Control) -> list[JobReport]:
        return (await self._order(control)).jobs

    async def reload(self) -> Reloaded:
        """Has the node read its settings again. An InputError means that it keeps the old ones."""
        return (await self._order(Control("reload"))).reloaded or Reloaded([], [], [])

    async def evict(self, circuit: str) -> bool:
        """Says whether the key was loaded. A node of release 0.1.0 does not tell, and then it is True."""
        evicted = (await self._order(Control("evict", circuit=circuit))).evicted
        return evicted is None or evicted.was_loaded

    async def _order(self, control: Control) -> Reply:
        query: Query[Reply] = control_query(self.node, control, lambda reply: reply)
        if control.action in SLOW_ACTIONS:
            reply = await first_of(self._session.ask_until_answered(query), self._fail_when_silent())
        else:
            reply = await self._ask(query)
        if reply.error:
            raise InputError(await self._with_age(reply.error))
        return reply

    async def _with_age(self, complaint: str) -> str:
        """Names an older node as the likely cause of a refusal or of silence."""
        query = Query({topic(self.node, "status"): _reader(Release)})
        with suppress(TimeoutError):
            async with asyncio.timeout(_DISCOVERY_SECONDS):
                release = await self._session.ask_until_answered(query)
            return blame_older_node(self.node, release.version, complaint)
        return complaint

    async def status(self) -> Status:
        """The latest that the broker holds, which is old if the node is offline."""
        return await self._ask(Query({topic(self.node, "status"): _reader(Status)}))

    async def status_after(self, earlier: Status) -> Status:
        """The next status that the node sends, which shows that it is alive whatever its clock says."""
        reader = _reader(Status, lambda status: status.time != earlier.time)
        return await self._ask(Query({topic(self.node, "status"): reader}), extra_seconds=STATUS_SECONDS)

    async def _fail_when_silent(self) -> NoReturn:
        status = await self.status()
        while True:
            status = await self.status_after(status)

    async def is_online(self) -> bool:
        return (await self._ask(Query({topic(self.node, "online"): _reader(Online)}))).online

    async def _ask(self, query: Query[T], extra_seconds: float = 0) -> T:
        delivery = Delivery()

        async def time_out() -> NoReturn:
            left = self._timeout + extra_seconds
            while left > 0:
                await asyncio.sleep(_TICK_SECONDS)
                is_on_its_way = self._session.is_uploading and not delivery.is_at_broker
                if not is_on_its_way or delivery.losses >= _MOST_UPLOADS:
                    left -= _TICK_SECONDS
            raise UnansweredError(self._why_unanswered(query, delivery))

        try:
            return await first_of(self._session.ask_until_answered(query, delivery), time_out())
        except UnansweredError as error:
            if not delivery.is_at_broker or delivery.is_online is False:
                raise
            raise UnansweredError(await self._with_age(str(error))) from None

    def _why_unanswered(self, query: Query[T], delivery: Delivery) -> str:
        broker, node, size = self.broker, f"the node {self.node} on {self.broker}", format_size(query.size)
        is_large = query.size > LARGE_BYTES
        if not delivery.is_at_broker:
            if is_large and delivery.losses > 1:
                return (
                    f"{broker} keeps closing the connection during the job's {size}. It may limit their size"
                )
            if self._session.why_lost:
                return f"there is no connection to {broker}: {self._session.why_lost}"
            return f"the upload of {size} to {broker} has stalled" if is_large else f"{broker} did not answer"
        if delivery.is_online is False:
            is_job = query.request and query.request[0] == topic(self.node, "submit")
            return f"{node} is offline" + (". The broker may keep the job until it is back" if is_job else "")
        if is_large and delivery.is_online:
            return (
                f"{node} did not answer, though the broker took the job's {size}. Either the node's own link "
                "needs a longer timeout, or the broker drops messages of this size"
            )
        return f"{node} did not answer"


@asynccontextmanager
async def connect(settings: Settings, timeout: float = 30) -> AsyncIterator[Client]:
    broker, node = await _find_node(settings, timeout)
    session = Session(lambda: broker)
    running = asyncio.create_task(session.run())
    try:
        yield Client(session, broker, node, timeout)
    finally:
        # Cancelling is repeated, since the library can lose a cancellation while it connects.
        while running.cancel():
            await asyncio.wait([running], timeout=1)
    session.raise_if_failed()


async def _find_node(settings: Settings, timeout: float) -> tuple[Broker, str]:
    """Fails at once if the broker is away, unless it is an embedded one that its node will replace."""
    broker, node = find_broker(settings)
    deadline = time.monotonic() + timeout
    while True:
        try:
            async with broker.connect() as first:
                return broker, node or await _discover(first, settings.node_name)
        except aiomqtt.MqttError as error:
            is_expected = not settings.mqtt.broker and is_marked_as_running(node or "")
            if not is_expected or time.monotonic() > deadline:
                hint = "" if settings.mqtt.broker or is_expected else ". Is `cuzk serve` running?"
                raise CuzkError(f"cannot connect to {broker}: {error}{hint}") from None
        await asyncio.sleep(2 * _TICK_SECONDS)


def _reader(kind: type[T], is_answer: Callable[[T], bool] = lambda _: True) -> Callable[[bytes], T | None]:
    return lambda payload: message if is_answer(message := parse_json(payload, kind)) else None


async def _discover(client: aiomqtt.Client, own: str) -> str:
    """This host's node if the broker knows it, and else the only one that is online."""
    online = set()
    await client.subscribe(topic("+", "online"), QOS)
    with suppress(TimeoutError):
        async with asyncio.timeout(_DISCOVERY_SECONDS):
            async for message in client.messages:
                with suppress(InputError):
                    if (
                        message.topic.matches(topic("+", "online"))
                        and parse_json(message.payload, Online).online
                    ):
                        online.add(str(message.topic).split("/")[1])
                # Even if it is offline: an order for this host must never reach another.
                if str(message.topic) == topic(own, "online"):
                    return own
    if len(online) > 1:
        raise InputError(f"choose a node with --node: {', '.join(sorted(online))}")
    return online.pop() if online else own
