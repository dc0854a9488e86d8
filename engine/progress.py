"""How long work says how far it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a task's name, the amount done and the total."""


def silent(task: str, done: int, total: int) -> None:
    pass
