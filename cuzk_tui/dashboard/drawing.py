"""Lines, columns, bars and graphs. Every string passes through `line`, which keeps it plain text."""

import textwrap
import time
from collections.abc import Iterable, Sequence

from cuzk_tui.dashboard.line import Line
from cuzk_tui.dashboard.themes import HEATS
from cuzk_tui.terminal import printable

Part = str | Line | tuple[str, str]
"""Words, perhaps with their role in the theme."""

NONE = "–"
_LEVELS = " ▁▂▃▄▅▆▇█"


def line(*parts: Part) -> Line:
    text = Line()
    for part in parts:
        if isinstance(part, Line):
            text.extend(part)
        else:
            words, role = (part, "") if isinstance(part, str) else part
            text.append(words if words.isprintable() else printable(words), role)
    return text


def fit(part: Part, width: int) -> Line:
    """Exactly that wide, or for a negative width that wide and to the right."""
    text = line(part).cut(abs(width))
    padding = " " * (abs(width) - text.width)
    return Line().append(padding).extend(text) if width < 0 else text.append(padding)


def joined(parts: Iterable[Part], between: Part = "  ") -> Line:
    gap = line(between)
    return line(*[each for part in parts for each in (gap, part)][1:])


def as_many_as_fit(parts: Sequence[Part], width: int, between: Part = "  ") -> Line:
    """Drops whole parts from the end."""
    count = len(parts)
    while (text := joined(parts[:count], between)).width > width and count > 1:
        count -= 1
    return text


def row(cells: Iterable[Part], widths: Iterable[int], gap: int = 1) -> Line:
    return joined((fit(cell, width) for cell, width in zip(cells, widths, strict=False) if width), " " * gap)


def apart(left: Part, right: Part, width: int) -> Line:
    end = line(right)
    return line(fit(left, max(0, width - end.width - 1)), " ", end)


def paragraph(words: str, width: int, role: str = "plain") -> list[Line]:
    # Wide characters take two cells, and narrower lines lose none of them.
    text = line(words)
    columns = width if text.width <= len(text.plain) else width // 2
    return [line((part, role)) for part in textwrap.wrap(text.plain, max(columns, 1), break_on_hyphens=False)]


def hint(words: str, width: int, height: int) -> list[Line]:
    """What an empty panel says, in its middle."""
    wrapped = paragraph(words, min(width, 72), "quiet")
    lines = [line(" " * ((width - text.width) // 2), text) for text in wrapped]
    return [Line()] * ((height - len(lines)) // 2) + lines


def clickable(part: Part, action: str) -> Line:
    """No role can be added after this one."""
    return line(part).with_role(f"@{action}")


def bar(shares: Iterable[tuple[float, str, str]], whole: float, width: int) -> Line:
    """Each share is an amount, a glyph and a role. One that is not zero gets a cell if there is one left."""
    text, total = Line(), 0.0
    for amount, glyph, role in shares:
        if amount > 0 and whole > 0:
            total += amount
            end = min(width, max(text.width + 1, round(min(total / whole, 1) * width)))
            text.append(glyph * (end - text.width), role)
    return text.append("·" * (width - text.width), "faint")


def meter(share: float, width: int, role: str) -> Line:
    filled = round(min(max(share, 0), 1) * width)
    return line(("━" * filled, role), ("┄" * (width - filled), "faint"))


def pips(busy: int, capacity: int, width: int, role: str) -> Line:
    if not 0 <= capacity <= width:
        return meter(busy / capacity if capacity else 0, width, role)
    taken = min(max(busy, 0), capacity)
    return line(("■" * taken, role), ("□" * (capacity - taken), "faint"))


def graph(history: Sequence[float], width: int, height: int) -> list[Line]:
    """A cell for each value from 0 to 1, with the latest at the right."""
    values = history[-width:] if width > 0 else []
    eighths = [max(1, round(min(max(value, 0), 1) * 8 * height)) for value in values]
    lines = []
    for level in reversed(range(height)):
        cells = "".join(_LEVELS[min(max(value - 8 * level, 0), 8)] for value in eighths)
        heat = (HEATS - 1) * level // (height - 1) if height > 1 else HEATS - 1
        unknown = (" " if level else "·") * (width - len(cells))
        lines.append(line((unknown, "faint"), (cells, f"heat{heat}")))
    return lines


def duration(seconds: float | None) -> str:
    """At most six cells."""
    if seconds is None:
        return NONE
    if seconds < 9.95:
        return f"{max(seconds, 0):.1f}s"
    whole = round(min(seconds, 10**9))
    for unit, size, part, part_size in (("d", 86400, "h", 3600), ("h", 3600, "m", 60), ("m", 60, "s", 1)):
        if whole >= size:
            count = whole // size
            return f"{count}{unit}" + f"{whole % size // part_size:02}{part}" * (count < 100)
    return f"{whole}s"


def rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}"


def time_of_day(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))
