"""Messages and progress bars. They go to standard error, so that standard output holds only results."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from engine.progress import Progress

_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def printable(text: object) -> str:
    """One line with no control characters, whatever a file's name or contents put into it."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def tell(message: object) -> None:
    _console.print(printable(message))


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each task on a terminal, and nothing in a log."""
    bars = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
        console=_console,
        disable=not sys.stderr.isatty(),
        transient=True,
    )
    shown: dict[str, rich.progress.TaskID] = {}

    def update(task: str, done: int, total: int) -> None:
        if task not in shown:
            shown[task] = bars.add_task(task)
        bars.update(shown[task], completed=done, total=total)

    with bars:
        yield update
