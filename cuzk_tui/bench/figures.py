"""Measurements, their spread, and whether two runs differ."""

import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cuzk_tui.terminal import printable
from engine.config import format_size
from engine.documents import parse_json
from engine.errors import about
from engine.files import read_at_most
from engine.version import VERSION

Unit = Literal["seconds", "bytes", "fraction", "count"]

_LARGEST_FILE = 2**24
_FEWEST_SAMPLES = 3
# Runs on one card differ by about this much even where each is steady in itself.
_LEAST_NOISE = 0.02


class Figure(Struct):
    """The samples of one quantity, with their median and range."""

    unit: Unit
    median: float
    least: float
    most: float
    samples: list[float]

    def show(self, value: float) -> str:
        if self.unit == "seconds":
            return f"{value:,.2f} s" if value >= 1 else f"{value * 1e3:.2f} ms"
        return {"bytes": format_size(value), "fraction": f"{value:.1%}", "count": f"{value:g}"}[self.unit]


class Run(Struct):
    """All that one benchmark measured, as `--json` prints it."""

    title: str
    backend: str = ""
    version: str = VERSION
    figures: dict[str, Figure] = {}

    def add(self, name: str, samples: Iterable[float], unit: Unit = "seconds") -> None:
        if values := list(samples):
            self.figures[name] = Figure(unit, statistics.median(values), min(values), max(values), values)


def read_run(path: Path) -> Run:
    with about(path):
        return parse_json(read_at_most(path, _LARGEST_FILE), Run)


def measure(call: Callable[[], object], repeats: int) -> list[float]:
    """Wall times, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times[1:]


def verdict(before: Figure, after: Figure) -> str:
    """A figure has moved if its median changed by more than the spread of either run."""
    if min(len(before.samples), len(after.samples)) < _FEWEST_SAMPLES:
        return "too few samples to tell"
    noise = max(before.most - before.least, after.most - after.least, _LEAST_NOISE * before.median)
    if abs(after.median - before.median) <= noise:
        return "within the noise"
    words = ("slower", "faster") if before.unit == "seconds" else ("higher", "lower")
    return words[after.median < before.median]


def print_run(run: Run) -> None:
    rows = [
        (
            name,
            f.show(f.median),
            f"{f.show(f.least)} to {f.show(f.most)}" if len(f.samples) > 1 else "",
            str(len(f.samples)),
        )
        for name, f in run.figures.items()
    ]
    _print(f"{run.title}, on {run.backend}", ("", "Median", "Range", "Runs"), rows)


def print_comparison(rows: list[dict[str, object]], before: Run, after: Run) -> None:
    shown = []
    for row in rows:
        old, new = before.figures[str(row["name"])], after.figures[str(row["name"])]
        change = f"{new.median / old.median - 1:+.1%}" if old.median else ""
        shown.append(
            (str(row["name"]), old.show(old.median), new.show(new.median), change, str(row["verdict"]))
        )
    _print(after.title, ("", "Before", "After", "Change", ""), shown)


def _print(title: str, headers: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> None:
    table = Table(*headers, box=None, pad_edge=False)
    for column in table.columns[1:4]:
        column.justify = "right"
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    print(printable(title))
    Console().print(table)
