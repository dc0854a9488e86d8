"""A line of words in roles. Rich's Text took most of a redraw to keep spans that may overlap."""

from collections.abc import Iterable
from typing import Self

from rich.cells import cell_len, set_cell_size

Run = tuple[str, str]
"""Words, and their roles with spaces between them. A later role paints over an earlier one."""


class Line:
    __slots__ = ("runs", "width")

    def __init__(self, runs: Iterable[Run] = (), width: int = 0) -> None:
        self.runs, self.width = list(runs), width

    def __bool__(self) -> bool:
        return bool(self.runs)

    @property
    def plain(self) -> str:
        return "".join(words for words, _ in self.runs)

    def append(self, words: str, role: str = "") -> Self:
        """The words must be printable."""
        if words:
            self.runs.append((words, role))
            self.width += len(words) if words.isascii() else cell_len(words)
        return self

    def extend(self, other: "Line") -> Self:
        self.runs += other.runs
        self.width += other.width
        return self

    def with_role(self, added: str) -> "Line":
        return Line(((words, f"{role} {added}") for words, role in self.runs), self.width)

    def cut(self, width: int) -> "Line":
        """With an ellipsis, if it is wider than that."""
        if self.width <= width:
            return self
        kept = Line()
        for words, role in self.runs if width > 0 else ():
            if kept.width + cell_len(words) >= width:
                return kept.append(set_cell_size(words, width - kept.width - 1) + "…", role)
            kept.append(words, role)
        return kept
