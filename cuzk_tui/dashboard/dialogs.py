"""Screens that lie over the dashboard: a sheet to read, a question, and a choice."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, Label, OptionList

from cuzk_tui.dashboard.drawing import line


class Sheet(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape,q,enter", "dismiss")]

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.dismiss()


class Confirm(ModalScreen[bool]):
    """Enter alone says no."""

    AUTO_FOCUS = "#no"
    BINDINGS: ClassVar[list[BindingType]] = [
        ("y", "dismiss(True)"),
        ("n,escape,q", "dismiss(False)"),
        ("left,right", "app.focus_next"),
    ]

    def __init__(self, question: str, consequence: str) -> None:
        super().__init__()
        self._question, self._consequence = question, consequence

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Label(_text(self._question), classes="question")
            yield Label(_text(self._consequence))
            with Horizontal():
                yield Button("Yes (y)", "error", id="yes", compact=True)
                yield Button("No (n)", id="no", compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "yes")


class Choice(ModalScreen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape,q", "dismiss(None)")]

    def __init__(self, question: str, options: Sequence[str], first: str | None = None) -> None:
        super().__init__()
        self._question, self._options, self._first = question, options, first

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Label(_text(self._question), classes="question")
            options = OptionList(*map(_text, self._options), compact=True)
            options.highlighted = self._options.index(self._first) if self._first in self._options else 0
            yield options
            yield Label("enter chooses, esc leaves", classes="aside")

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._options[event.option_index])


def _text(words: str) -> Text:
    """A widget would read a string as markup."""
    return Text(line(words).plain)
