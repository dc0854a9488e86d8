"""What panels share: painting lines, scrolling, and a cursor."""

from typing import ClassVar

from rich.console import Console
from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from cuzk_tui.dashboard.drawing import Part, duration, fit, hint, joined, line
from cuzk_tui.dashboard.fleet import Fleet
from cuzk_tui.dashboard.node import Node
from cuzk_tui.dashboard.themes import painter
from engine.pipeline.messages import Status

_FAR = 10**9


class Lines(Widget):
    """Draws only when told to, and repaints only the lines that changed."""

    ALLOW_SELECT = False

    def __init__(self, fleet: Fleet, id: str | None = None) -> None:
        super().__init__(id=id)
        self.fleet = fleet
        self.auto_links = False
        self._lines: list[Text] = []
        self._segments: dict[int, list[Segment]] = {}
        self._canvas: tuple[Console, int, int] | None = None

    def draw(self, width: int, height: int) -> list[Text]:
        raise NotImplementedError

    def in_view(self, width: int, height: int) -> list[Text]:
        return self.draw(width, height)[:height]

    def redraw(self) -> None:
        width, height = self.size
        if width <= 0 or height <= 0:
            return
        try:
            lines = self.in_view(width, height)
        # A message can be well formed and still hold a time or a size that no arithmetic survives.
        except (ArithmeticError, ValueError, OSError):
            lines = hint("The node sent figures that make no sense.", width, height)
        self._paint(lines + [Text()] * (height - len(lines)), width)

    def _paint(self, lines: list[Text], width: int) -> None:
        console = painter(self.app.current_theme.dark)
        before = self._lines if self._canvas == (console, width, len(lines)) else []
        self._lines, self._canvas = lines, (console, width, len(lines))
        for y, text in enumerate(lines):
            if not before or text != before[y]:
                self._segments[y] = list(fit(text, width).render(console))
                self.refresh(Region(0, y, width, 1))

    def render_line(self, y: int) -> Strip:
        segments = Segment.apply_style(self._segments.get(y, []), self.rich_style)
        return Strip(segments).adjust_cell_length(self.size.width, self.rich_style)

    def on_resize(self) -> None:
        self.redraw()


class Panel(Lines, can_focus=True):
    """In a frame, with a title above and a caption below."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "turn(-1)"),
        Binding("pagedown", "turn(1)"),
        Binding("home,g", f"move(-{_FAR})"),
        Binding("end,G", f"move({_FAR})"),
    ]

    def __init__(self, fleet: Fleet, heading: str, digit: int | None = None) -> None:
        super().__init__(fleet, heading.lower())
        self.heading, self.digit = heading, digit
        self.detail: Part = ""
        """Follows the heading. `draw` sets this and the caption."""
        self.caption: Part = ""
        self.top = self._below = 0
        self._labels: tuple[Text, Text] | None = None

    def in_view(self, width: int, height: int) -> list[Text]:
        self.detail = self.caption = ""
        lines = self.draw(width, height)
        self._below = max(0, len(lines) - height)
        lines = self.scrolled(lines, height)
        self._label()
        return lines

    def scrolled(self, lines: list[Text], height: int) -> list[Text]:
        self.top = min(max(self.top, 0), self._below)
        self._below -= self.top
        return lines[self.top : self.top + height]

    def action_move(self, steps: int) -> None:
        self.top += steps
        self.redraw()

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 2))

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def _label(self) -> None:
        digit = f"{self.digit} " if self.digit else ""
        title = line((digit, "info.strong"), (self.heading, "plain.strong"))
        more = (f"↓ {self._below} more", "warn") if self._below else ""
        labels = self._painted(title, self.detail), self._painted(self.caption, more)
        if labels != self._labels:
            self._labels = self.border_title, self.border_subtitle = labels

    def _painted(self, *parts: Part) -> Text:
        segments = joined(filter(None, parts)).render(painter(self.app.current_theme.dark))
        return Text.assemble(*((segment.text, segment.style or "") for segment in segments))


class NodePanel(Panel):
    """About the chosen node."""

    def draw_node(self, node: Node, status: Status, width: int, height: int) -> list[Text]:
        raise NotImplementedError

    def draw(self, width: int, height: int) -> list[Text]:
        node = self.fleet.chosen
        if not node or not node.status:
            return hint("Nothing is known yet. Start a node with `cuzk serve`.", width, height)
        lines = self.draw_node(node, node.status, width, height)
        if not self.fleet.is_live:
            self.detail = (f"as of {duration(node.age(self.fleet.clock()))} ago", "warn.strong")
        return lines


class Table(Panel):
    """A heading line, and rows with a cursor. Only the rows in view are ever drawn."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "open")]

    def __init__(self, fleet: Fleet, heading: str, digit: int) -> None:
        super().__init__(fleet, heading, digit)
        self.names: list[str] = []
        self.cursor = 0
        self._followed: str | None = None
        """Once the cursor has been moved, it stays with its row as others come and go."""

    @property
    def selected(self) -> str | None:
        return self.names[self.cursor] if self.names else None

    def open_row(self, name: str) -> None:
        raise NotImplementedError

    def window(self, names: list[str], height: int) -> range:
        """Takes the names of all rows, and gives the places of those in view."""
        self.names = names
        if self._followed in names:
            self.cursor = names.index(self._followed)
        self.cursor = max(0, min(self.cursor, len(names) - 1))
        self.top = max(0, min(self.top, self.cursor, len(names) - height), self.cursor - height + 1)
        return range(self.top, min(len(names), self.top + height))

    def marked(self, place: int, text: Text) -> Text:
        is_cursor = place == self.cursor
        text = line(("▌" if is_cursor else " ", "info" if self.has_focus else "faint"), text)
        if is_cursor and self.has_focus:
            text = fit(text, self.size.width)
            text.stylize("cursor")
        return text

    def scrolled(self, lines: list[Text], height: int) -> list[Text]:
        return lines[:height]

    def rewind(self) -> None:
        self.cursor, self._followed = 0, None
        self.redraw()

    def action_move(self, steps: int) -> None:
        self.cursor = max(0, min(self.cursor + steps, len(self.names) - 1))
        self._followed = None if steps == -_FAR else self.selected
        self.redraw()

    def action_open(self) -> None:
        if self.selected is not None:
            self.open_row(self.selected)

    def on_click(self, event: events.Click) -> None:
        spot = event.get_content_offset(self)
        if spot and spot.y > 0 and (place := self.top + spot.y - 1) < len(self.names):
            self.action_move(place - self.cursor)
            if event.chain > 1:
                self.action_open()

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.redraw()
