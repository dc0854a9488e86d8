"""Within a device's worker: a thread that takes waiting partitions to the device in batches."""

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from engine import clock
from engine.backends.base import Backend, Vector
from engine.concurrency.rank import Rank
from engine.errors import CuzkError
from engine.groth16.assemble import Sums
from engine.groth16.prove import WIRE_STAGES, BatchItem, Marks, Prover, marking

StageTime = tuple[str, str, float, float]
"""A stage, the stream that it ran on, its start and its end."""


class AbandonedError(CuzkError):
    """The engine no longer wants this partition's sums, or this key."""


@dataclass(eq=False)
class BatchEntry:
    """An uploaded witness that waits for its turn on the device."""

    number: int
    rank: Rank
    prover: Prover
    wires: Vector
    is_wanted: Callable[[], bool]
    outcome: Future[tuple[Sums, list[StageTime]]] = field(default_factory=Future)


class Batcher:
    """Computes batches on one stream. A worker has one for critical partitions and one for the rest."""

    def __init__(
        self,
        backend: Backend,
        name: str,
        urgency: int,
        batch: int,
        announce: Callable[[list[int]], None],
        yields_to: "Batcher | None" = None,
    ) -> None:
        self.name, self.urgency = name, urgency
        self._backend, self._batch, self._announce, self._yields_to = backend, batch, announce, yields_to
        self._waiting: list[BatchEntry] = []
        self._changed = threading.Condition()
        self.computing = threading.Lock()
        self.uploading = threading.Lock()
        self._idle = threading.Event()
        self._idle.set()
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, entry: BatchEntry) -> None:
        with self._changed:
            self._waiting.append(entry)
            self._idle.clear()
            self._changed.notify()
        self.drop_unwanted()

    def drop_unwanted(self) -> None:
        with self._changed:
            for entry in [entry for entry in self._waiting if not entry.is_wanted()]:
                self._waiting.remove(entry)
                entry.outcome.set_exception(AbandonedError())
            self._changed.notify()

    def _serve(self) -> None:
        while True:
            self._run(self._next_batch())

    def _next_batch(self) -> list[BatchEntry]:
        """The best-ranked entry and others of its circuit. It never waits for a batch to fill."""
        with self._changed:
            while not self._waiting:
                self._idle.set()
                self._changed.wait()
            self._waiting.sort(key=lambda entry: entry.rank)
            batch = [entry for entry in self._waiting if entry.prover is self._waiting[0].prover][
                : self._batch
            ]
            self._waiting = [entry for entry in self._waiting if entry not in batch]
            return batch

    def _run(self, batch: list[BatchEntry]) -> None:
        device = self._backend.device
        self._announce([entry.number for entry in batch])
        try:
            with self.computing, device.named_errors(), device.stream(self.name, self.urgency):
                batch[0].prover.compute(
                    [self._item(entry, len(batch) > 1) for entry in batch], self.name, self.urgency
                )
        except Exception as error:
            for entry in batch:
                if not entry.outcome.done():
                    entry.outcome.set_exception(error)

    def _item(self, entry: BatchEntry, has_company: bool) -> BatchItem:
        device = self._backend.device
        marks: Marks = {}
        sums: Sums = defaultdict(list)

        def pause() -> None:
            while self._yields_to and entry.is_wanted() and not self._yields_to._idle.wait(0.1):
                pass

        def span(stage: str) -> AbstractContextManager[None]:
            pause()
            return marking(device, marks, stage)

        def finished() -> None:
            if not entry.is_wanted():
                entry.outcome.set_exception(AbandonedError())
                return
            times = iter(device.times([mark for pair in marks.values() for mark in pair]))
            spans = [
                (stage, self._stream_of(stage, entry.prover), next(times), next(times)) for stage in marks
            ]
            if has_company:
                # Between and after its own stages, this partition waited for the rest of its batch.
                spans.append(("queue", "", min(start for _, _, start, _ in spans), clock.now()))
            entry.outcome.set_result((dict(sums), spans))

        # Only the item refers to the wires, so that their memory is free as soon as it is finished.
        wires, entry.wires = entry.wires, Vector(None)
        return BatchItem(wires, span, entry.is_wanted, finished, pause, sums, marks)

    def _stream_of(self, stage: str, prover: Prover) -> str:
        return f"{self.name} wires" if stage in WIRE_STAGES and prover.runs_beside else self.name
