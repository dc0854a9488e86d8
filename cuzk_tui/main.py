"""The `cuzk` command."""

import asyncio
import signal
import sys

import typer

from cuzk_tui import (
    batches,
    circuits,
    clients,
    demo,
    doctor,
    fleet,
    parameters,
    proofs,
    samples,
    serving,
    top,
)
from cuzk_tui.bench import commands as bench
from cuzk_tui.terminal import tell
from engine.errors import CuzkError, InputError

app = typer.Typer(
    help="A Groth16 prover for Filecoin and circom.",
    no_args_is_help=True,
    add_completion=True,
    # A traceback with local variables could show a witness.
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    proofs.prove,
    proofs.verify,
    batches.batch,
    serving.serve,
    fleet.worker,
    fleet.certs,
    top.top,
    clients.submit,
    clients.status,
    clients.cancel,
    clients.drain,
    circuits.circuit,
    circuits.setup,
    samples.sample,
    doctor.doctor,
):
    app.command()(command)
app.add_typer(bench.app, name="bench")
app.add_typer(parameters.app, name="params")


def main() -> None:
    # Unwinds as an interrupt does, so that no partial file is left.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except CuzkError as error:
        tell(f"cuzk: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except asyncio.CancelledError:
        sys.exit(128 + signal.SIGTERM)
    except MemoryError:
        tell("cuzk: this host has too little free memory")
        sys.exit(1)
