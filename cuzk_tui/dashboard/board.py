"""The main screen: its panels and its filter."""

from textual.app import ComposeResult
from textual.geometry import Region
from textual.layout import Layout
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Input

from cuzk_tui.dashboard.arrangement import Placed, regions
from cuzk_tui.dashboard.canvas import Canvas
from cuzk_tui.dashboard.fleet import Fleet
from cuzk_tui.dashboard.keys import PANELS, KeyLine, Tabs, offered
from cuzk_tui.dashboard.panels.devices import DevicesPanel
from cuzk_tui.dashboard.panels.jobs import JobsPanel
from cuzk_tui.dashboard.panels.memory import MemoryPanel
from cuzk_tui.dashboard.panels.nodes import NodesPanel
from cuzk_tui.dashboard.panels.pipeline import PipelinePanel
from cuzk_tui.dashboard.panels.summary import Answers, Masthead
from cuzk_tui.dashboard.panels.throughput import EventsPanel, ThroughputPanel
from cuzk_tui.dashboard.panels.timeline import TimelinePanel


class Board(Screen[None]):
    AUTO_FOCUS = "#jobs"
    BLANK = True

    def __init__(self, fleet: Fleet, is_read_only: bool) -> None:
        super().__init__()

        def named(heading: str) -> tuple[Fleet, str, int]:
            return fleet, heading, PANELS.index(heading) + 1

        self.timeline, self.jobs = TimelinePanel(*named("Timeline")), JobsPanel(*named("Jobs"))
        self._tabs, self._keys = Tabs(fleet), KeyLine(fleet, offered(is_read_only))
        panels = [
            PipelinePanel(*named("Pipeline")),
            DevicesPanel(*named("GPUs")),
            self.timeline,
            MemoryPanel(*named("Memory")),
            self.jobs,
            ThroughputPanel(*named("Throughput")),
            NodesPanel(*named("Nodes")),
            EventsPanel(*named("Events")),
        ]
        lines = Masthead(fleet, is_read_only), Answers(fleet), self._tabs, self._keys
        self._names: dict[Canvas, str] = {each: type(each).__name__ for each in lines}
        self._names |= {panel: panel.heading for panel in panels}
        self._places: dict[str, Region] = {}
        self._filter = Input(placeholder="Words of an id, kind, priority, state or error", compact=True)
        self.alone: str | None = None
        """The panel that has the screen to itself."""

    @property
    def layout(self) -> Layout:
        return Placed(self._place)

    def compose(self) -> ComposeResult:
        yield from self._names
        yield self._filter

    def redraw(self) -> None:
        self.jobs.forget_list()
        for widget in self._names:
            widget.redraw()
        self._arrange()

    def show(self, alone: str | None) -> None:
        self.alone = self._tabs.alone = alone
        self._arrange()
        self.set_focus(self.query_one(f"#{(alone or 'jobs').lower()}"), scroll_visible=False)
        self._tabs.redraw()

    def begin_filter(self) -> None:
        if not self.jobs.display:
            self.show("Jobs")
        self._filter.display = True
        self.set_focus(self._filter, scroll_visible=False)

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
        self._filter.display = False

    def on_resize(self) -> None:
        self._arrange()

    def _arrange(self) -> None:
        places = regions(self.size, self.alone, self.timeline.lanes)
        if places != self._places:
            self._places = places
            for widget, name in self._names.items():
                widget.display = name in places
            # Asked of a child, since only then does Textual drop the arrangement that it has cached.
            self._keys.refresh(layout=True)

    def _place(self, widget: Widget) -> Region:
        """The filter lies over the line of keys."""
        name = self._names[widget] if isinstance(widget, Canvas) else "KeyLine"
        return self._places.get(name, Region())
