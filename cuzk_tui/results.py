"""Writing and showing one job's result."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from cuzk_tui.terminal import printable, tell
from engine.errors import InputError, about
from engine.files import write_atomically
from engine.pipeline.messages import JobReport

DEV_NOTE = " (development keys)"


def print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode(), flush=True)


def check_output(output: Path, inputs: Iterable[object]) -> None:
    """Before the work, which would be lost if the proof had nowhere to go."""
    with about(output):
        if output.exists() and not output.is_file():
            raise InputError("is not a regular file")
        if output.exists() and any(isinstance(p, Path) and p.exists() and output.samefile(p) for p in inputs):
            raise InputError("is the input, which would be overwritten")
        folder = Path(os.path.realpath(output)).parent
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError("its folder is missing or cannot be written to")


def show_proof(report: JobReport, output: Path | None, as_json: bool) -> None:
    proof = report.proof_file
    if output:
        with about(output), write_atomically(Path(os.path.realpath(output))) as file:
            file.write(proof)
    if as_json:
        print_json(report)
        return
    place = f"in {output}" if output else f"as job {report.id}"
    print(printable(f"Proved {report.circuit}: {len(proof):,} bytes {place}" + DEV_NOTE * report.dev))
    if report.note:
        tell(report.note)
