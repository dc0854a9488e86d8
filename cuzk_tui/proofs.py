"""The commands that make and check one proof."""

import base64
import json
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cuzk_tui import options
from cuzk_tui.terminal import printable, progress_bars, tell
from engine.backends.choice import open_backend
from engine.config import BackendName
from engine.curves import BLS12_381
from engine.errors import InputError, ProofError, about
from engine.filecoin.parameters import Parameters
from engine.files import read_at_most, write_atomically
from engine.pipeline import proving

_DEV_NOTE = " (development keys)"
_LARGEST_PROOF = 2**20


def prove(
    source: options.Input,
    output: Annotated[
        Path, Option("-o", "--output", metavar="PROOF", help="Gets 192 bytes for each partition.")
    ],
    backend: options.Backend = BackendName.AUTO,
    params: options.Params = None,
    dev: options.Dev = False,
    as_json: options.Json = False,
) -> None:
    """Prove one sector. The proof is verified before it is written."""
    task, parameters = proving.read_task(source), Parameters.at(params, dev)
    _check_output(output, source)
    with progress_bars() as progress:
        witnesses = proving.synthesise(task, progress)
        parameters.check(task.circuit_name, progress)
        opened = open_backend(backend, BLS12_381, progress, tell)
        proof = proving.prove(task, witnesses, parameters, opened, progress)
    with about(output), write_atomically(output.resolve()) as file:
        file.write(proof)
    if as_json:
        print(json.dumps({"state": "done", "proof": base64.b64encode(proof).decode(), "dev": dev}))
    else:
        print(printable(f"Proved {task.circuit_name}: {len(proof):,} bytes in {output}" + _DEV_NOTE * dev))


def verify(
    source: options.Input,
    proof: Annotated[Path, Argument(metavar="PROOF")],
    params: options.Params = None,
    dev: options.Dev = False,
    as_json: options.Json = False,
) -> None:
    """Exit with 0 if a proof is valid and 1 if not. Only the verifying key is needed."""
    task = proving.read_task(source)
    with about(proof):
        data = read_at_most(proof, _LARGEST_PROOF)
    key = Parameters.at(params, dev).verifying_key(task.circuit_name)
    try:
        proving.verify_task(task, key, data)
    except ProofError as error:
        if as_json:
            print(json.dumps({"valid": False, "error": str(error), "dev": dev}))
        raise ProofError(f"{proof}: invalid: {error}" + _DEV_NOTE * dev) from None
    print(json.dumps({"valid": True, "error": None, "dev": dev}) if as_json else "Valid" + _DEV_NOTE * dev)


def _check_output(output: Path, source: Path) -> None:
    """Before the work, which would be lost if the proof had nowhere to go."""
    with about(output):
        if output.exists() and not output.is_file():
            raise InputError("is not a regular file")
        if output.exists() and output.samefile(source):
            raise InputError("is the input, which the proof would overwrite")
        if not output.resolve().parent.is_dir() or not os.access(output.resolve().parent, os.W_OK):
            raise InputError("its folder is missing or cannot be written to")
