"""The `cuzk` command: the list of its subcommands, and how a failure becomes an exit status."""

import importlib
import signal
import sys
from typing import Annotated, Any, NoReturn

import typer
import typer.main
from typer.core import TyperCommand, TyperGroup

from cuzk_tui.terminal import flush_output, print_message, replace_closed_streams
from engine.errors import CuzkError, InputError
from engine.files import forbid_core_dumps
from engine.version import VERSION

COMMANDS = {
    "demo": "Run a broker, a service and the dashboard on sample jobs. "
    "Without a terminal, prove a few and exit.",
    "prove": "Prove one job. The proof is verified before it is written.",
    "verify": "Exit with 0 if a proof is valid and 1 if not. Only the verifying key is needed.",
    "calldata": "Print a circom proof and its public signals as a Solidity verifier takes them.",
    "batch": "Prove many jobs. A bad one fails alone, and a rerun skips those whose proofs verify.",
    "serve": "Run the service. A signal finishes the running jobs and keeps the rest; "
    "a second stops at once.",
    "relay": "Own Curio's socket and pass its calls to the service, so that a restart fails none.",
    "damocles": "Be an external processor of damocles-worker, and pass its sealing proofs to the service.",
    "lotus-worker": "Join the lotus-miner in MINER_API_INFO, and pass its C2 and PR2 tasks to the service. "
    "A signal finishes its tasks and leaves; a second stops at once.",
    "worker": "Prove partitions for a fleet. A signal finishes those begun and leaves; "
    "a second stops at once.",
    "certs": "Make a fleet's certificates. Whoever holds them can run any code on all of its hosts.",
    "top": "Watch and control the nodes on a broker.",
    "submit": "Send a job to a service, and return once it is safely stored there.",
    "status": "Show a node, or a job's state or result.",
    "jobs": "List a service's stored results, the latest first.",
    "retry": "Run a failed job again, from the inputs that the service kept.",
    "cancel": "Stop a queued or running job.",
    "priority": "Change the priority of a queued or running job.",
    "pause": "Have a service begin only critical and high jobs, until it resumes.",
    "resume": "Have a paused service take all work again.",
    "preload": "Have a service load a circuit's key, and evict it last. This waits for the load.",
    "evict": "Have a service free a circuit's key, unless a job is using it.",
    "drain": "Have a service finish its running and urgent jobs, and exit. The rest wait for its next start.",
    "reload": "Have a service read its settings again, as SIGHUP does, and name any that need a restart.",
    "store": "Repair a stopped service's job store, or convert it for an earlier release.",
    "circuit": "Count a circuit's rows and wires, and the points of its key's queries.",
    "setup": "Make development keys, which no chain accepts. Keys that exist are checked and kept.",
    "sample": "Make a provable input of the true shape, without sealing a sector.",
    "doctor": "Check this host, say how to fix each problem, and list the circuits that it can prove.",
    "bench": "Measure kernels, stages and whole proofs.",
    "params": "List, check, fetch and prepare Filecoin's keys.",
}
"""Each command's help, by its name. Its module in `cuzk_tui.commands` has that name with underscores."""


class LazyGroup(TyperGroup):
    """Lists the commands from their help alone, and imports only the one that is named."""

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        for name, summary in COMMANDS.items():
            self.add_command(TyperCommand(name, help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.add_command(load_command(args[0]))
        return super().resolve_command(ctx, args)


def load_command(name: str) -> Any:
    identifier = name.replace("-", "_")
    module, parent = importlib.import_module(f"cuzk_tui.commands.{identifier}"), typer.Typer()
    if hasattr(module, "app"):
        parent.add_typer(module.app, name=name, help=COMMANDS[name], no_args_is_help=True)
    else:
        parent.command(name, help=COMMANDS[name])(getattr(module, identifier))
    return typer.main.get_group(parent).commands[name]


# Typer's own tracebacks can show local variables, and so a witness.
app = typer.Typer(cls=LazyGroup, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"cuzk {VERSION}")
        raise typer.Exit


@app.callback(help="A Groth16 prover for Filecoin and circom.")
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    replace_closed_streams()
    forbid_core_dumps()
    # These signals unwind the stack as an interrupt does, so that no partial file is left.
    signal.signal(signal.SIGTERM, _exit_on_signal)
    # A daemon has its own use for SIGHUP, and `nohup` has it ignored.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, _exit_on_signal)
    try:
        try:
            app()
        finally:
            flush_output()
    except CuzkError as error:
        _fail(error, 2 if isinstance(error, InputError) else 1)
    except MemoryError:
        _fail("this host has too little free memory")
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants, and a message would only be noise.
        sys.exit(1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error)


def _exit_on_signal(number: int, _: object) -> NoReturn:
    sys.exit(128 + number)


def _fail(message: object, status: int = 1) -> NoReturn:
    print_message(f"cuzk: {message}")
    sys.exit(status)
