"""`cuzk bench`: kernels, stages and whole proofs, measured on this host."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from cuzk_tui import options
from cuzk_tui.results import print_json
from cuzk_tui.terminal import print_message
from engine.config import BackendName, Settings
from engine.errors import InputError
from engine.jobs.messages import Priority

if TYPE_CHECKING:
    from cuzk_tui.bench.figures import Run

app = typer.Typer()

Repeats = Annotated[int, Option("--repeats", min=1)]
GpuMemory = Annotated[str | None, Option("--gpu-memory", metavar="SIZE", help="Use no more of the card.")]
KeyFiles = Annotated[
    bool, Option("--key-files", help="Load keys from --params, and do not make them in memory.")
]
Plain = Annotated[bool, Option("--plain", help="Do not prepare the keys that are made in memory.")]
Empty = Annotated[bool, Option("--empty", help="Prove an empty sector's PoRep, and not one with data.")]
Inputs = Annotated[
    Path | None, Option("--inputs", metavar="DIR", help="Prove DIR/<NAME>.json, and not a sample.")
]


@app.command()
def kernels(
    sizes: Annotated[
        list[int] | None, Argument(metavar="[LOG_SIZE]...", min=1, max=30, help="By default 16.")
    ] = None,
    config: options.Config = None,
    backend: options.Backend = None,
    as_json: options.Json = False,
) -> None:
    """G1 MSM and NTT of 2^LOG_SIZE, with the data resident."""
    from cuzk_tui.bench.kernels import time_kernels
    from engine.backends.choice import open_backend
    from engine.curves import BLS12_381

    settings = options.settings(config, backend=backend)
    opened = open_backend(settings.backend, BLS12_381, (settings.pipeline.gpus or [0])[0])
    with opened.device.named_errors():
        _show(time_kernels(opened, sizes or [16]), as_json)


@app.command()
def proof(
    name: options.CircuitName,
    repeats: Repeats = 3,
    keep: Annotated[
        Path | None, Option("--keep", metavar="DIR", help="Gets the input, a proof and the .vk.")
    ] = None,
    gpu_memory: GpuMemory = None,
    key_files: KeyFiles = False,
    plain: Plain = False,
    inputs: Inputs = None,
    empty: Empty = False,
    config: options.Config = None,
    backend: options.Backend = None,
    params: options.Params = None,
    dev: options.Dev = None,
    as_json: options.Json = False,
) -> None:
    """One job at a time, by stage."""
    from cuzk_tui.bench import proofs
    from cuzk_tui.bench.harness import Workload, run_benchmark

    settings = options.settings(config, backend=backend, params=params, dev=dev, **{"memory.gpu": gpu_memory})
    _check_gpu_memory(gpu_memory, settings)
    run = run_benchmark(
        settings,
        Workload(key_files, plain, inputs, empty),
        [name],
        lambda harness: proofs.one_at_a_time(harness, name, repeats, keep),
    )
    _show(run, as_json)


@app.command()
def sustained(
    name: options.CircuitName,
    jobs: Annotated[int, Option("--jobs", min=1)] = 5,
    alone: Annotated[bool, Option("--alone", help="First measure a lone proof's device time.")] = False,
    gpu_memory: GpuMemory = None,
    key_files: KeyFiles = False,
    plain: Plain = False,
    inputs: Inputs = None,
    empty: Empty = False,
    config: options.Config = None,
    backend: options.Backend = None,
    params: options.Params = None,
    dev: options.Dev = None,
    as_json: options.Json = False,
) -> None:
    """Many jobs queued together, from the first submission to the last result."""
    from cuzk_tui.bench import proofs
    from cuzk_tui.bench.harness import Workload, run_benchmark

    settings = options.settings(config, backend=backend, params=params, dev=dev, **{"memory.gpu": gpu_memory})
    _check_gpu_memory(gpu_memory, settings)
    run = run_benchmark(
        settings,
        Workload(key_files, plain, inputs, empty),
        [name],
        lambda harness: proofs.sustained(harness, name, jobs, alone),
    )
    _show(run, as_json)


@app.command()
def overtake(
    name: options.CircuitName,
    load: Annotated[str, Option("--load", metavar="NAME", help="The circuit whose jobs fill the queue.")],
    priority: Annotated[Priority, Option("--priority", case_sensitive=False)] = Priority.CRITICAL,
    repeats: Repeats = 20,
    key_files: KeyFiles = False,
    plain: Plain = False,
    inputs: Inputs = None,
    empty: Empty = False,
    config: options.Config = None,
    backend: options.Backend = None,
    params: options.Params = None,
    dev: options.Dev = None,
    as_json: options.Json = False,
) -> None:
    """An urgent job while others fill the queue, and then how soon cancelling those frees the device."""
    from cuzk_tui.bench import proofs
    from cuzk_tui.bench.harness import Workload, run_benchmark

    settings = options.settings(config, backend=backend, params=params, dev=dev)
    run = run_benchmark(
        settings,
        Workload(key_files, plain, inputs, empty),
        [name, load],
        lambda harness: proofs.overtaking(harness, name, load, repeats, priority),
    )
    _show(run, as_json)


@app.command()
def start(
    name: options.CircuitName,
    repeats: Repeats = 1,
    config: options.Config = None,
    backend: options.Backend = None,
    params: options.Params = None,
    dev: options.Dev = None,
    as_json: options.Json = False,
) -> None:
    """A new service, until it is ready with this circuit's key loaded from its file."""
    from cuzk_tui.bench import proofs
    from engine.filecoin.circuits import find_circuit

    find_circuit(name)
    given = {"config": config, "backend": backend, "params": params}
    passed = [f"--{option}={value}" for option, value in given.items() if value] + (["--dev"] if dev else [])
    _show(proofs.starting(name, passed, repeats), as_json)


@app.command()
def compare(
    before: Annotated[Path, Argument(metavar="A.json")],
    after: Annotated[Path, Argument(metavar="B.json")],
    as_json: options.Json = False,
) -> None:
    """Say which figures moved between two runs saved with --json, and whether by more than the noise."""
    from cuzk_tui.bench import figures

    old, new = figures.read_run(before), figures.read_run(after)
    rows: list[dict[str, object]] = [
        {
            "name": name,
            "before": old.figures[name].median,
            "after": figure.median,
            "verdict": figures.verdict(old.figures[name], figure),
        }
        for name, figure in new.figures.items()
        if name in old.figures
    ]
    for what, first, second in (("runs", old.title, new.title), ("back ends", old.backend, new.backend)):
        if first != second:
            print_message(f"The {what} differ: {first}; {second}")
    if not rows:
        raise InputError(f"{before} and {after} have no figure in common")
    print_json(rows) if as_json else figures.print_comparison(rows, old, new)


def _check_gpu_memory(given: str | None, settings: Settings) -> None:
    from engine.backends.choice import choose_backend

    backend, why = choose_backend(settings.backend)
    if given and backend == BackendName.CPU:
        because = f", because {why}" if why else ""
        raise InputError(f"--gpu-memory limits a card, and this run would be on the CPU{because}")


def _show(run: "Run", as_json: bool) -> None:
    from cuzk_tui.bench.figures import print_run

    print_json(run) if as_json else print_run(run)
