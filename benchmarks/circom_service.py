"""circom proofs through the service, with their keys resident. Exits with 1 if a bar is missed.

    python benchmarks/circom_service.py FOLDER/NAME ... [--repeats N] [--seconds S] [--callers N ...]

circom_files.py says what a circuit needs. The bars are for one H100, and for the circuits `sem`, `rsa` and
`squarings`. Each time is the caller's, up to the verified proof, as the median after a warm-up. A .wtns goes
both as the body of a call to `cuzk serve`, and by its path to an engine in this process. It is also a durable
job of the service, for which the time is the job's own, since its caller could only poll.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil
from circom_circuit import Circuit, Sample, prepare_all, resident

from engine.jobs.messages import STAGES

WTNS_BARS = {"sem": 0.014, "rsa": 0.022, "squarings": 0.12}
JSON_BARS = {"rsa": 0.2}
RATE_BARS = {"sem": 300}
WARM_UPS = 3
POLL_SECONDS = 0.05
# The service starts more synthesis workers under load.
WARM_UP_SECONDS = 3


class Caller(HTTPConnection):
    """One connection to the service, which stays open between calls."""

    def call(self, path: str, body: bytes | None = None) -> tuple[dict[str, Any], str | None]:
        """Gives the answer, and the id of its job."""
        self.request("POST" if body else "GET", f"/v1/{path}", body)
        response = self.getresponse()
        answer = json.load(response)
        if response.status not in (200, 202):
            sys.exit(f"{path}: {response.status} {answer}")
        return answer, response.getheader("Cuzk-Job-Id")

    def prove(self, circuit: Circuit, body: bytes) -> tuple[float, str | None]:
        start = time.perf_counter()
        answer, id = self.call(f"circuits/{circuit.name}/prove", body)
        circuit.check(answer["publicSignals"])
        return time.perf_counter() - start, id


def write_config(path: Path, circuits: list[Circuit]) -> None:
    lines = [f"preload = {json.dumps([circuit.name for circuit in circuits])}"]
    lines += [f"jobs.input_folders = {json.dumps([str(circuit.stem.parent) for circuit in circuits])}"]
    for circuit in circuits:
        lines += [f"[circuits.{circuit.name}]", f"zkey = {json.dumps(str(circuit.files.zkey))}"]
        lines += [f"wasm = {json.dumps(str(circuit.files.wasm))}"] if circuit.files.wasm else []
    path.write_text("\n".join(lines))


@contextmanager
def running_service(config: Path) -> Iterator[tuple[str, psutil.Process]]:
    """Yields the address of a service that is ready, and its process."""
    command = [sys.executable, "-P", "-m", "cuzk_tui", "serve", "--config", config, "--http", "127.0.0.1:0"]
    log = config.with_name("log")
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as service:
        try:
            while "INFO Ready" not in (text := log.read_text()):
                if service.poll() is not None or "Ready only in part" in text:
                    sys.exit(text)
                time.sleep(0.1)
            yield re.findall(r"http://(\S+)/v1", text)[0], psutil.Process(service.pid)
        finally:
            service.terminate()
            print(*re.findall(r".* (?:WARNING|ERROR) .*\n", log.read_text())[:5], sep="", end="")


def verdict(is_met: bool, bar: float) -> str:
    return f", {'meets' if is_met else 'MISSES'} {bar:g}"


def holds(what: str, samples: list[Sample], bar: float | None) -> bool:
    """Prints the median and its stages. `outside` is the time before the job exists, and after it ends."""
    rows = [timings | {"outside": wall - timings["total"]} for wall, timings in samples[WARM_UPS:]]
    seconds = statistics.median(wall for wall, _ in samples[WARM_UPS:])
    stages = {
        name: statistics.median(row.get(name, 0) for row in rows)
        for name in (*STAGES, "unaccounted", "outside")
    }
    print(f"{what}: {seconds * 1e3:.1f} ms{verdict(seconds <= bar, bar * 1e3) if bar else ''}")
    print("   ", *(f"{name} {each * 1e3:.1f}" for name, each in stages.items() if each >= 5e-5), flush=True)
    return bar is None or seconds <= bar


def over_http(address: str, circuit: Circuit, suffix: str, repeats: int, bar: float | None) -> bool:
    body = circuit.stem.with_suffix(suffix).read_bytes()
    with closing(Caller(address)) as caller:
        calls = [caller.prove(circuit, body) for _ in range(WARM_UPS + repeats)]
        samples = [(wall, caller.call(f"jobs/{id}")[0]["timings"]) for wall, id in calls]
    return holds(f"{circuit.name}, {suffix} over HTTP", samples, bar)


def as_durable_job(address: str, circuit: Circuit, repeats: int) -> None:
    job, samples = {"kind": "circom", "circuit": circuit.name, "inputs": [str(circuit.wtns)]}, []
    with closing(Caller(address)) as caller:
        for number in range(WARM_UPS + repeats):
            id = f"{circuit.name}-{number}"
            report, _ = caller.call("jobs", json.dumps(job | {"id": id}).encode())
            while not report["finished"]:
                time.sleep(POLL_SECONDS)
                report, _ = caller.call(f"jobs/{id}")
            circuit.check(report["public"])
            samples.append((report["timings"]["total"], report["timings"]))
    holds(f"{circuit.name}, .wtns as a durable job", samples, None)


def rate(address: str, service: psutil.Process, circuit: Circuit, callers: int, seconds: float) -> float:
    """Proofs a second from input.json. The processes' use of their cores shows which of them is the limit."""
    body = circuit.stem.with_suffix(".json").read_bytes()

    def call_until(end: float) -> list[float]:
        waits = []
        with closing(Caller(address)) as caller:
            while time.perf_counter() < end:
                waits.append(caller.prove(circuit, body)[0])
        return waits

    def load(duration: float) -> list[float]:
        with ThreadPoolExecutor(callers) as pool:
            ends = [time.perf_counter() + duration] * callers
            return [wait for waits in pool.map(call_until, ends) for wait in waits]

    load(max(seconds / 4, WARM_UP_SECONDS))
    processes = [psutil.Process(), service, *service.children(recursive=True)]
    for process in processes:
        process.cpu_percent()
    start = time.perf_counter()
    waits = load(seconds)
    proofs, wait = len(waits) / (time.perf_counter() - start), statistics.median(waits)
    own, main, *workers = (round(process.cpu_percent()) for process in processes)
    print(
        f"{circuit.name}, {callers} callers: {proofs:.1f} a second, each in {wait * 1e3:.0f} ms"
        f"\n    Percent of a core: the callers {own}, the service {main}, its children {workers}",
        flush=True,
    )
    return proofs


def through_the_service(config: Path, circuits: list[Circuit], given: argparse.Namespace) -> Iterator[bool]:
    with running_service(config) as (address, service):
        for circuit in circuits:
            yield over_http(address, circuit, ".wtns", given.repeats, WTNS_BARS.get(circuit.name))
            as_durable_job(address, circuit, given.repeats)
            if circuit.files.wasm:
                yield over_http(address, circuit, ".json", given.repeats, JSON_BARS.get(circuit.name))
        for circuit in circuits:
            if bar := RATE_BARS.get(circuit.name):
                best = max(rate(address, service, circuit, count, given.seconds) for count in given.callers)
                print(f"{circuit.name}, proofs a second from .json: {best:.1f}{verdict(best >= bar, bar)}")
                yield best >= bar


async def by_path(circuits: list[Circuit], repeats: int) -> list[bool]:
    held = []
    async with resident(circuits) as engine:
        for circuit in circuits:
            samples = [await circuit.prove_on(engine) for _ in range(WARM_UPS + repeats)]
            held.append(holds(f"{circuit.name}, .wtns by its path", samples, WTNS_BARS.get(circuit.name)))
    return held


def main(given: argparse.Namespace, scratch: Path) -> bool:
    circuits = prepare_all(given.stems)
    os.environ["XDG_STATE_HOME"] = str(scratch)
    write_config(config := scratch / "config.toml", circuits)
    held = list(through_the_service(config, circuits, given))
    return all(held + asyncio.run(by_path(circuits, given.repeats)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stems", nargs="+", metavar="FOLDER/NAME", type=lambda text: Path(text).absolute())
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=10, help="how long each load lasts")
    parser.add_argument("--callers", type=int, nargs="+", default=[16, 64], help="the bar is for the best")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(parser.parse_args(), Path(folder)))
