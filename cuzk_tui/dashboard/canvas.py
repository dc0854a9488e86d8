"""The widget under everything that is drawn as lines."""

from typing import TYPE_CHECKING, cast

from rich.segment import Segment
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from cuzk_tui.dashboard.drawing import fit, hint
from cuzk_tui.dashboard.fleet import Fleet
from cuzk_tui.dashboard.line import Line, Run
from cuzk_tui.dashboard.themes import Palette, palette

if TYPE_CHECKING:
    from cuzk_tui.dashboard.app import Dashboard

Row = tuple[Palette, list[Run]]


class Canvas(Widget):
    """Draws only when told to, and repaints only the lines that changed.

    It paints its own margins, frame and colours. Through CSS they cost more than all the drawing,
    and a change of focus would restyle the widget.
    """

    ALLOW_SELECT = False
    MARGINS = 1, 1
    """Left and right."""
    IS_RAISED = False

    def __init__(self, fleet: Fleet, id: str | None = None) -> None:
        super().__init__(id=id)
        self.fleet = fleet
        self.auto_links = False
        self._rows: list[Row] = []
        self._strips: list[Strip] = []
        self._painted_size: Size | None = None
        """None while what is painted is out of date."""

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def in_view(self, width: int, height: int) -> list[Line]:
        return self.draw(width, height)[:height]

    def rows(self, width: int, height: int) -> list[Row]:
        colours = self.palette()
        return [(colours, runs) for runs in self.content(width, height)]

    def content(self, width: int, height: int) -> list[list[Run]]:
        """With its margins, in exactly that size."""
        left, right = (Line().append(" " * margin).runs for margin in self.MARGINS)
        width -= sum(self.MARGINS)
        try:
            lines = self.in_view(width, height) if width > 0 and height > 0 else []
        # A message can be well formed and still hold a time or a size that no arithmetic survives.
        except (ArithmeticError, ValueError, OSError):
            lines = hint("The node sent figures that make no sense.", width, height)[:height]
        lines += [Line()] * (height - len(lines))
        return [left + fit(text, max(width, 0)).runs + right for text in lines]

    def palette(self, is_faded: bool = False) -> Palette:
        app = cast("Dashboard", self.app)
        return palette(app.is_dark, self.IS_RAISED, is_faded, not app.no_color)

    def redraw(self) -> None:
        """Out of sight, this is put off until it is seen again."""
        if not (self.display and self.outer_size and self.is_attached and self.screen.is_current):
            self.outdate()
        elif changed := self._paint():
            self.refresh(*(Region(0, y, self.outer_size.width, 1) for y in changed))

    def outdate(self) -> None:
        self._painted_size = None

    def render_lines(self, crop: Region) -> list[Strip]:
        # Drawing here and not at the resize event, which comes later, saves a frame.
        if self._painted_size != self.outer_size:
            self._paint()
        return [strip.crop(crop.x, crop.right) for strip in self._strips[crop.y : crop.bottom]]

    def _paint(self) -> list[int]:
        """Gives the rows that changed."""
        size, before = self.outer_size, self._rows
        self._rows, self._painted_size = self.rows(*size), size
        self._strips = [*self._strips, *[Strip([])] * size.height][: size.height]
        changed = [
            y
            for y, (colours, runs) in enumerate(self._rows[: size.height])
            if y >= len(before) or colours is not before[y][0] or runs != before[y][1]
        ]
        for y in changed:
            self._strips[y] = _strip(*self._rows[y], size.width)
        return changed


def _strip(colours: Palette, runs: list[Run], width: int) -> Strip:
    """Neighbours of one role become one segment, which also spares the terminal their escape codes."""
    segments, text, current = [], "", ""
    for words, role in runs:
        if text and role != current:
            segments.append(Segment(text, colours[current]))
            text = ""
        text, current = text + words, role
    return Strip([*segments, Segment(text, colours[current])], width)
