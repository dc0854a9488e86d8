"""What the commands that run an engine share."""

import asyncio
import signal
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from cuzk.outcomes import first_of
from cuzk_tui.terminal import tell
from engine.backends.choice import describe_backend
from engine.errors import about
from engine.pipeline.engine import Engine
from engine.pipeline.journal import News
from engine.pipeline.messages import Notice, Spans
from engine.pipeline.timings import Trace
from engine.progress import Progress

T = TypeVar("T")


def warn(news: News) -> None:
    if isinstance(news, Notice) and news.level == "warning":
        tell(news.text)


def show_progress(engine: Engine, progress: Progress) -> None:
    """Of what the devices do before they can prove, such as compiling kernels and loading keys."""
    engine.plant.on_progress = lambda task, fraction: progress(task, round(1000 * fraction), 1000)


async def attended(engine: Engine, work: Coroutine[Any, Any, T]) -> T:
    """Runs the work, naming the back end and any trouble. Fails if no device can start."""

    async def watch() -> T:
        await engine.plant.started()
        for device in engine.plant.devices:
            if device.description:
                tell(describe_backend(device.description.name, engine.plant.why_cpu))
        raise await engine.plant.broken()

    engine.listen(warn)
    return await first_of(work, watch())


def on_signals(numbers: list[signal.Signals], first: Callable[[], object]) -> None:
    """The first signal calls `first`, and the next stops the running task at once."""
    task, loop = asyncio.current_task(), asyncio.get_running_loop()

    def signalled() -> None:
        first()
        for number in numbers:
            loop.add_signal_handler(number, lambda: task and task.cancel())

    for number in numbers:
        loop.add_signal_handler(number, signalled)


@contextmanager
def tracing(engine: Engine, path: Path | None) -> Iterator[None]:
    if path is None:
        yield
        return
    with about(path):
        file = path.open("w")
    trace = Trace(file)

    def record(news: News) -> None:
        # A trace is not worth a proof, so a full disk only cuts it short.
        with suppress(OSError, ValueError):
            if isinstance(news, Spans):
                trace.add(news.spans)

    engine.listen(record)
    try:
        yield
    finally:
        with suppress(OSError), file:
            trace.close()
