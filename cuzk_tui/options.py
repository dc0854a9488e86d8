"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from engine.config import BackendName

Input = Annotated[Path, Argument(metavar="INPUT", help="A C1 output, bare or as lotus-bench wraps it.")]
CircuitName = Annotated[str, Argument(metavar="NAME", help="porep- and one of 2k, 8m, 512m, 32g, 64g.")]
Backend = Annotated[BackendName, Option("--backend", case_sensitive=False, help="Where to compute.")]
Params = Annotated[
    Path | None,
    Option(
        "--params",
        metavar="DIR",
        help="The folder of keys. By default Filecoin's, or with --dev the user's cache.",
    ),
]
Dev = Annotated[
    bool, Option("--dev", help="Accept any key, and make missing ones. No chain accepts such proofs.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
