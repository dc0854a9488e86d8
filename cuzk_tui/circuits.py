"""The commands that describe a circuit and make its keys."""

import json

from cuzk_tui import options
from cuzk_tui.terminal import printable, progress_bars, tell
from engine.backends.choice import open_backend
from engine.config import BackendName
from engine.curves import BLS12_381
from engine.filecoin.circuits import find_circuit, load_circuit
from engine.filecoin.parameters import Parameters


def circuit(name: options.CircuitName, as_json: options.Json = False) -> None:
    """Count a circuit's rows and wires, and the points of its key's queries."""
    with progress_bars() as progress:
        progress("Compiling the circuit", 0, 1)
        counts = load_circuit(name).counts()
    print(
        json.dumps(counts) if as_json else "\n".join(f"{key:<7}{count:>12,}" for key, count in counts.items())
    )


def setup(
    name: options.CircuitName,
    backend: options.Backend = BackendName.AUTO,
    params: options.Params = None,
    dev: options.Dev = True,
    as_json: options.Json = False,
) -> None:
    """Make development keys, which no chain accepts. Keys that exist are checked and kept."""
    find_circuit(name)
    parameters = Parameters.at(params, dev)
    with progress_bars() as progress:
        opened = open_backend(backend, BLS12_381, progress, tell)
        with opened.named_errors():
            made = parameters.make_missing(name, opened, progress)
        parameters.check(name)
    paths = {suffix: str(parameters.path(name, suffix)) for suffix in ("params", "vk")}
    if as_json:
        print(json.dumps(paths | {"made": made, "dev": True}))
    else:
        print("Made development keys:" if made else "Kept the keys that were there:")
        print(*map(printable, paths.values()), sep="\n")
