"""The worker that drives one device. It has a process because some CUDA errors last until a process ends."""

import gc
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine import clock
from engine.backends.base import Backend, Vector
from engine.backends.choice import count_gpus, open_backend
from engine.backends.device import CardMemory
from engine.catalog import Catalog
from engine.concurrency.rank import Rank
from engine.config import BackendName, Settings
from engine.curves import BLS12_381, Field
from engine.errors import DeviceError
from engine.groth16.assemble import Sums
from engine.groth16.keys import KeySource
from engine.groth16.plan import Footprint, Plan, footprint
from engine.groth16.prepared_file import FileVersion, PreparedKey
from engine.groth16.prove import Prover
from engine.processes.child import HEARTBEAT_SECONDS, send_to_parent
from engine.processes.shared_memory import Slot, witness_in
from engine.progress import Progress
from engine.workers.batching import AbandonedError, BatchEntry, Batcher, StageTime

# The longest kernel takes under a second on an H100, and a slow card that is shared some ten times as long.
_STALL_SECONDS = 15
# Pinning takes 0.4 s for each GiB. A larger slot, a WindowPoSt's, is used too seldom to earn that back.
_MOST_PINNED_BYTES = 2**30


@dataclass(frozen=True)
class DeviceCall:
    """One partition, whose witness is in a slot. The number lets the engine abandon the call."""

    number: int
    circuit: str
    slot: Slot
    rank: Rank
    is_critical: bool


@dataclass(frozen=True)
class Description:
    """What a worker knows of its device. It sends the first as it starts."""

    name: str
    uuid: str | None
    memory: CardMemory | None
    gpus: int
    """How many cards the host has."""
    copied_bytes: int
    """How much has crossed the bus since the worker started."""


@dataclass(frozen=True)
class BatchBegun:
    """Tells the engine the numbers of the calls that the device has begun to compute."""

    numbers: list[int]


@dataclass(frozen=True)
class LoadProgress:
    """Tells the engine how far the worker is with a circuit's key or, with no circuit, its kernels."""

    circuit: str | None
    task: str
    fraction: float


@dataclass(frozen=True)
class KeyWarning:
    """Tells the engine why a key is slower than it could be."""

    text: str


@dataclass(frozen=True)
class PreparedKeyLoaded:
    """Tells the engine that the load with this number took a prepared key, just before that load answers."""

    number: int
    circuit: str
    file: FileVersion


class DeviceWorker:
    """Holds a back end and its loaded keys, and turns witnesses into sums. Each call has its own thread."""

    def __init__(self, settings: Settings, catalog: Catalog, backend: BackendName, ordinal: int) -> None:
        self._gpus = self.count_gpus() if backend == BackendName.CUDA else 0
        self.catalog = catalog
        self.backend = self.open(backend, ordinal)
        self._provers: dict[str, Prover] = {}
        self._allocating: dict[str, threading.Lock] = defaultdict(threading.Lock)
        """Held while a circuit's key takes its memory."""
        self._slots: dict[int, tuple[NDArray[np.uint8], ExitStack]] = {}
        self._abandoned: deque[int] = deque(maxlen=4096)
        batch = settings.pipeline.batch
        self._critical = Batcher(self.backend, "critical", 2, batch, self._announce)
        self._normal = Batcher(self.backend, "compute", 0, batch, self._announce, yields_to=self._critical)
        self._warmed: set[str] = set()
        with self._on_stream("critical"):
            self._warm_up(self.backend.field, self._progress(None))
        send_to_parent(self.describe())

    def use_catalog(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def count_gpus(self) -> int:
        return count_gpus()

    def open(self, backend: BackendName, ordinal: int) -> Backend:
        return open_backend(backend, BLS12_381, ordinal, self._progress(None))

    def key(self, circuit: str, progress: Progress) -> KeySource:
        return self.catalog.proving_key(
            circuit, self.backend, progress, lambda text: send_to_parent(KeyWarning(text))
        )

    def prover(self, circuit: str, key: KeySource, plan: Plan, progress: Progress) -> Prover:
        return Prover(self.backend, key, plan, progress)

    def describe(self) -> Description:
        device = self.backend.device
        with device.named_errors():
            return Description(device.name, device.uuid, device.memory(), self._gpus, device.copied_bytes)

    def why_stuck(self) -> str | None:
        # An error of the device is reported by the call that meets it.
        with suppress(DeviceError), self.backend.device.named_errors():
            if (seconds := self.backend.device.stalled_checks() * HEARTBEAT_SECONDS) >= _STALL_SECONDS:
                return f"the card has finished no kernel for {seconds} s"
        return None

    def limit_memory(self, size: int) -> None:
        self.backend.device.limit_memory(size)

    def footprint(self, circuit: str) -> Footprint:
        return footprint(self.backend, *self.catalog.layouts(circuit))

    def load(self, number: int, circuit: str, plan: Plan, suspects: frozenset[FileVersion]) -> bytes:
        """Gives the verifying key. An `unload` with the same number ends the load at its next step.

        A prepared key whose file is among the suspects is passed over for its plain key.
        """
        device, report = self.backend.device, self._progress(circuit)

        def progress(task: str, done: int, total: int) -> None:
            if number in self._abandoned:
                raise AbandonedError
            report(task, done, total)

        with self._on_stream(f"load {circuit}"):
            gc.collect()
            try:
                self._warm_up(self.catalog.circuit(circuit).field, report)
                key = self.key(circuit, progress)
                if isinstance(key, PreparedKey) and key.file in suspects:
                    key = key.plain
                # The error ends here, so that its traceback does not keep the points alive.
                with self._allocating[circuit], suppress(AbandonedError):
                    progress("Loading parameters", 0, 1)
                    self._provers[circuit] = self.prover(circuit, key, plan, progress)
                    if isinstance(key, PreparedKey):
                        send_to_parent(PreparedKeyLoaded(number, circuit, key.file))
                    return key.verifying_key.packed
                raise AbandonedError
            finally:
                device.release_memory()

    def unload(self, number: int, circuit: str) -> None:
        """Frees a key's memory before any later call begins, even if its load has not ended."""
        self._abandoned.append(number)
        with self._allocating[circuit]:
            if circuit in self._provers:
                self._provers.pop(circuit).close()
        self.release_memory()

    def release_memory(self) -> None:
        """Gives the driver back the blocks that are kept for the next proof."""
        # The traceback of a failed or abandoned partition may still refer to its arrays.
        gc.collect()
        self.backend.device.release_memory()

    def leave_room(self) -> None:
        """As `release_memory`, and keys that stream give up their tables too."""
        for prover in list(self._provers.values()):
            prover.leave_device()
        self.release_memory()

    def drop_slot(self, number: int) -> None:
        if number in self._slots:
            self._slots[number][1].close()
            del self._slots[number]

    def abandon(self, number: int) -> None:
        self._abandoned.append(number)
        for batcher in (self._normal, self._critical):
            batcher.drop_unwanted()

    def prove(self, call: DeviceCall) -> tuple[Sums, list[StageTime]]:
        """Uploads the witness, even while an earlier batch is being computed, and waits for its sums."""
        batcher, device, arrived = self._batcher(call), self.backend.device, clock.now()
        # A stream keeps its freed blocks. A small witness that split a large one's would hold all of it.
        stream = f"{batcher.name} upload {call.slot.size.bit_length()}"
        with batcher.uploading, self._on_stream(stream, batcher.urgency):
            start = device.mark()
            wires = self._upload(call)
            began, ended = device.times([start, device.mark()])
        entry = BatchEntry(
            call.number,
            call.rank,
            self._provers[call.circuit],
            wires,
            lambda: call.number not in self._abandoned,
        )
        del wires
        batcher.submit(entry)
        sums, spans = entry.outcome.result()
        first = next(start for stage, _, start, _ in spans if stage == "evaluation")
        return sums, [("upload", "upload", began, ended), ("queue", "", arrived, first), *spans]

    def check_witness(self, call: DeviceCall, sums: Sums) -> None:
        batcher = self._batcher(call)
        with batcher.computing, self._on_stream(batcher.name, batcher.urgency):
            # The witness would split the block that this stream keeps, and leave too little for a vector.
            self.release_memory()
            self._provers[call.circuit].check_witness(self._upload(call), sums)

    def _warm_up(self, field: Field, progress: Progress) -> None:
        """Compiles a curve's kernels when it is first needed, so that an unused curve costs nothing."""
        if field.type not in self._warmed:
            self.backend.over(field).warm_up(progress)
            self._warmed.add(field.type)

    def _batcher(self, call: DeviceCall) -> Batcher:
        return self._critical if call.is_critical else self._normal

    def _upload(self, call: DeviceCall) -> Vector:
        if call.slot.number not in self._slots:
            memory, pin = call.slot.map(), ExitStack()
            if memory.nbytes <= _MOST_PINNED_BYTES:
                pin.enter_context(self.backend.device.pinned(memory))
            self._slots[call.slot.number] = memory, pin
        prover = self._provers[call.circuit]
        return prover.upload(witness_in(self._slots[call.slot.number][0], prover.circuit))

    @contextmanager
    def _on_stream(self, name: str, urgency: int = 2) -> Iterator[None]:
        with self.backend.device.named_errors(), self.backend.device.stream(name, urgency):
            yield

    def _announce(self, numbers: list[int]) -> None:
        send_to_parent(BatchBegun(numbers))

    def _progress(self, circuit: str | None) -> Progress:
        return lambda task, done, total: send_to_parent(LoadProgress(circuit, task, done / max(total, 1)))
