"""Computing a witness from a circuit's .wasm and its input signals."""

import atexit
import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from engine.circom.container import check_field
from engine.circom.generator import Generator
from engine.circom.sandbox import Program, ProgramError, Run
from engine.circom.signals import quoted, read_signals, to_numbers
from engine.circom.wtns import check_count, check_values
from engine.config import Circom
from engine.curves import SCALAR_WORDS, Curve
from engine.errors import InputError, UnusableKeyError, about_key
from engine.scalars import Scalars

_MOST_SYMBOLS = 10**6


def compute_witness(generator: Generator, data: bytes, curve: Curve, wires: int, limits: Circom) -> Scalars:
    """Computes the witness for the text of an input.json. `curve` and `wires` are those of the key."""
    signals, values = read_signals(data), np.empty((wires, SCALAR_WORDS), np.uint64)
    with started(generator, curve, wires, limits) as run:
        _check_signals(run, signals, generator.path)
        order = curve.scalars.order
        run.set_signals({name: to_numbers(name, given, order) for name, given in signals.items()})
        run.read_witness(values)
    with about_key(generator.path):
        check_values(values, curve)
    return values


@contextmanager
def started(generator: Generator, curve: Curve, wires: int, limits: Circom) -> Iterator[Run]:
    """Starts the .wasm, checks that it fits the key, and yields the run, which still needs its inputs."""
    try:
        with load_program(generator).run(limits) as run:
            with about_key(generator.path):
                check_field(run.prime(), curve)
                check_count(run.constant("getWitnessSize"), wires)
            yield run
    except ProgramError as error:
        raise UnusableKeyError(f"{generator.path}: {error}") from None


@functools.lru_cache(8)
def load_program(generator: Generator) -> Program:
    with about_key(generator.path):
        return Program(generator)


# wasmtime cannot free a program once the interpreter has begun to unload its modules, and prints a traceback.
atexit.register(load_program.cache_clear)


def _check_signals(run: Run, signals: Mapping[str, list[Any]], wasm: Path) -> None:
    for name, given in signals.items():
        if not (size := run.signal_size(name)) and not run.has_empty_signal(name):
            raise InputError(f"the signal {quoted(name)} is not an input of the circuit")
        if size != len(given):
            counts = f"has {size:,} {'value' if size == 1 else 'values'}, and {len(given):,} are given"
            raise InputError(f"the signal {quoted(name)} {counts}")
        # The .wasm only counts the values that it gets, so a repeated one could hide a missing one.
        if whole := _given_whole(name, signals):
            raise InputError(f"the signal {quoted(name)} is given twice: it is part of {quoted(whole)}")
    count, needed = sum(map(len, signals.values())), run.constant("getInputSize")
    if count < needed:
        missing = _find_missing(run, signals, wasm)
        hint = "" if missing else ". Put circom's .sym file beside the .wasm to see its name"
        what = f"the signal {quoted(missing)}" if missing else "a signal"
        raise InputError(
            f"{what} is missing: {count:,} of the circuit's {needed:,} input values are given{hint}"
        )


def _given_whole(name: str, signals: Mapping[str, list[Any]]) -> str | None:
    """The name of a bus that has this signal among its fields, and is itself given as one list."""
    buses = (name[: match.start()] for match in re.finditer(r"[.\[]", name))
    return next((bus for bus in buses if bus in signals), None)


def _find_missing(run: Run, signals: Mapping[str, list[Any]], wasm: Path) -> str | None:
    """The name of an input that was not given. A .wasm has no names, so they come from circom's .sym file.

    That file lists the main component's signals first.
    """
    for folder in (wasm.parent, wasm.parent.parent):
        with suppress(OSError, UnicodeError), (folder / f"{wasm.stem}.sym").open(encoding="utf-8") as file:
            lines = itertools.islice(file, _MOST_SYMBOLS)
            names = (re.sub(r"(\[\d+\])+$", "", line.strip().partition(",main.")[2]) for line in lines)
            for name, _ in itertools.groupby(names):
                is_given = name in signals or _given_whole(name, signals)
                if name and not is_given and run.signal_size(name):
                    return name
    return None
