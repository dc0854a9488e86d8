"""Where the installed `cuzk` starts. A shell runs it for every Tab, which must not wait for the engine."""

import os
from importlib.resources import files
from pathlib import Path
from typing import Any

import typer.completion
import typer.main

from engine.cache import cached

_COMPLETE = "_CUZK_COMPLETE"


def main() -> None:
    if instruction := os.environ.get(_COMPLETE):
        typer.completion.completion_init()  # type: ignore[attr-defined]
        outline = cached("completion", _versions(), _outline)
        raise SystemExit(typer.completion.shell_complete(outline, {}, "cuzk", _COMPLETE, instruction))
    from cuzk_tui import main as commands

    commands.main()


def _versions() -> list[bytes]:
    """Of all that the commands' names, options and choices can come from."""
    folders = [Path(str(files(package))) for package in ("cuzk_tui", "engine", "typer")]
    paths = sorted(path for folder in folders for path in folder.rglob("*.py"))
    return [f"{path!a} {path.stat().st_mtime_ns}".encode() for path in paths]


def _outline() -> Any:
    from cuzk_tui.main import app

    return _without_callbacks(typer.main.get_command(app))


def _without_callbacks(command: Any) -> Any:
    """Unpickling one would import its module."""
    for part in (command, *command.params):
        part.callback = None
    for below in getattr(command, "commands", {}).values():
        _without_callbacks(below)
    return command
