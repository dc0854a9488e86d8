"""The HTTP API, as calls of the engine. openapi.py describes each route."""

import asyncio
import functools
import resource
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from engine.addresses import Tcp
from engine.circom.documents import verification_key_document
from engine.circom.job import Registered
from engine.errors import CuzkError, InputError, UnavailableError, as_cuzk_error
from engine.jobs.messages import JobReport, State, failure_of
from engine.jobs.requests import Inline, Request, id_of, kind_of, split_document, to_request
from engine.pipeline.engine import Engine
from engine.service.http.access import has_token, may_be_from_web_page
from engine.service.http.bodies import Bodies
from engine.service.http.errors import RequestError, error_response, json_response
from engine.service.http.messages import Circuit, Health, Proved
from engine.service.http.openapi import PUBLIC_PATHS, description
from engine.service.http.server import http_server

# This is far more than the calls that may wait for proofs, so that the rest of a burst gets a 429.
_MOST_CONNECTIONS = 1024


@asynccontextmanager
async def api_server(engine: Engine, address: Tcp) -> AsyncIterator[Tcp]:
    """Serves the API. It yields the address, with the port that it got."""
    api = _Api(engine, address)
    routes = [
        web.post("/v1/circuits/{name}/prove", api.prove),
        web.get("/v1/circuits", api.list_circuits),
        web.post("/v1/jobs", api.submit),
        web.get("/v1/jobs/{id}", api.find),
        web.delete("/v1/jobs/{id}", api.cancel),
        web.get("/v1/live", api.live),
        web.get("/v1/ready", api.ready),
        web.get("/v1/openapi.json", api.describe),
    ]
    connections = min(_MOST_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
    async with http_server(routes, address, [api.guard], connections, engine.note_shed_connection) as bound:
        engine.notice("info", f"The HTTP API is at http://{bound}/v1")
        try:
            yield bound
        finally:
            api.close()


class _Api:
    """The handlers of the routes."""

    def __init__(self, engine: Engine, address: Tcp) -> None:
        self._engine, self._address = engine, address
        self._bodies = Bodies(engine.settings.http.max_body)
        self._proving: set[asyncio.Timeout] = set()
        self._is_closed = False

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Checks the caller before any body is read, and answers every error in JSON."""
        try:
            self._check_caller(request)
            return await handler(request)
        except Exception as error:
            if not isinstance(error, web.HTTPException):
                self._engine.note_failure("An HTTP call", as_cuzk_error(error))
            return error_response(error)

    def _check_caller(self, request: web.Request) -> None:
        if (token := self._engine.settings.http.token) is None:
            if may_be_from_web_page(request.headers, self._address):
                text = "with no http.token, a call must name a loopback address, and come from no web page"
                raise RequestError(HTTPStatus.FORBIDDEN, text)
        elif request.path not in PUBLIC_PATHS and not has_token(request.headers, token):
            raise RequestError(HTTPStatus.UNAUTHORIZED, "give http.token, as `Authorization: Bearer TOKEN`")

    async def prove(self, request: web.Request) -> web.Response:
        fields = {"circuit": request.match_info["name"][:255]}
        async with AsyncExitStack() as stack:
            try:
                self._engine.catalog.check_job("circom", fields)
                body = await stack.enter_async_context(self._bodies.read(request, is_for_workers=True))
            except CuzkError as error:
                self._engine.note_refusal("circom", None, error)
                raise
            job = Request("circom", [Inline(body, "the input")], fields)
            report = await self._prove_until_closing(job)
        if report.state == State.DONE:
            assert isinstance(report.proof, dict)
            response = json_response(Proved(report.proof, report.public or []))
            response.headers["Cuzk-Key-Id"] = report.key_id or ""
            if report.dev:
                response.headers["Cuzk-Dev"] = "true"
        else:
            response = error_response(failure_of(report))
        response.headers["Cuzk-Job-Id"] = report.id
        return response

    async def _prove_until_closing(self, job: Request) -> JobReport:
        try:
            async with asyncio.timeout(0 if self._is_closed else None) as scope:
                self._proving.add(scope)
                return await self._engine.prove_transient(job)
        except TimeoutError:
            raise UnavailableError("the service is stopping") from None
        finally:
            self._proving.discard(scope)

    def close(self) -> None:
        """Ends the calls that wait for proofs."""
        self._is_closed = True
        for scope in self._proving:
            if not scope.expired():
                scope.reschedule(0)

    async def list_circuits(self, request: web.Request) -> web.Response:
        registered = self._engine.catalog.circom.registered.values()
        await self._engine.readiness.check()
        standing = {fault.circuit: fault.text for fault in self._engine.readiness.faults}
        return json_response(
            await asyncio.to_thread(
                lambda: [_described(each, standing.get(each.name)) for each in registered]
            )
        )

    async def submit(self, request: web.Request) -> web.Response:
        id, kind, folders = None, None, self._engine.settings.jobs.input_folders
        async with AsyncExitStack() as stack:
            try:
                body = await stack.enter_async_context(self._bodies.read(request))
                document = await asyncio.to_thread(split_document, body)
                id, kind = id_of(document), kind_of(document)
                job = await asyncio.to_thread(to_request, document, folders[0] if folders else Path())
                self._engine.catalog.check_job(job.kind, job.fields)
            except CuzkError as error:
                self._engine.note_refusal(kind, id, error)
                raise
            report, is_new = await self._engine.take(job, folders)
        response = json_response(report, HTTPStatus.ACCEPTED if is_new else HTTPStatus.OK)
        response.headers["Location"] = f"/v1/jobs/{report.id}"
        return response

    async def find(self, request: web.Request) -> web.Response:
        return json_response(await self._engine.find(request.match_info["id"]))

    async def cancel(self, request: web.Request) -> web.Response:
        return json_response(await self._engine.cancel(request.match_info["id"]))

    async def live(self, request: web.Request) -> web.Response:
        return self._health(self._engine.tasks.failure is None)

    async def ready(self, request: web.Request) -> web.Response:
        return self._health(self._engine.state == "ready")

    def _health(self, is_well: bool) -> web.Response:
        status = HTTPStatus.OK if is_well else HTTPStatus.SERVICE_UNAVAILABLE
        return json_response(Health(self._engine.state), status)

    async def describe(self, request: web.Request) -> web.Response:
        return json_response(description(has_token=self._engine.settings.http.token is not None))


def _described(circuit: Registered, standing_fault: str | None) -> Circuit:
    circuit, key, fault = circuit.refreshed(), None, circuit.fault() or standing_fault
    try:
        key = _verification_key(circuit)
    except InputError as error:
        fault = str(error)
    return Circuit(circuit.name, bool(circuit.wasm), bool(circuit.warning), circuit.key_id, key, fault)


@functools.lru_cache(64)
def _verification_key(circuit: Registered) -> dict[str, Any]:
    return verification_key_document(circuit.verifying_key())
