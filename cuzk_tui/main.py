"""The `cuzk` command."""

import signal
import sys

import typer

from cuzk_tui import circuits, proofs, samples
from cuzk_tui.terminal import tell
from engine.errors import CuzkError, ProofError

app = typer.Typer(
    help="A Groth16 prover for Filecoin.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables could show a witness.
    pretty_exceptions_enable=False,
)
for command in (proofs.prove, proofs.verify, circuits.setup, circuits.circuit, samples.sample):
    app.command()(command)


def main() -> None:
    # Unwinds as an interrupt does, so that no partial file is left.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except CuzkError as error:
        tell(f"cuzk: {error}")
        sys.exit(1 if isinstance(error, ProofError) else 2)
    except MemoryError:
        tell("cuzk: this host has too little free memory")
        sys.exit(1)
