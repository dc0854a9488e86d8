"""Whole proofs through the engine, from the input file to the verified result."""

import asyncio
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from cuzk_tui.bench.figures import Run
from cuzk_tui.bench.harness import Harness, process_tree_bytes
from engine import clock
from engine.errors import CuzkError, InputError, about
from engine.filecoin.parameters import Parameters
from engine.groth16.keys import VerifyingKey
from engine.jobs.messages import JobReport, Priority
from engine.jobs.outputs import PROOF
from engine.jobs.requests import read_request
from engine.service.mqtt.connection import login_file

_POLL_SECONDS = 0.005


async def one_at_a_time(harness: Harness, circuit: str, repeats: int, keep: Path | None = None) -> Run:
    if keep:
        _check_keep(harness, circuit, keep)
    path, walls, reports, on_device = await harness.prepare(circuit), [], [], []
    copied = await harness.engine.copied_bytes()
    for _ in range(repeats):
        start = clock.now()
        reports.append(await harness.prove(path))
        walls.append(clock.now() - start)
        on_device.append(harness.device_seconds(start, clock.now()))
    run = Run(f"{circuit}, one at a time, with the key loaded", harness.backend)
    timings = [report.timings or {} for report in reports]
    # This figure is the time outside the engine, so that with the stages it adds up to the wall time.
    run.add(
        "reading and storing", (wall - stages["total"] for wall, stages in zip(walls, timings, strict=True))
    )
    for stage in list(timings[0])[:-1]:
        if any(stages[stage] for stages in timings):
            run.add(stage, (stages[stage] for stages in timings))
    run.add("file to verified proof", walls)
    run.add("device time for a partition", (seconds / len(reports[0].partitions) for seconds in on_device))
    witnesses = [span.end - span.start for span in harness.spans if span.stage == "synthesis"]
    run.add("synthesis of a partition", witnesses)
    await _add_bus(run, harness, copied, repeats)
    await _add_memory(run, harness)
    if keep:
        _keep(harness, circuit, path, reports[-1], keep)
    return run


async def sustained(harness: Harness, circuit: str, jobs: int, compare_alone: bool = False) -> Run:
    request = read_request(path := await harness.prepare(circuit))
    run, alone = Run(f"{circuit}, {jobs} jobs queued together", harness.backend), []
    for _ in range(4 if compare_alone else 0):
        start = clock.now()
        await harness.prove(path)
        alone.append(harness.device_seconds(start, clock.now()))
    run.add("device time for a lone proof", alone[1:])
    copied = await harness.engine.copied_bytes()
    start = clock.now()
    reports = [await harness.result(id) for id in [await harness.submit(request) for _ in range(jobs)]]
    end = clock.now()
    run.add("time for a proof", [(end - start) / jobs])
    ends = sorted(report.finished or end for report in reports)
    run.add("between one result and the next", (later - earlier for earlier, later in pairwise(ends)))
    run.add("device busy", [harness.device_seconds(start, end) / (end - start)], "fraction")
    timings = [report.timings or {} for report in reports]
    run.add("unaccounted", (stages["unaccounted"] / stages["total"] for stages in timings), "fraction")
    await _add_bus(run, harness, copied, jobs)
    await _add_memory(run, harness)
    return run


async def overtaking(harness: Harness, circuit: str, load: str, repeats: int, priority: Priority) -> Run:
    """Jobs that arrive at random moments while others fill the queue, which are then cancelled."""
    path, bulk = await harness.prepare(circuit), read_request(await harness.prepare(load))
    engine, walls = harness.engine, []
    ids: list[str] = []
    for _ in range(repeats):
        ids = [id for id in ids if engine.is_unfinished(id)]
        ids += [await harness.submit(bulk) for _ in range(3 - len(ids))]
        await _until_computing(harness)
        await asyncio.sleep(secrets.randbelow(500) / 1000)
        start = clock.now()
        await harness.prove(path, priority)
        walls.append(clock.now() - start)
    await _until_computing(harness)
    run = Run(f"{circuit} as a {priority} job, while {load} fills the queue", harness.backend)
    run.add("file to verified proof", walls)
    run.add("evictions", [sum(n.text.startswith("Evicted") for n in engine.status().notices)], "count")
    start = clock.now()
    for id in reversed(ids):
        await engine.cancel(id)
    while engine.host_memory().slots_in_use:
        await asyncio.sleep(_POLL_SECONDS)
    run.add("cancelling the queue, until the device is free", [clock.now() - start])
    await _add_memory(run, harness)
    return run


def starting(circuit: str, options: list[str], repeats: int) -> Run:
    """`cuzk serve` from a new process to ready, with the key preloaded from its file."""
    times, peaks, backend = [], [], ""
    for _ in range(repeats):
        seconds, peak, log = _start_once(circuit, options)
        times.append(seconds)
        peaks.append(peak)
        backend = log.partition("Back end: ")[2].partition("\n")[0]
    run = Run(f"Service start, preloading {circuit}", backend)
    run.add("start to ready", times)
    run.add("peak host memory", peaks, "bytes")
    return run


def _start_once(circuit: str, options: list[str]) -> tuple[float, int, str]:
    node, peak = f"bench-{secrets.token_hex(4)}", 0
    with (
        tempfile.TemporaryDirectory(prefix="cuzk-") as folder,
        (log := Path(folder, "log")).open("w") as file,
    ):
        command = [
            sys.executable,
            "-P",
            "-m",
            "cuzk_tui",
            "serve",
            "--node",
            node,
            "--state",
            folder,
            *options,
        ]
        start = time.perf_counter()
        with subprocess.Popen(command, stderr=file, env=os.environ | {"CUZK_PRELOAD": circuit}) as service:
            try:
                while "INFO Ready" not in log.read_text():
                    if service.poll() is not None:
                        raise CuzkError(
                            f"the service did not start: {log.read_text().strip().splitlines()[-1]}"
                        )
                    peak = max(peak, process_tree_bytes(service.pid))
                    time.sleep(0.05)
                return time.perf_counter() - start, peak, log.read_text()
            finally:
                service.terminate()
                login_file(node).unlink(missing_ok=True)


async def _until_computing(harness: Harness) -> None:
    while not any(device.current for device in harness.engine.status().devices):
        if not harness.engine.status().running + harness.engine.status().queued:
            raise CuzkError("the jobs that should fill the queue failed, or are too quick to fill it")
        await asyncio.sleep(_POLL_SECONDS)


async def _add_bus(run: Run, harness: Harness, before: int, proofs: int) -> None:
    """The CPU has no bus to cross, and so no such figure."""
    copied = await harness.engine.copied_bytes() - before
    run.add("across the bus for a proof", [copied / proofs] if copied > 0 else [], "bytes")


async def _add_memory(run: Run, harness: Harness) -> None:
    run.add("retries", [sum("Trying again" in n.text for n in harness.engine.status().notices)], "count")
    run.add("peak host memory", [harness.peak_host_bytes], "bytes")
    run.add("peak GPU memory", filter(None, [(await harness.engine.peak_memory())[1]]), "bytes")


def _check_keep(harness: Harness, circuit: str, folder: Path) -> None:
    keys = Parameters(folder, dev=True, production=harness.engine.settings.params)
    keys.refuse_production_folder()
    PROOF.check_replaceable(folder / f"{circuit}.proof")
    if keys.path(circuit, "vk").exists():
        raise InputError(f"{keys.path(circuit, 'vk')}: exists, and a key is never overwritten")


def _keep(harness: Harness, circuit: str, source: Path, report: JobReport, folder: Path) -> None:
    """Saves what another verifier needs: the verifying key, a proof and its input."""
    key = VerifyingKey.unpack(harness.engine.verifying_key(circuit))
    with about(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with Parameters(folder, dev=True).path(circuit, "vk").open("xb") as file:
            file.write(key.encoded)
        (folder / f"{circuit}.proof").write_bytes(report.proof_file)
        if not (folder / source.name).exists():
            shutil.copyfile(source, folder / source.name)
