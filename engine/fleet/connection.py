"""The coordinator's connection to Dask."""

import asyncio
import errno
import socket
from contextlib import suppress
from typing import Any

import distributed

from engine.concurrency.tasks import Notify
from engine.config import Cluster
from engine.errors import InputError
from engine.fleet.servers import Scheduler, SchedulerEndpoint, close_pages, configure_dask

_ANSWER_SECONDS = 10
_CLOSING_SECONDS = 3


class SchedulerConnection:
    """A Dask client, and the scheduler too if this process has started it."""

    def __init__(self, cluster: Cluster, notify: Notify) -> None:
        self._endpoint = SchedulerEndpoint.of(cluster)
        self._timeout, self._notify = cluster.timeout_seconds, notify
        self.address = self._endpoint.address
        self.client: Any = None
        self._scheduler: Any = None

    async def open(self) -> None:
        """Starts a scheduler if the address is this host's and free, and else joins the one that is there."""
        configure_dask()
        endpoint = self._endpoint
        if await asyncio.to_thread(_can_listen, endpoint):
            self._scheduler = await Scheduler(
                host=endpoint.host,
                port=endpoint.port,
                protocol="tls",
                security=endpoint.security,
                dashboard=False,
                worker_ttl=self._timeout,
            )
            # The coordinator's own client connects in memory, so that its inputs are not encrypted twice.
            await self._scheduler.listen("inproc://")
        elif not await endpoint.answers():
            raise InputError(f"{self.address}: this host cannot listen there, and no scheduler answers")
        try:
            await self._connect()
        except OSError:
            raise InputError(f"{self.address}: what listens there is not this fleet's scheduler") from None
        did = "Started a" if self._scheduler else "Joined the"
        self._notify("info", f"{did} scheduler at {self.address}")
        await self.workers()

    async def workers(self) -> dict[str, dict[str, Any]] | None:
        """What the scheduler knows of each worker, by its address. None while it cannot be reached."""
        try:
            # Dask's client stops reconnecting after a while, and then a new one is needed.
            if self.client.status == "closed":
                await self._connect()
            if self.client.status != "running":
                return None
            async with asyncio.timeout(_ANSWER_SECONDS):
                identity = await self.client.scheduler.identity()
                if "dashboard" in identity["services"]:
                    await self._close_pages()
                return dict(identity["workers"])
        except OSError:
            return None

    async def cannot_reach(self, address: str) -> bool:
        """Whether the scheduler fails to connect to a worker. Each try lasts for Dask's connect timeout."""
        with suppress(OSError):
            if self.client.status == "running":
                ask = self.client.scheduler.broadcast
                return not await ask(msg={"op": "ping"}, workers=[address], on_error="ignore")
        return False

    async def close(self) -> None:
        for end in (self.client, self._scheduler):
            # Closing waits for an acknowledgement, which a frozen peer never sends. Dask raises a
            # RuntimeError if it meets an attempt to connect that it has only just cancelled.
            with suppress(OSError, RuntimeError):
                async with asyncio.timeout(_CLOSING_SECONDS):
                    if end is not None:
                        await end.close()
        if self._scheduler:
            # A close that was cut short leaves the scheduler listening.
            self._scheduler.stop()

    async def _close_pages(self) -> None:
        """Closes the scheduler's web pages, which ask for no certificate and open again at each restart."""
        await self.client.run_on_scheduler(close_pages)
        advice = "With --preload engine.fleet.servers they close as it starts"
        self._notify("warning", f"Closed the scheduler's web pages. {advice}")

    async def _connect(self) -> None:
        self.client = await distributed.Client(
            self._scheduler.listeners[-1].contact_address if self._scheduler else self.address,
            security=self._endpoint.security,
            asynchronous=True,
            set_as_default=False,
            direct_to_workers=False,
            timeout=_ANSWER_SECONDS,
        )


def _can_listen(endpoint: SchedulerEndpoint) -> bool:
    try:
        family, *_, address = socket.getaddrinfo(endpoint.host, endpoint.port, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EADDRNOTAVAIL):
            raise InputError(f"{endpoint.address}: {error.strerror}") from None
        return False
    return True
