"""The callers that reach the service itself: the command, the Python client, Curio and a web back end."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import grpc
import msgspec
from interfaces_inputs import SEALS, Case
from interfaces_service import CUZK, RowError, Service, output_of

import cuzk
from engine.filecoin.samples.porep import MINER
from engine.jobs.requests import Inline, to_document
from engine.service.grpc.schema import SERVICE, message_classes

CURIO_KINDS = {
    "porep": "POREP_SEAL_COMMIT",
    "ni-porep": "POREP_SEAL_COMMIT",
    "snap": "SNAP_DEALS_UPDATE",
    "wpost": "WINDOW_POST_PARTITION",
    "winning": "WINNING_POST",
}
_POLL_SECONDS = 0.01


class Answer(NamedTuple):
    """What a caller learns. It has no proof if it did not wait for one."""

    id: str
    proof: bytes | None = None


Send = Callable[[], Awaitable[Answer]]
Caller = Callable[[Case, bool], Send]
"""Does the work that is another program's, such as Curio's encoding. Only the call that it gives is timed.

That call waits for the proof if the flag is set, and otherwise until the service has stored the job.
"""


def new_id() -> str:
    return f"row-{secrets.token_hex(6)}"


def _answer(report: cuzk.JobReport) -> Answer:
    if report.error:
        raise RowError(report.error)
    return Answer(report.id, report.proof_file or None)


@asynccontextmanager
async def by_submit(service: Service, kind: str) -> AsyncIterator[Caller]:
    def caller(case: Case, waits: bool) -> Send:
        async def send() -> Answer:
            options = ["--json", "--id", new_id(), *(["--wait"] if waits else [])]
            output = await output_of(*CUZK, "submit", case.file, *options)
            return _answer(msgspec.json.decode(output, type=cuzk.JobReport))

        return send

    yield caller


@asynccontextmanager
async def by_client(service: Service, kind: str) -> AsyncIterator[Caller]:
    def caller(case: Case, waits: bool) -> Send:
        async def send() -> Answer:
            accepted = _answer(await client.submit(replace(cuzk.read_job(case.file), id=new_id())))
            return _answer(await client.result(accepted.id)) if waits else accepted

        return send

    async with cuzk.connect(cuzk.load_settings()) as client:
        await client.is_online()
        yield caller


def _curio_fields(case: Case) -> dict[str, Any]:
    fields = {"request_id": new_id(), "proof_kind": CURIO_KINDS[case.kind], "sector_size": case.size.bytes}
    fields |= {"miner_id": MINER, "sector_number": case.sector}
    if case.kind in SEALS:
        wrapper = {"SectorNum": case.sector, "Phase1Out": case.inputs()[0], "SectorSize": case.size.bytes}
        return fields | {"registered_proof": case.seal_proof, "vanilla_proof": msgspec.json.encode(wrapper)}
    own = {name: bytes.fromhex(v) if isinstance(v, str) else v for name, v in case.request().fields.items()}
    return fields | own | {"vanilla_proofs": case.inputs()}


@asynccontextmanager
async def by_grpc(service: Service, kind: str) -> AsyncIterator[Caller]:
    def caller(case: Case, waits: bool) -> Send:
        method, fields = "Prove" if waits else "SubmitProof", _curio_fields(case)
        request, response = message_classes(method)
        message = (request(submit=fields) if waits else request(**fields)).SerializeToString()

        async def send() -> Answer:
            answer = response.FromString(await channel.unary_unary(f"/{SERVICE.full_name}/{method}")(message))
            if waits and not answer.result.proof:
                raise RowError(answer.result.error_message)
            return Answer(answer.result.job_id, answer.result.proof) if waits else Answer(answer.job_id)

        return send

    async with grpc.aio.insecure_channel(service.grpc) as channel:
        await channel.channel_ready()
        yield caller


@asynccontextmanager
async def by_http(service: Service, kind: str) -> AsyncIterator[Caller]:
    """The inputs go inline, or by their path if the body would be too large."""

    def caller(case: Case, waits: bool) -> Send:
        request = replace(case.request(), id=new_id())
        if case.file.stat().st_size * 4 / 3 < cuzk.load_settings().http.max_body:
            request = replace(request, inputs=[Inline(data) for data in case.inputs()])
        body = to_document(request)

        async def send() -> Answer:
            report = await service.call("POST", "jobs", body)
            while waits and not report.state.is_final:
                await asyncio.sleep(_POLL_SECONDS)
                report = await service.call("GET", f"jobs/{report.id}")
            return _answer(report)

        return send

    yield caller


@asynccontextmanager
async def by_http_prove(service: Service, kind: str) -> AsyncIterator[Caller]:
    def caller(case: Case, waits: bool) -> Send:
        (signals,) = case.inputs()

        async def send() -> Answer:
            async with service.http.post("/v1/circuits/solvent/prove", data=signals) as response:
                if not response.ok:
                    raise RowError(f"{response.status} {await response.text()}")
                id, proof = response.headers["Cuzk-Job-Id"], (await response.json())["proof"]
            return _answer(cuzk.JobReport(id=id, state=cuzk.State.DONE, proof=proof))

        return send

    yield caller
