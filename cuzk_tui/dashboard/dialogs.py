"""Screens that lie over the dashboard: a sheet to read, a question, and a choice.

They are panels too. Textual's buttons, lists and see-through screens took 100 to 300 ms to open.
"""

from collections.abc import Sequence
from typing import ClassVar, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.geometry import Size
from textual.screen import ModalScreen

from cuzk_tui.dashboard.drawing import Part, apart, clickable, fit, joined, line, paragraph
from cuzk_tui.dashboard.fleet import Fleet
from cuzk_tui.dashboard.line import Line
from cuzk_tui.dashboard.panels.base import HEAVY, Panel, Table

_Answer = TypeVar("_Answer")
_FRAME_WIDTH, _FRAME_HEIGHT = 4, 2


class Dialog(ModalScreen[_Answer]):
    BLANK = True

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self._panel = panel

    def compose(self) -> ComposeResult:
        yield self._panel


class Sheet(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape,q,enter", "dismiss")]

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.dismiss()


class Confirm(Dialog[bool]):
    """Enter alone says no."""

    BINDINGS: ClassVar[list[BindingType]] = [("y", "dismiss(True)"), ("n,escape,q", "dismiss(False)")]

    def __init__(self, fleet: Fleet, question: str, consequence: str) -> None:
        super().__init__(_Question(fleet, question, consequence))


class Choice(Dialog[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape,q", "dismiss(None)")]

    def __init__(self, fleet: Fleet, question: str, options: Sequence[str], first: str | None = None) -> None:
        panel = _Options(fleet, "Choose", question, dict.fromkeys(options, ""))
        panel.cursor = options.index(first) if first in options else 0
        super().__init__(panel)


class Search(Dialog[str | None]):
    """A choice that typing narrows. Each option has a remark at its right."""

    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss(None)")]

    def __init__(self, fleet: Fleet, heading: str, options: dict[str, str]) -> None:
        self._options = _SearchedOptions(fleet, heading, "Type to search", options)
        super().__init__(self._options)

    def on_key(self, event: events.Key) -> None:
        """Here, since the first keys can come before the panel has the focus."""
        if event.key == "backspace" or event.is_printable:
            event.stop()
            typed = self._options.typed
            self._options.search(typed + (event.character or "") if event.is_printable else typed[:-1])


class _Question(Panel):
    BINDINGS: ClassVar[list[BindingType]] = [("left,right,tab,shift+tab", "switch"), ("enter", "answer")]

    def __init__(self, fleet: Fleet, question: str, consequence: str) -> None:
        super().__init__(fleet, "Confirm")
        self._question, self._consequence, self._answer = question, consequence, False

    def frame(self) -> tuple[Sequence[str], str]:
        return HEAVY, "bad"

    def draw(self, width: int, height: int) -> list[Line]:
        buttons = joined([self._button("Yes (y)", True, "bad"), self._button("No (n)", False, "info")])
        return [
            *paragraph(self._question, width, "plain.strong"),
            Line(),
            *paragraph(self._consequence, width),
            Line(),
            fit(buttons, -width),
        ]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.draw(width - _FRAME_WIDTH, 0)) + _FRAME_HEIGHT

    def action_switch(self) -> None:
        self._answer = not self._answer
        self.redraw()

    def action_answer(self) -> None:
        self.screen.dismiss(self._answer)

    def _button(self, words: str, answer: bool, role: str) -> Line:
        weight = "tag" if answer == self._answer else "strong"
        return clickable((f"  {words}  ", f"{role}.{weight}"), f"screen.dismiss({answer})")


class _Options(Table):
    CLICKS_TO_OPEN = 1

    def __init__(self, fleet: Fleet, heading: str, question: str, options: dict[str, str]) -> None:
        super().__init__(fleet, heading)
        self._question, self._options = question, options
        self.take_names(list(options))

    def prompt(self) -> Part:
        return self._question, "plain.strong"

    def draw(self, width: int, height: int) -> list[Line]:
        places = self.window(height - 1)
        below = len(self.names) - places.stop
        more = [(f"↓ {below} more", "warn")] if below else []
        self.caption = joined([("enter chooses, esc leaves", "quiet"), *more])
        rows = [
            self.marked(at, apart(self.names[at], (self._options[self.names[at]], "info.strong"), width - 1))
            for at in places
        ]
        return [line(" ", self.prompt()), *(rows or [line((" Nothing matches.", "quiet"))])]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return 1 + max(len(self._options), 1) + _FRAME_HEIGHT

    def open_row(self, name: str) -> None:
        self.screen.dismiss(name)


class _SearchedOptions(_Options):
    typed = ""

    def prompt(self) -> Part:
        return line((self.typed, "plain.strong"), ("▏", "info"), (self._question * (not self.typed), "quiet"))

    def search(self, typed: str) -> None:
        self.typed, words = typed, typed.lower().split()
        self.take_names([name for name in self._options if all(word in name.lower() for word in words)])
        self.rewind()
