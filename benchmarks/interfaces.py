"""Times each kind of job through each interface that can carry it. Exits with 1 if a row fails.

    python benchmarks/interfaces.py [--size 2k|32g|…] [--kinds KIND …] [--interfaces NAME …]

A row has the caller's seconds, the job's own total, and the gap between them, which is what the interface
costs. One service takes all the jobs, one at a time, with the key resident and warm. The aggregate joins the
sectors that the run has proved. A row marked `accepted` ends when the service has stored the job, which
is then cancelled.

Sectors above 2 KiB need interfaces_stand_ins.py. Their non-interactive seal is proved through one interface,
and only accepted through the others. Only WinningPoSt's key is then a file, so it and the aggregate are the
only Filecoin jobs that are proved with no service too.
"""

import argparse
import asyncio
import importlib
import secrets
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from interfaces_adapters import by_damocles, by_lotus
from interfaces_clients import CURIO_KINDS, by_client, by_grpc, by_http, by_http_prove, by_submit, new_id
from interfaces_inputs import KINDS, Inputs, circuit_of, needs_stand_ins, open_inputs
from interfaces_local import PROVERS, VERIFIERS, Timing
from interfaces_service import CUZK, CUZK_WITH_STAND_INS, RowError, Service, configure, open_service
from interfaces_table import Table

from cuzk import Control
from engine.filecoin.sectors import SECTOR_SIZES, SectorSize
from engine.jobs.requests import to_document

SIZES = {size.name: size for size in SECTOR_SIZES}
SEALING = ("porep", "ni-porep", "snap")
CALLERS = {
    "submit": (by_submit, KINDS),
    "client": (by_client, KINDS),
    "grpc": (by_grpc, tuple(CURIO_KINDS)),
    "http": (by_http, KINDS),
    "http-prove": (by_http_prove, ("circom",)),
    "damocles": (by_damocles, SEALING),
    "lotus": (by_lotus, SEALING),
}
_LEAST_AGGREGATED = 2
_CANCEL_SECONDS = 10


@dataclass(frozen=True)
class Run:
    """The rows that the arguments ask for."""

    given: argparse.Namespace
    size: SectorSize
    inputs: Inputs
    table: Table

    def callers(self, kind: str) -> list[str]:
        return [
            name for name, (_, kinds) in CALLERS.items() if name in self.given.interfaces and kind in kinds
        ]

    def order_inputs(self) -> None:
        if not self.given.accept_only:
            self.inputs.compile_circuits(self.given.kinds)
        calls = {kind: max(len(self.callers(kind)) * self.given.repeats, 1) for kind in self.given.kinds}
        if calls.pop("aggregate", None):
            calls = {"porep": 0} | calls
            calls["porep"] = max(calls["porep"], _LEAST_AGGREGATED)
        for kind, count in calls.items():
            self.inputs.order(kind, count)

    async def through_service(self, service: Service) -> None:
        loaded = None
        for kind in self.given.kinds:
            if self.table.step_seconds <= 0:
                self.table.failures.append(f"{kind}, for lack of time")
                continue
            if self.given.accept_only:
                await self.accept(service, kind)
                continue
            is_ready, circuit = False, circuit_of(kind, self.size)
            async with self.table.step(f"{kind}, warming up"):
                if circuit != loaded:
                    if loaded:
                        await service.client.evict(loaded)
                    await service.client.control(Control("preload", circuit=(loaded := circuit)))
                    self.table.say(f"The key of {circuit} is loaded")
                await self.warm_up(service, kind)
                is_ready = True
            await self.clear(service)
            if is_ready:
                await self.prove(service, kind)
                await self.verify(kind)

    async def warm_up(self, service: Service, kind: str) -> None:
        """A job of many partitions is cancelled once its first is done."""
        while kind == "aggregate" and len(self.inputs.proved("porep")) < _LEAST_AGGREGATED:
            await self.calls(service, "porep", "http", waits=True, repeats=1)
        case = await self.inputs.next(kind)
        self.table.say(f"The input of {kind} has {case.file.stat().st_size:,} bytes")
        report = await service.call("POST", "jobs", to_document(replace(case.request(), id=new_id())))
        while not report.state.is_final and (len(report.partitions) < 2 or "done" not in report.partitions):
            await asyncio.sleep(0.05)
            report = await service.call("GET", f"jobs/{report.id}")
        if report.error:
            raise RowError(report.error)
        if report.proof:
            self.inputs.proofs[case] = report.proof_file

    async def prove(self, service: Service, kind: str) -> None:
        if kind == "ni-porep" and needs_stand_ins(self.size):
            await self.accept(service, kind)
            await self.row(service, kind, self.given.non_interactive_by, waits=True, repeats=1)
        else:
            for name in self.callers(kind):
                await self.row(service, kind, name, waits=True, repeats=self.given.repeats)

    async def accept(self, service: Service, kind: str) -> None:
        for name in self.callers(kind):
            await self.row(service, kind, name, waits=False, repeats=self.given.repeats)

    async def row(self, service: Service, kind: str, name: str, waits: bool, repeats: int) -> None:
        async with self.table.step(title := f"{kind}, {name}{'' if waits else ', accepted'}"):
            self.table.add(title, await self.calls(service, kind, name, waits, repeats))
        await self.clear(service)

    async def clear(self, service: Service) -> None:
        """A step that failed may have left its job, which would slow the next."""
        try:
            await asyncio.wait_for(service.cancel_all(), _CANCEL_SECONDS)
        except Exception as error:
            self.table.say(f"The unfinished jobs cannot be cancelled: {error!r}")

    async def calls(self, service: Service, kind: str, name: str, waits: bool, repeats: int) -> list[Timing]:
        timings = []
        async with CALLERS[name][0](service, kind) as caller:
            for _ in range(repeats):
                send = await asyncio.to_thread(caller, case := await self.inputs.next(kind), waits)
                began, start = time.time(), time.perf_counter()
                answer = await send()
                seconds = time.perf_counter() - start
                report = await service.call("GET" if waits else "DELETE", f"jobs/{answer.id}")
                if (report.submitted or 0) < began:
                    raise RowError(f"the call joined the earlier job {answer.id}")
                if waits:
                    if not answer.proof or answer.proof != report.proof_file:
                        raise RowError("the caller did not get the job's proof")
                    self.inputs.proofs[case] = answer.proof
                timings.append(Timing(seconds, report if waits else None))
        return timings

    async def verify(self, kind: str) -> None:
        for case in self.inputs.proved(kind)[-1:]:
            self.table.say(f"The proof of {kind} has {len(proof := self.inputs.proofs[case]):,} bytes")
            for name in (name for name in VERIFIERS if name in self.given.interfaces):
                async with self.table.step(title := f"{kind}, {name}"):
                    self.table.add(title, [await VERIFIERS[name](case, proof)], is_ranked=False)

    async def without_service(self) -> None:
        for kind in self.given.kinds:
            if kind in ("aggregate", "winning", "circom") or not needs_stand_ins(self.size):
                for name in (name for name in PROVERS if name in self.given.interfaces):
                    async with self.table.step(title := f"{kind}, {name}"):
                        self.table.add(title, [await PROVERS[name](await self.inputs.next(kind))])


async def main(given: argparse.Namespace, folder: Path) -> bool:
    size, table = SIZES[given.size], Table(given.seconds, given.row_seconds)
    table.say(f"Sectors of {size.label}, with the seed {given.seed}")
    configure(folder, has_stand_ins := needs_stand_ins(size))
    if has_stand_ins:
        importlib.import_module("interfaces_stand_ins")
    try:
        with open_inputs(folder, size, given.seed) as inputs:
            (run := Run(given, size, inputs, table)).order_inputs()
            command = CUZK_WITH_STAND_INS if has_stand_ins else CUZK
            async with open_service(folder, command, table.step_seconds) as service:
                devices = (await service.client.status()).devices
                table.say(f"The service is ready on {', '.join(device.name for device in devices)}")
                await run.through_service(service)
            if not given.accept_only:
                await run.without_service()
    finally:
        table.summarise()
    return not table.failures


def arguments() -> argparse.Namespace:
    interfaces = [*CALLERS, *PROVERS, *VERIFIERS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", choices=SIZES, default="2k")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--interfaces", nargs="+", choices=interfaces, default=interfaces)
    parser.add_argument("--non-interactive-by", choices=CALLERS.keys() - {"http-prove"}, default="damocles")
    parser.add_argument("--accept-only", action="store_true", help="prove nothing, and so need no key")
    parser.add_argument("--repeats", type=int, default=1, help="calls for each row of the service")
    parser.add_argument("--seed", type=int, default=secrets.randbits(32), help="by default a new one")
    parser.add_argument("--seconds", type=float, default=3600, help="the limit on the whole run")
    parser.add_argument("--row-seconds", type=float, default=300, help="the limit on each step")
    given = parser.parse_args()
    if given.accept_only:
        # An aggregate needs proofs, and the route for circom answers only with one.
        given.kinds = [kind for kind in given.kinds if kind != "aggregate"]
        given.interfaces = [name for name in given.interfaces if name != "http-prove"]
    return given


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="cuzk-") as scratch:
        sys.exit(not asyncio.run(main(arguments(), Path(scratch))))
