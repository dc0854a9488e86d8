"""cuzk beside sppark and supraseal-c2, in one run on one card. Exits with 1 if a bar is missed.

    benchmarks/peers/build PEERS
    python benchmarks/against_peers.py PEERS kernels 20 22 24 26 27
    python benchmarks/against_peers.py PEERS partition C1_FILE

`partition` needs the circuit's development key from `cuzk setup`, and for 32 GiB about 110 GiB of RAM.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from engine.filecoin.circuits import load_circuit
from engine.filecoin.parameters import Parameters
from engine.jobs.payload import task_of
from engine.jobs.requests import read_request

BARS = {"MSM": 0.5, "NTT": 1.1, "one_call": 0.5}


def ours(*arguments: object) -> dict[str, Any]:
    command = [
        sys.executable,
        "-P",
        "-m",
        "cuzk_tui",
        "bench",
        *map(str, arguments),
        "--backend",
        "cuda",
        "--json",
    ]
    run = json.loads(subprocess.check_output(command))
    print(run["backend"], flush=True)
    return dict(run["figures"])


def theirs(*command: object) -> list[dict[str, Any]]:
    lines = []
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as peer:
        for line in peer.stdout or ():
            print(line, end="", flush=True)
            lines.append(json.loads(line))
    if peer.returncode:
        sys.exit(f"{command[0]} failed")
    return lines


def within(name: str, our_seconds: float, line: dict[str, Any], bar: float | None) -> bool:
    their_seconds = statistics.median(line["seconds"])
    ratio = our_seconds / their_seconds
    verdict = "" if bar is None else f", {'within' if ratio <= bar else 'MISSES'} {bar}"
    print(
        f"{name}: {our_seconds * 1e3:,.2f} ms, "
        f"{line['peer']} {their_seconds * 1e3:,.2f} ms: {ratio:.2f}{verdict}"
    )
    return bar is None or ratio <= bar


def kernels(peers: Path, *sizes: str) -> list[bool]:
    figures, results = ours("kernels", *sizes), []
    for line in theirs(peers / "sppark", *sizes):
        name = f"{line['what'].upper()} 2^{line['bits']}"
        results.append(within(name, figures[name]["median"], line, BARS[line["what"].upper()]))
    return results


def partition(peers: Path, source: str) -> list[bool]:
    task = task_of(read_request(Path(source)))
    name, circuit = task.circuit_name, load_circuit(task.circuit_name)
    witness = task.witness(circuit, 0)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / f"{name}.json").symlink_to(Path(source).resolve())
        figures = ours("proof", name, "--repeats", 1, "--inputs", folder, "--key-files", "--dev")
        seconds = figures["device time for a partition"]["median"]
        print(f"cuzk: {seconds:.3f} s for a partition", flush=True)
        (folder / "shape.txt").write_text(f"{circuit.rows} {circuit.inputs} {circuit.wires}\n")
        arrays = {"bits": witness.bits, "numbers": witness.numbers, "wide_places": circuit.wide_places}
        for stem, array in (arrays | {f"in_{query}": circuit.queries[query][:, 0] for query in "ab"}).items():
            array.tofile(folder / f"{stem}.bin")
        lines = theirs(peers / "supraseal", Parameters.at(None, dev=True).path(name, "params"), folder)
    return [
        within(f"A partition, against {line['what']}", seconds, line, BARS.get(line["what"]))
        for line in lines[1:]
    ]


if __name__ == "__main__":
    comparison = kernels if sys.argv[2] == "kernels" else partition
    sys.exit(not all(comparison(Path(sys.argv[1]), *sys.argv[3:])))
