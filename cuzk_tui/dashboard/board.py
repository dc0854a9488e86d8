"""The main screen: which panels it has room for, and where."""

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Input

from cuzk_tui.dashboard.canvas import Canvas
from cuzk_tui.dashboard.fleet import Fleet
from cuzk_tui.dashboard.keys import PANELS, KeyLine, Tabs, offered
from cuzk_tui.dashboard.panels.base import Panel
from cuzk_tui.dashboard.panels.devices import DevicesPanel
from cuzk_tui.dashboard.panels.jobs import JobsPanel
from cuzk_tui.dashboard.panels.memory import MemoryPanel
from cuzk_tui.dashboard.panels.nodes import NodesPanel
from cuzk_tui.dashboard.panels.pipeline import PipelinePanel
from cuzk_tui.dashboard.panels.summary import Answers, Masthead
from cuzk_tui.dashboard.panels.throughput import EventsPanel, ThroughputPanel
from cuzk_tui.dashboard.panels.timeline import TimelinePanel

_WIDE, _TALL, _TALLER = 140, 32, 42
_TIMELINE_FRAME = 3
_WIDTHS = {"Memory": 50, "Throughput": 53, "Nodes": 48}


class Board(Screen[None]):
    AUTO_FOCUS = "#jobs"

    def __init__(self, fleet: Fleet, is_read_only: bool) -> None:
        super().__init__()

        def named(heading: str) -> tuple[Fleet, str, int]:
            return fleet, heading, PANELS.index(heading) + 1

        self.timeline, self.jobs = TimelinePanel(*named("Timeline")), JobsPanel(*named("Jobs"))
        self._rows: dict[str, list[Panel]] = {
            "now": [PipelinePanel(*named("Pipeline")), DevicesPanel(*named("GPUs"))],
            "past": [self.timeline, MemoryPanel(*named("Memory"))],
            "work": [self.jobs],
            "rest": [
                ThroughputPanel(*named("Throughput")),
                NodesPanel(*named("Nodes")),
                EventsPanel(*named("Events")),
            ],
        }
        self._top = Masthead(fleet, is_read_only), Answers(fleet), Tabs(fleet)
        self._keys = KeyLine(fleet, offered(is_read_only))
        self._filter = Input(placeholder="Words of an id, kind, priority, state or error", compact=True)
        self.alone: str | None = None
        """The panel that has the screen to itself."""

    def compose(self) -> ComposeResult:
        yield from self._top
        for name, panels in self._rows.items():
            yield Horizontal(*panels, id=name)
        yield self._filter
        yield self._keys

    def redraw(self) -> None:
        self.jobs.forget_list()
        for widget in self.query(Canvas):
            widget.redraw()
        if not self.alone:
            self.query_one("#past").styles.height = self._timeline_height()

    def show(self, alone: str | None) -> None:
        self.alone = self._top[2].alone = alone
        self._arrange()
        self.query_one(f"#{(alone or 'jobs').lower()}").focus()
        self._top[2].redraw()

    def begin_filter(self) -> None:
        if not self.jobs.display:
            self.show("Jobs")
        self._filter.display, self._keys.display = True, False
        self._filter.focus()

    def back(self) -> None:
        if self._filter.display or (self.jobs.filter and self.jobs.display):
            self._filter.value = ""
            self.jobs.focus()
        elif self.alone:
            self.show(None)

    def on_input_changed(self, event: Input.Changed) -> None:
        self.jobs.filter = event.value.strip()
        self.jobs.rewind()

    def on_input_submitted(self) -> None:
        self.jobs.focus()

    def on_input_blurred(self) -> None:
        self._filter.display, self._keys.display = False, True

    def on_resize(self) -> None:
        self._arrange()

    def _arrange(self) -> None:
        """Sets sizes directly, since a change of class would restyle every widget."""
        width, height = self.size
        shown = {"Pipeline", "Jobs"} | ({"Timeline"} if height >= _TALL else set())
        if width >= _WIDE:
            shown |= {"GPUs", "Memory"} if height >= _TALL else {"GPUs"}
        if height >= _TALLER:
            shown |= {"Throughput", "Events", "Nodes"} if width >= _WIDE else {"Throughput"}
        shown = {self.alone} if self.alone else shown
        heights: dict[str, int | str] = {
            "now": 9 + (width >= _WIDE),
            "past": self._timeline_height(),
            "work": "1fr",
            "rest": 7,
        }
        for name, panels in self._rows.items():
            for panel in panels:
                panel.display = panel.heading in shown
                is_fixed = width >= _WIDE and not self.alone
                panel.styles.width = _WIDTHS.get(panel.heading, "1fr") if is_fixed else "1fr"
            holder = self.query_one(f"#{name}")
            holder.display = any(panel.display for panel in panels)
            holder.styles.height = "1fr" if self.alone else heights[name]
        self._top[1].styles.height = 1 if width >= _WIDE else 3
        self._top[2].display = len(shown) < len(PANELS)

    def _timeline_height(self) -> int:
        """A line for each lane, as far as the jobs can spare them."""
        return max(0, min(max(self.timeline.lanes + _TIMELINE_FRAME, 11), self.size.height // 3 - 1))
