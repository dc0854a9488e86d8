"""A circom SHA-256 circuit of 1.6 million constraints, against its bars. Exits with 1 if one is missed.

    python benchmarks/circom.py FOLDER [--jobs N] [--against-snarkjs]

What FOLDER lacks is made there: the circuit by `circom`, which must be the native compiler, its key by
circom_key.py, and witnesses by cuzk. First: npm install --prefix tests/circom/tools
"""

import argparse
import asyncio
import hashlib
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from circom_files import generate_wtns, make_key
from msgspec.structs import replace

import cuzk
from engine import clock
from engine.service.batch import Batch

MODULES = Path(__file__).parents[1] / "tests" / "circom" / "tools" / "node_modules"
MESSAGE_BYTES, WITNESSES = 3250, 4
SOURCE = f"""pragma circom 2.0.0;
include "circomlib/circuits/sha256/sha256.circom";
component main = Sha256({8 * MESSAGE_BYTES});
"""


def bits(data):
    return [str(byte >> shift & 1) for byte in data for shift in reversed(range(8))]


def message(number):
    return hashlib.shake_128(bytes([number])).digest(MESSAGE_BYTES)


def prepare(folder):
    if not (folder / "sha.r1cs").exists():
        (folder / "sha.circom").write_text(SOURCE)
        subprocess.run(["circom", "sha.circom", "--r1cs", "--wasm", "-l", MODULES], cwd=folder, check=True)
    files = make_key(folder / "sha")
    for number in range(WITNESSES):
        if not (path := folder / f"{number}.wtns").exists():
            path.with_suffix(".json").write_text(json.dumps({"in": bits(message(number))}))
            generate_wtns(files, path.with_suffix(".json"), path)
    return files


def check(number, public):
    if public != bits(hashlib.sha256(message(number % WITNESSES)).digest()):
        sys.exit("the public signals are not the message's SHA-256")


def holds(what, value, bar, is_least=False):
    is_met = value >= bar if is_least else value <= bar
    print(f"{what}: {value:.3g}, {'meets' if is_met else 'MISSES'} {bar:g}", flush=True)
    return is_met


def job(folder, number, suffix):
    path = folder / f"{number % WITNESSES}.{suffix}"
    return cuzk.Request("circom", [path], {"circuit": "sha"}, id=f"{number}-{time.time_ns()}")


async def one_at_a_time(engine, folder, suffix, repeats):
    """The median seconds from the witness being in its slot to the verified proof."""
    walls, after_witness, timings, spans = [], [], [], []
    engine.listen(lambda news: spans.extend(getattr(news, "spans", ())))
    for number in range(repeats):
        start = clock.now()
        report = await cuzk.prove_on(engine, job(folder, number, suffix))
        end = clock.now()
        walls.append(end - start)
        after_witness.append(end - max(span.end for span in spans if span.stage == "synthesis"))
        timings.append(report.timings)
        check(number, report.public)
    stages = (f"{stage} {1e3 * statistics.median(t[stage] for t in timings):.1f}" for stage in timings[0])
    print(
        f"From a .{suffix} file to the verified proof: {statistics.median(walls):.3f} s. In ms:",
        *stages,
        sep="\n  ",
    )
    return statistics.median(after_witness)


async def sustained(engine, folder, jobs):
    """Proofs a second, as `cuzk batch` makes and writes them."""
    (out := folder / f"out-{time.time_ns()}").mkdir()
    reports, start = [], clock.now()
    await Batch(engine, out, reports.append).run(("", job(folder, number, "wtns")) for number in range(jobs))
    seconds = clock.now() - start
    for report in reports:
        check(int(report.id.split("-")[0]), report.public)
    return len(reports) / seconds


async def through_the_engine(folder, files, jobs):
    async with cuzk.open_engine(
        replace(cuzk.load_settings(), circuits={"sha": files}, preload=["sha"])
    ) as engine:
        await engine.ready()
        print(*(device.name for device in engine.status().devices))
        await one_at_a_time(engine, folder, "json", 3)
        latency = await one_at_a_time(engine, folder, "wtns", 15)
        return [
            holds("Witness to verified proof, in seconds", latency, 0.06),
            holds("Proofs a second", await sustained(engine, folder, jobs), 20, is_least=True),
        ]


def against_snarkjs(folder, files):
    """Whole commands on the CPU, from the files to the proof. snarkjs then checks ours."""

    def seconds(*command):
        start = clock.now()
        subprocess.run(command, cwd=folder, check=True)
        return clock.now() - start

    snarkjs, ours = MODULES / ".bin" / "snarkjs", (sys.executable, "-P", "-m", "cuzk_tui", "prove", "0.wtns")
    theirs = seconds(snarkjs, "groth16", "prove", files.zkey, "0.wtns", "theirs.json", "public.json")
    runs = [seconds(*ours, "--zkey", files.zkey, "-o", "ours.json", "--backend", "cpu") for _ in range(2)]
    print(f"snarkjs {theirs:.1f} s; cuzk {runs[0]:.1f} s, and {runs[1]:.1f} s the next time")
    seconds(snarkjs, "zkey", "export", "verificationkey", files.zkey, "vk.json")
    seconds(snarkjs, "groth16", "verify", "vk.json", "ours.public.json", "ours.json")
    return [holds("Times as fast as snarkjs, in the slower run", theirs / max(runs), 3, is_least=True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--against-snarkjs", action="store_true", help="in place of the GPU's bars")
    given = parser.parse_args()
    given.folder.mkdir(exist_ok=True)
    made = prepare(given.folder)
    met = (
        against_snarkjs(given.folder, made)
        if given.against_snarkjs
        else asyncio.run(through_the_engine(given.folder, made, given.jobs))
    )
    sys.exit(not all(met))
