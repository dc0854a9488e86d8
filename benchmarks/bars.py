"""Holds `cuzk bench` to the speed and memory bars of one H100. Exits with 1 if one is missed.

    python benchmarks/bars.py [--inputs DIR] [--save DIR] [BAR ...]

`start` and `window-under-load` read development keys from files, and make them if they are missing.
"""

import argparse
import json
import math
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

GIB = 2**30
PROOF, EACH, HOST = "file to verified proof", "time for a proof", "peak host memory"
BUS = "across the bus for a proof"
Figures = dict[str, dict[str, Any]]
Check = tuple[str, Callable[[Figures], float], float]
"""What is measured, how it follows from the figures, and the most that it may be."""


def at_most(name: str, limit: float, statistic: str = "median") -> Check:
    return f"{name} ({statistic})", lambda figures: figures[name][statistic], limit


def after_witness(figures: Figures) -> float:
    before = ("reading and storing", "parse", "synthesis")
    return float(figures[PROOF]["median"] - sum(figures[name]["median"] for name in before))


def capped(command: str, cap: int, time: str, seconds: float = math.inf) -> tuple[str, list[Check]]:
    """On a card of `cap` GiB. A retry would mean that the card ran out of memory."""
    checks = [at_most(time, seconds), at_most(HOST, 64 * GIB), at_most("peak GPU memory", cap * GIB)]
    return f"{command} --gpu-memory {cap}GiB", [*checks, at_most("retries", 0), at_most(BUS, math.inf)]


BARS: dict[str, tuple[str, list[Check]]] = {
    "small": (
        "proof porep-8m --repeats 9",
        [("witness to verified proof", after_witness, 0.15), at_most("synthesis of a partition", 0.2)],
    ),
    "small-sustained": (
        "sustained porep-8m --jobs 100 --alone",
        [
            (
                "over a lone proof's",
                lambda f: f[EACH]["median"] / f["device time for a lone proof"]["median"],
                1.15,
            ),
            at_most("unaccounted", 0.02, "most"),
        ],
    ),
    "sector": (
        "proof porep-32g --repeats 2",
        [at_most(PROOF, 17), at_most(HOST, 16 * GIB), at_most("synthesis of a partition", 1, "most")],
    ),
    "sustained": (
        "sustained porep-32g",
        [
            at_most(EACH, 7),
            at_most(HOST, 2 * GIB),
            ("device idle", lambda f: 1 - f["device busy"]["median"], 0.05),
        ],
    ),
    "empty": ("sustained porep-32g --empty", [at_most(EACH, 6), at_most(HOST, 2 * GIB)]),
    "plain": ("sustained porep-32g --plain", [at_most(EACH, 10.5), at_most(HOST, 2 * GIB)]),
    "capped-24": capped("sustained porep-32g --jobs 2", 24, EACH, 10),
    "capped-16": capped("sustained porep-32g --jobs 2", 16, EACH, 10),
    "capped-12": capped("sustained porep-32g --jobs 2", 12, EACH),
    "plain-capped-12": capped("proof porep-32g --repeats 1 --plain", 12, PROOF),
    "snap-capped-12": capped("proof snap-32g --repeats 1", 12, PROOF),
    "window-capped-16": capped("proof wpost-32g --repeats 3", 16, PROOF, 10),
    "window-capped-12": capped("proof wpost-32g --repeats 2", 12, PROOF),
    "window-64g-capped-11": capped("proof wpost-64g --repeats 1", 11, PROOF),
    "winning": ("proof winning-32g --repeats 9", [at_most(PROOF, 0.04)]),
    "winning-under-load": (
        "overtake winning-32g --load porep-32g",
        [at_most(PROOF, 0.15, "most"), at_most("cancelling the queue, until the device is free", 2)],
    ),
    "window": ("proof wpost-32g --repeats 3", [at_most(PROOF, 4)]),
    "snap": ("proof snap-32g --repeats 1", [at_most(PROOF, 9)]),
    "start": ("start porep-32g --dev", [at_most("start to ready", 30), at_most(HOST, 16 * GIB)]),
    "window-under-load": (
        "overtake wpost-32g --load porep-32g --priority high --repeats 1 --key-files --dev",
        [at_most(PROOF, 60, "most"), at_most("evictions", 3)],
    ),
}


def holds(name: str, inputs: Path | None, save: Path | None) -> bool:
    command, checks = BARS[name]
    print(f"{name}: cuzk bench {command}", flush=True)
    options = ["--inputs", str(inputs)] if inputs and name not in ("start", "empty") else []
    bench = [sys.executable, "-P", "-m", "cuzk_tui", "bench", *command.split(), *options, "--json"]
    result = subprocess.run(bench, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        return False
    if save:
        (save / f"{name}.json").write_text(result.stdout)
    values = [(what, read(json.loads(result.stdout)["figures"]), limit) for what, read, limit in checks]
    for what, value, limit in values:
        scale, unit = (GIB, " GiB") if value >= 2**20 else (1, "")
        verdict = f", {'within' if value <= limit else 'MISSES'} {limit / scale:g}"
        print(f"  {what}: {value / scale:.4g}{unit}{verdict if limit < math.inf else ''}")
    return all(value <= limit for _, value, limit in values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bars", nargs="*", help=", ".join(BARS))
    parser.add_argument("--inputs", type=Path, help="a folder of <circuit>.json, in place of new samples")
    parser.add_argument("--save", type=Path, help="a folder for each bar's figures")
    given = parser.parse_args()
    sys.exit(not all([holds(name, given.inputs, given.save) for name in given.bars or BARS]))
