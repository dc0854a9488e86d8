"""Stand-ins for damocles-worker and lotus-miner, which each give tasks to a real adapter."""

import asyncio
import base64
import io
import os
import re
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import Any
from uuid import uuid4

import aiohttp
import msgspec
from aiohttp import web
from interfaces_clients import Answer, Caller, Send, new_id
from interfaces_inputs import SEALS, Case
from interfaces_service import CUZK, RowError, Service, started

from engine.addresses import Tcp
from engine.filecoin.samples.porep import MINER
from engine.filecoin.seal import SealProof, Variant
from engine.service.http.server import http_server
from engine.service.lotus.api import PATH
from engine.service.lotus.protocol import MINER_API_VERSION, NAMESPACE, Method

_TOKEN = "not.a.secret"
# Each is a CID's start: its version, codec, hash function and length.
_REPLICA, _DATA = "0182e20381e80220", "0181e203922020"
_COMMITMENTS = {"comm_r_old": _REPLICA, "comm_r_new": _REPLICA, "comm_d_new": _DATA}


async def _answer(adapter: Any, waits: bool, proof: Awaitable[bytes]) -> Answer:
    """Only the adapter's log says that the service has the job, and under which id."""
    result, said = asyncio.ensure_future(proof), b""
    try:
        async for said in adapter.stderr:
            if found := re.search(rb"is the job (\S+)", said):
                return Answer(found[1].decode(), await result if waits else None)
            # The job of an earlier call that did not wait has been cancelled.
            if re.search(rb"failed: |with an error: |is refused", said) and b"was cancelled" not in said:
                break
        raise RowError(f"the adapter said: {said.decode().strip()}")
    finally:
        result.cancel()


def _damocles_task(case: Case) -> dict[str, Any]:
    if case.kind in SEALS:
        return {"c1out": msgspec.Raw(case.inputs()[0]), "sector_id": case.sector, "miner_id": MINER}
    fields = case.request().fields
    return {
        "registered_proof": SealProof(Variant.V1, case.size).name,
        "vannilla_proofs": [list(proof) for proof in case.inputs()],
        **{name: list(bytes.fromhex(fields[name])) for name in _COMMITMENTS},
    }


@asynccontextmanager
async def by_damocles(service: Service, kind: str) -> AsyncIterator[Caller]:
    async def proof() -> bytes:
        if (response := msgspec.json.decode(await adapter.stdout.readline()))["err_msg"]:
            raise RowError(response["err_msg"])
        return bytes(response["output"]["proof"] if kind in SEALS else response["output"])

    def caller(case: Case, waits: bool) -> Send:
        line = msgspec.json.encode({"id": 1, "task": _damocles_task(case)}) + b"\n"

        async def send() -> Answer:
            # The event loop would copy the line, and wake for each 64 KiB that the pipe takes.
            await asyncio.to_thread(pipe.write, line)
            pipe.flush()
            return await _answer(adapter, waits, proof())

        return send

    theirs, ours = os.pipe()
    with os.fdopen(ours, "wb") as pipe:
        async with started(
            *CUZK, "damocles", "c2" if kind in SEALS else "snap_prove", stdin=theirs
        ) as adapter:
            os.close(theirs)
            await adapter.stdout.readline()
            yield caller


class _Miner:
    """Answers the calls that a worker makes, and keeps its address and results."""

    def __init__(self) -> None:
        self.urls: asyncio.Queue[str] = asyncio.Queue()
        self._results: asyncio.Queue[list[Any]] = asyncio.Queue()
        self._answers = {
            "Version": {"APIVersion": MINER_API_VERSION},
            "AuthVerify": ["admin"],
            "ActorAddress": f"f0{MINER}",
            "Session": str(uuid4()),
        }

    async def handle(self, http: web.Request) -> web.Response:
        call = await http.json()
        if (method := call["method"].removeprefix(NAMESPACE)) == "WorkerConnect":
            self.urls.put_nowait(call["params"][0])
        elif method.startswith("Return"):
            self._results.put_nowait(call["params"])
        return web.json_response({"jsonrpc": "2.0", "id": call["id"], "result": self._answers.get(method)})

    async def proof(self) -> bytes:
        _, proof, error = await self._results.get()
        if error:
            raise RowError(error["Message"])
        return base64.b64decode(proof)


def _lotus_call(case: Case) -> bytes:
    sector = {"ID": {"Miner": MINER, "Number": case.sector}, "ProofType": case.seal_proof}
    if case.kind in SEALS:
        method, params = Method.COMMIT_2, [sector, *case.inputs()]
    else:
        fields = case.request().fields
        cids = [base64.b32encode(bytes.fromhex(start + fields[name])) for name, start in _COMMITMENTS.items()]
        links = [{"/": "b" + cid.decode().lower().rstrip("=")} for cid in cids]
        method, params = Method.UPDATE_2, [sector, *links, case.inputs()]
    return msgspec.json.encode({"jsonrpc": "2.0", "id": 1, "method": NAMESPACE + method, "params": params})


@asynccontextmanager
async def by_lotus(service: Service, kind: str) -> AsyncIterator[Caller]:
    def caller(case: Case, waits: bool) -> Send:
        body = _lotus_call(case)

        async def send() -> Answer:
            async with session.post(url, data=io.BytesIO(body), raise_for_status=True) as response:
                await response.read()
            return await _answer(adapter, waits, miner.proof())

        return send

    miner = _Miner()
    async with http_server([web.post(PATH, miner.handle)], Tcp("127.0.0.1", 0)) as address:
        # A state folder of its own keeps the worker from resuming the calls of an earlier row.
        own = {"MINER_API_INFO": f"{_TOKEN}:http://{address}", "CUZK_STATE": str(service.folder / new_id())}
        async with (
            started(*CUZK, "lotus-worker", env=os.environ | own) as adapter,
            aiohttp.ClientSession(headers={"Authorization": f"Bearer {_TOKEN}"}) as session,
        ):
            url = await miner.urls.get()
            yield caller
