"""Text for people. Messages go to standard error, so that standard output holds only results."""

import os
import sys
from typing import TextIO


def printable(text: object) -> str:
    """Escapes control characters, so that a file's name or contents cannot break a line or a terminal."""
    if (shown := str(text)).isprintable():
        return shown
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in shown)


def replace_closed_streams() -> None:
    """Puts /dev/null in the place of each standard stream that the caller closed, as `2>&-` does.

    Otherwise the next file to be opened would get that descriptor, and with it what libraries print there.
    """
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            # A new file gets the lowest free descriptor, which is this one.
            stream = open(os.devnull, "w" if descriptor else "r")  # noqa: PTH123, SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)


def print_message(message: object) -> None:
    """Prints a line on standard error. If that fails, the line is dropped and the work goes on."""
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def flush_output() -> None:
    """Flushes standard output, so that a write error is raised here and not printed as Python exits."""
    try:
        sys.stdout.flush()
    except OSError:
        _discard(sys.stdout)
        raise


def _discard(stream: TextIO) -> None:
    """Sends what the stream still buffers, and all that follows, to /dev/null."""
    with open(os.devnull, "wb") as null:  # noqa: PTH123
        os.dup2(null.fileno(), stream.fileno())


def print_table(rows: list[list[str]]) -> None:
    """Pads the columns itself, since importing Rich's tables would add a quarter to a command's time."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(printable("  ".join(map(str.ljust, row, widths)).rstrip()))
