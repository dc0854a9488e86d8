"""The command that opens the dashboard."""

import asyncio
import gc
import signal
import sys
import time
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from cuzk_tui import options
from engine.errors import InputError

if TYPE_CHECKING:
    from cuzk_tui.dashboard.app import Dashboard

Light = Annotated[bool, Option("--light", help="Start in the light theme.")]

_NEVER = 2**30
_SECONDS_BETWEEN_COLLECTIONS, _IDLE_SECONDS, _LONGEST_DELAY_SECONDS = 30, 3, 120


def top(
    config: options.Config = None,
    broker: options.Broker = None,
    node: options.Node = None,
    read_only: Annotated[bool, Option("--read-only", help="Leave out every control.")] = False,
    light: Light = False,
) -> None:
    """Watch and control the nodes on a broker."""
    # Textual takes a while to import, and no other command should wait for that.
    from cuzk_tui.dashboard.app import Dashboard

    dashboard = Dashboard.of(options.settings(config, broker, node=node), read_only, light)
    if not has_terminal():
        raise InputError("the dashboard needs a terminal. `cuzk status` prints a node's state")
    raise Exit(asyncio.run(show(dashboard)))


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()


async def show(dashboard: "Dashboard") -> int:
    """Gives the exit status. A signal ends it as `q` does, so that the terminal is put back."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, dashboard.exit, None, 128 + number)
    collecting = asyncio.create_task(_collect_when_idle(dashboard))
    try:
        await dashboard.run_async()
    finally:
        collecting.cancel()
    return dashboard.return_code or 0


async def _collect_when_idle(dashboard: "Dashboard") -> None:
    """A full garbage collection would hold up a key for as long again as the key takes."""
    gc.freeze()
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], _NEVER)
    try:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_COLLECTIONS)
            for _ in range(_LONGEST_DELAY_SECONDS):
                if time.monotonic() - dashboard.last_input > _IDLE_SECONDS:
                    break
                await asyncio.sleep(1)
            gc.collect()
    finally:
        gc.set_threshold(*thresholds)
