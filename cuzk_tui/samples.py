"""The command that makes sample inputs."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cuzk_tui import options
from cuzk_tui.terminal import printable, progress_bars
from engine.errors import about
from engine.filecoin import samples
from engine.filecoin.circuits import find_circuit
from engine.files import write_atomically


def sample(
    name: options.CircuitName,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write it.")],
    seed: Annotated[int, Option(metavar="N", help="Each seed gives another statement.")] = 0,
) -> None:
    """Make a provable input of the true shape, without sealing a sector."""
    find_circuit(name)
    with progress_bars() as progress, about(output), write_atomically(output.absolute()) as file:
        progress("Making the sample", 0, 1)
        file.write(samples.sample(name, seed))
    print(f"Wrote a sample for {name}, which no chain would accept: {printable(output)}")
