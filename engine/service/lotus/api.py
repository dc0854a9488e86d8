"""The worker's side of the JSON-RPC, which the miner calls over HTTP."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import msgspec
from aiohttp import web

from engine.errors import InputError, UnavailableError
from engine.service.lotus.bodies import Bodies
from engine.service.lotus.calls import Calls
from engine.service.lotus.membership import Membership
from engine.service.lotus.miner import Miner
from engine.service.lotus.protocol import (
    NAMESPACE,
    TASK_TYPES,
    WORKER_API_VERSION,
    Method,
    Request,
    Task,
    parse_call,
    parse_task,
)
from engine.service.reminders import Reminders

_log = logging.getLogger("cuzk")

PATH = "/rpc/v0"
_INVALID_REQUEST, _METHOD_NOT_FOUND, _INVALID_PARAMS = -32600, -32601, -32602
_TASKS = {NAMESPACE + method: method for method in Method}


class WorkerApi:
    """The methods that a miner's scheduler calls on a worker that has no storage."""

    def __init__(
        self, miner: Miner, membership: Membership, calls: Calls, bodies: Bodies, info: dict[str, Any]
    ) -> None:
        self._miner, self._calls, self._bodies = miner, calls, bodies
        self._reminders = Reminders()
        queries: dict[str, Callable[[], object]] = {
            "Version": lambda: WORKER_API_VERSION,
            "Session": membership.heartbeat,
            "Info": lambda: info,
            "TaskTypes": lambda: {} if membership.is_leaving else {task: {} for task in TASK_TYPES.values()},
            "Paths": list,
        }
        self._queries = {NAMESPACE + name: query for name, query in queries.items()}

    def routes(self) -> list[web.RouteDef]:
        return [web.post(PATH, self._handle)]

    async def _handle(self, http: web.Request) -> web.Response:
        await self._authorise(http)
        try:
            with ExitStack() as reservation:
                request, task = await asyncio.to_thread(
                    parse_call, await self._bodies.read(http, reservation)
                )
                return _response(request.id, **await self._answer(request, task, reservation))
        except InputError as error:
            return _response(None, **_refusal(_INVALID_REQUEST, str(error)))
        except web.HTTPException as error:
            _log.warning("A call from the miner is refused: %s", error.text)
            raise

    async def _authorise(self, http: web.Request) -> None:
        scheme, _, token = http.headers.get("Authorization", "").partition(" ")
        try:
            if scheme != "Bearer" or not await self._miner.is_admin(token):
                self._reminders.warn("A call is refused, since it has no admin token of the miner")
                raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Bearer"})
        except UnavailableError as error:
            self._reminders.warn(f"A call is refused, since its token cannot be checked: {error}")
            raise web.HTTPServiceUnavailable(text="the miner is away, so no token can be checked") from None

    async def _answer(self, request: Request, task: Task | None, reservation: ExitStack) -> dict[str, object]:
        if query := self._queries.get(request.method):
            return {"result": query()}
        if not (method := _TASKS.get(request.method)):
            return _refusal(_METHOD_NOT_FOUND, f"cuzk has no method {request.method}")
        try:
            task = task or await asyncio.to_thread(parse_task, method, request.params)
        except InputError as error:
            return _refusal(_INVALID_PARAMS, f"{method}: {error}")
        # This frees the body before the task is encoded for the service.
        request.params = msgspec.Raw()
        return {"result": await self._calls.accept(task, reservation.pop_all())}


def _refusal(code: int, message: str) -> dict[str, object]:
    _log.warning("A call from the miner is refused: %s", message)
    return {"error": {"code": code, "message": message}}


def _response(id: int | str | None, **outcome: object) -> web.Response:
    body = msgspec.json.encode({"jsonrpc": "2.0", "id": id, **outcome})
    response = web.Response(body=body, content_type="application/json")
    # Go does not repeat a POST, so it would lose one that it sent just as an idle connection was dropped.
    response.force_close()
    return response
