"""Telling listeners, and the log, what happens in the engine."""

import logging
import time
from collections.abc import Callable

from engine.concurrency.tasks import Level
from engine.errors import as_cuzk_error
from engine.jobs.messages import JobReport, Notice, Spans
from engine.telemetry.stats import Stats

EngineEvent = JobReport | Spans | Notice

_log = logging.getLogger("cuzk")
_log.addHandler(logging.NullHandler())


class EventBus:
    """Hands each event to every listener at once. Its `stats` are the first listener."""

    def __init__(self) -> None:
        self.stats = Stats()
        self.listeners: list[Callable[[EngineEvent], None]] = [self.stats.record]
        self.on_progress: Callable[[str, float], None] = lambda task, fraction: None
        """Hears how far a device is with compiling kernels or with making or loading a key."""

    def notice(self, level: Level, text: str) -> None:
        self.log(level, text := text.encode(errors="backslashreplace").decode())
        self.publish(Notice(time.time(), level, text))

    def log(self, level: Level, text: str) -> None:
        _log.log(logging.getLevelNamesMapping()[level.upper()], "%s", text)

    def publish(self, event: EngineEvent) -> None:
        for listener in list(self.listeners):
            try:
                listener(event)
            except Exception as error:
                # This goes only to the log, since a notice could make the same listener fail again.
                _log.error("A listener missed an event: %s", as_cuzk_error(error))
