"""Every command once, for the bindings, the bottom line, the help and the palette."""

from dataclasses import dataclass

from cuzk_tui.dashboard import marks
from cuzk_tui.dashboard.canvas import Canvas
from cuzk_tui.dashboard.dialogs import Sheet
from cuzk_tui.dashboard.drawing import as_many_as_fit, clickable, line, paragraph, row
from cuzk_tui.dashboard.fleet import Fleet
from cuzk_tui.dashboard.line import Line
from cuzk_tui.dashboard.panels.base import Panel

PANELS = ("Pipeline", "Timeline", "GPUs", "Memory", "Jobs", "Throughput", "Nodes", "Events")


@dataclass(frozen=True)
class Command:
    keys: str
    """As Textual names them."""
    shown: str
    action: str
    meaning: str
    word: str = ""
    """For the bottom line, if it belongs there."""
    is_control: bool = False


COMMANDS = (
    Command("question_mark", "?", "help", "Help", "help"),
    Command("q,ctrl+c", "q", "quit", "Quit", "quit"),
    Command("slash", "/", "filter", "Filter the jobs", "filter"),
    Command("s", "s", "sort", "Sort the jobs another way", "sort"),
    Command("S", "S", "reverse", "Reverse the jobs' order"),
    Command("c", "c", "cancel", "Cancel the job", "cancel", is_control=True),
    Command("p", "p", "priority", "Change the job's priority", "priority", is_control=True),
    Command("i", "i", "intake", "Pause or resume intake", "intake", is_control=True),
    Command("d", "d", "drain", "Drain the node", "drain", is_control=True),
    Command("l", "l", "preload", "Preload a key", "preload", is_control=True),
    Command("e", "e", "evict", "Evict a key", "evict", is_control=True),
    Command("space", "space", "freeze", "Pause or resume the timeline"),
    Command("plus,equals_sign", "+", "zoom(1)", "Zoom the timeline in"),
    Command("minus", "-", "zoom(-1)", "Zoom the timeline out"),
    Command("left", "←", "pan(-1)", "Move the timeline back"),
    Command("right", "→", "pan(1)", "Move the timeline forward"),
    Command("n", "n", "next_node", "Look into the next node", "node"),
    Command("t", "t", "switch_theme", "Light or dark theme", "theme"),
    Command("escape", "esc", "back", "Back, or clear the filter"),
    Command("colon,ctrl+p", ":", "commands", "Command palette", "commands"),
)
_MOVES = (
    ("1-8", "One panel alone, and back"),
    ("tab", "The next panel"),
    ("↑ ↓", "Move, as do j k PgUp PgDn g G"),
    ("enter", "Open the job or node"),
)


def offered(is_read_only: bool) -> list[Command]:
    return [command for command in COMMANDS if not (is_read_only and command.is_control)]


class KeyLine(Canvas):
    IS_RAISED = True

    def __init__(self, fleet: Fleet, commands: list[Command]) -> None:
        super().__init__(fleet)
        self._commands = [command for command in commands if command.word]

    def draw(self, width: int, height: int) -> list[Line]:
        parts = [
            clickable(
                line((command.shown, "info.strong"), (f" {command.word}", "quiet")), f"app.{command.action}"
            )
            for command in self._commands
        ]
        return [as_many_as_fit(parts, width)]


class Tabs(Canvas):
    """Names the panels when not all are on the screen."""

    alone: str | None = None

    def draw(self, width: int, height: int) -> list[Line]:
        tabs = [
            line((f"{digit} {name}", "info.tag"))
            if name == self.alone
            else line((str(digit), "info.strong"), (f" {name}", "quiet"))
            for digit, name in enumerate(PANELS, 1)
        ]
        parts = [clickable(tab, f"app.panel({digit})") for digit, tab in enumerate(tabs, 1)]
        return [as_many_as_fit(parts, width, "  " if width > 90 else " ")]


class HelpScreen(Sheet):
    BINDINGS = [("question_mark", "dismiss")]  # noqa: RUF012

    def __init__(self, fleet: Fleet, commands: list[Command]) -> None:
        super().__init__(_HelpPanel(fleet, commands))


class _HelpPanel(Panel):
    def __init__(self, fleet: Fleet, commands: list[Command]) -> None:
        super().__init__(fleet, "Help")
        self._entries = [*_MOVES, *((command.shown, command.meaning) for command in commands)]

    def draw(self, width: int, height: int) -> list[Line]:
        self.caption = ("esc closes", "quiet")
        entries = [line((f"{keys:>5} ", "info.strong"), meaning) for keys, meaning in self._entries]
        half = (len(entries) + 1) // 2
        lines = [row(entries[at::half], [width // 2 - 1] * 2) for at in range(half)]
        mouse = "Click a row, a heading or a key. A double click opens a row, and the wheel scrolls."
        deadlines = "✓ on time by the estimate  ! will be late  ? no estimate  ✗ missed"
        return [
            *lines,
            Line(),
            *paragraph(mouse, width, "quiet"),
            Line(),
            line(("Partitions", "plain.strong")),
            marks.legend(),
            line(("Deadlines", "plain.strong")),
            line((deadlines, "quiet")),
        ]
