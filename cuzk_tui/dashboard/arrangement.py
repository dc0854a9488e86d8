"""Which panels a terminal has room for, and where they go."""

from collections.abc import Callable

from textual.geometry import NULL_OFFSET, NULL_SPACING, Region, Size
from textual.layout import ArrangeResult, Layout, WidgetPlacement
from textual.widget import Widget

from cuzk_tui.dashboard.keys import PANELS

_WIDE, _TALL, _TALLER = 140, 32, 42
_TIMELINE_FRAME = 3
_ROWS = (("Pipeline", "GPUs"), ("Timeline", "Memory"), ("Jobs",), ("Throughput", "Nodes", "Events"))
_WIDTHS = {"Memory": 50, "Throughput": 53, "Nodes": 48}


class Placed(Layout):
    """Puts each widget where a function says. Nested containers took several times as long."""

    def __init__(self, place: Callable[[Widget], Region]) -> None:
        self._place = place

    def arrange(
        self, parent: Widget, children: list[Widget], size: Size, greedy: bool = True
    ) -> ArrangeResult:
        return [WidgetPlacement(self._place(child), NULL_OFFSET, NULL_SPACING, child) for child in children]


def regions(size: Size, alone: str | None, lanes: int) -> dict[str, Region]:
    """Of the panels that show, by heading, and of the lines above and below them."""
    width, height = size
    shown = {alone} if alone else _fitting(width, height)
    answers, tabs = 1 if width >= _WIDE else 3, int(len(shown) < len(PANELS))
    top = 1 + answers + tabs
    places = {
        "Masthead": Region(0, 0, width, 1),
        "Answers": Region(0, 1, width, answers),
        "KeyLine": Region(0, max(top, height - 1), width, 1),
    }
    if tabs:
        places["Tabs"] = Region(0, top - 1, width, 1)
    room = Region(0, top, width, max(0, height - top - 1))
    return places | ({alone: room} if alone else _panels(shown, room, _timeline_height(lanes, height)))


def _fitting(width: int, height: int) -> set[str]:
    shown = {"Pipeline", "Jobs"} | ({"Timeline"} if height >= _TALL else set())
    if width >= _WIDE:
        shown |= {"GPUs", "Memory"} if height >= _TALL else {"GPUs"}
    if height >= _TALLER:
        shown |= {"Throughput", "Events", "Nodes"} if width >= _WIDE else {"Throughput"}
    return shown


def _timeline_height(lanes: int, height: int) -> int:
    """A line for each lane, as far as the jobs can spare them."""
    return min(max(lanes + _TIMELINE_FRAME, 11), height // 3 - 1)


def _panels(shown: set[str], room: Region, timeline_height: int) -> dict[str, Region]:
    is_wide = room.width >= _WIDE
    rows = [names for row in _ROWS if (names := [name for name in row if name in shown])]
    heights = {"Pipeline": 9 + is_wide, "Timeline": timeline_height, "Throughput": 7}
    places = {}
    for names, (y, height) in zip(
        rows, _shares([heights.get(row[0]) for row in rows], room.height), strict=True
    ):
        widths = [_WIDTHS.get(name) if is_wide else None for name in names]
        for name, (x, width) in zip(names, _shares(widths, room.width), strict=True):
            places[name] = Region(x, room.y + y, width, height)
    return places


def _shares(fixed: list[int | None], whole: int) -> list[tuple[int, int]]:
    """The start and length of each. Those with no fixed length share what is left."""
    left, takers = max(0, whole - sum(filter(None, fixed))), fixed.count(None)
    shares, start = [], 0
    for length in fixed:
        if length is None:
            length = left // takers
            left, takers = left - length, takers - 1
        shares.append((start, length))
        start += length
    return shares
