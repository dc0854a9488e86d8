"""The ways to prove and verify with no service."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
from interfaces_clients import new_id
from interfaces_inputs import Case, needs_stand_ins
from interfaces_service import CUZK, CUZK_WITH_STAND_INS, output_of

import cuzk


class Timing(NamedTuple):
    """The caller's seconds, and the report of the job if there was one."""

    seconds: float
    report: cuzk.JobReport | None = None


async def _command(*command: str | Path) -> tuple[float, bytes]:
    start = time.perf_counter()
    output = await output_of(*command)
    return time.perf_counter() - start, output


async def by_prove(case: Case) -> Timing:
    (folder := case.file.with_name(new_id())).mkdir()
    seconds, output = await _command(*CUZK, "prove", case.file, "-o", folder / "proof", "--json")
    return Timing(seconds, msgspec.json.decode(output, type=cuzk.JobReport))


async def by_batch(case: Case) -> Timing:
    (folder := case.file.with_name(new_id())).mkdir()
    (jobs := folder / "jobs").mkdir()
    (jobs / case.file.name).hardlink_to(case.file)
    seconds, _ = await _command(*CUZK, "batch", jobs, "--out", folder / "out")
    result = msgspec.json.decode((folder / "out/results.jsonl").read_bytes())
    return Timing(seconds, cuzk.JobReport(id=result["id"], state=cuzk.State.DONE, timings=result["timings"]))


async def by_new_engine(case: Case) -> Timing:
    """This is `cuzk.prove`, less the event loop that it would start, so that it can be given a time limit."""
    start = time.perf_counter()
    async with cuzk.open_engine() as engine:
        report = await cuzk.prove_on(engine, case.file)
    return Timing(time.perf_counter() - start, report)


async def by_warm_engine(case: Case) -> Timing:
    async with cuzk.open_engine() as engine:
        await cuzk.prove_on(engine, case.file)
        start = time.perf_counter()
        report = await cuzk.prove_on(engine, replace(cuzk.read_job(case.file), id=new_id()))
        return Timing(time.perf_counter() - start, report)


async def by_verify(case: Case, proof: bytes) -> Timing:
    (file := case.file.with_name(new_id())).write_bytes(proof)
    command = CUZK_WITH_STAND_INS if case.kind == "ni-porep" and needs_stand_ins(case.size) else CUZK
    return Timing((await _command(*command, "verify", case.file, file))[0])


async def by_python_verify(case: Case, proof: bytes) -> Timing:
    start = time.perf_counter()
    await asyncio.to_thread(cuzk.verify, case.file, proof)
    return Timing(time.perf_counter() - start)


PROVERS: dict[str, Callable[[Case], Awaitable[Timing]]] = {
    "prove": by_prove,
    "batch": by_batch,
    "cuzk.prove": by_new_engine,
    "cuzk.prove_on": by_warm_engine,
}
VERIFIERS: dict[str, Callable[[Case, bytes], Awaitable[Timing]]] = {
    "verify": by_verify,
    "cuzk.verify": by_python_verify,
}
