"""Every node on the broker."""

from cuzk_tui.dashboard import marks
from cuzk_tui.dashboard.drawing import NONE, Part, duration, graph, hint, line, rate, row
from cuzk_tui.dashboard.line import Line
from cuzk_tui.dashboard.node import Node
from cuzk_tui.dashboard.panels.base import Table

# Heading and width, in the order in which a narrow panel keeps them.
_COLUMNS = (
    ("State", 10),
    ("Busy", -4),
    ("Queued", -6),
    ("Age", -6),
    ("Running", -7),
    ("Failed", -6),
    ("Per hour", -8),
    ("Keys", 4),
    ("Limit", 12),
    ("Devices", 7),
    ("Load", 30),
    ("Version", 8),
)


class NodesPanel(Table):
    def open_row(self, name: str) -> None:
        self.call_later(self.run_action, f"app.look_into({name!r})")

    def draw(self, width: int, height: int) -> list[Line]:
        self.take_names(sorted(self.fleet.nodes))
        places = self.window(height - 1)
        if not self.names:
            return hint("No node yet. Start one with `cuzk serve`.", width, height)
        now, nodes = self.fleet.clock(), self.fleet.nodes.values()
        online = sum(node.condition(now) not in ("offline", "stale", "silent") for node in nodes)
        count = f"{online} of {len(nodes)} online" if self.fleet.is_connected else f"{len(nodes)} last seen"
        self.detail, self.caption = (count, "quiet"), ("enter looks into one", "quiet")
        widths = [min(max(4, *map(len, self.names)), width // 4) + 2]
        for _, column in _COLUMNS:
            if sum(abs(w) + 1 for w in widths) + abs(column) >= width:
                break
            widths.append(column)
        headings = ["  Node", *(name for name, _ in _COLUMNS)]
        lines = [line(" ", row(((name, "quiet.strong") for name in headings), widths))]
        cells = (self._cells(self.fleet.nodes[self.names[at]], now) for at in places)
        return lines + [self.marked(at, row(each, widths)) for at, each in zip(places, cells, strict=True)]

    def _cells(self, node: Node, now: float) -> list[Part]:
        name = (f"▸ {node.name}", "info.strong") if node is self.fleet.chosen else f"  {node.name}"
        condition = marks.condition(node.condition(now) if self.fleet.is_connected else "unknown")
        if not (status := node.status):
            return [name, condition]
        share, age = marks.utilisation(status), node.age(now)
        return [
            name,
            condition,
            NONE if share is None else f"{share:.0%}",
            f"{status.queued:,}",
            ("now", "quiet") if age < 2 else (duration(age), "warn"),
            f"{status.running:,}",
            (f"✗ {status.failed:,}", "bad") if status.failed else ("0", "quiet"),
            rate(sum(kind.per_hour for kind in status.throughput)),
            ("dev", "warn.strong") if status.dev else ("real", "quiet"),
            status.bottleneck.stage if status.bottleneck else (NONE, "quiet"),
            f"{len(status.devices)} {marks.device_word(status)}",
            graph(_mean([device.history[-30:] for device in status.devices]), 30, 1)[0],
            (status.version, "quiet"),
        ]


def _mean(histories: list[list[float]]) -> list[float]:
    moments = zip(*(reversed(history) for history in histories if history), strict=False)
    return [sum(values) / len(values) for values in moments][::-1]
