"""The prover: from a witness on the device to the sums of a key's queries."""

import functools
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field

import numpy as np

from engine.backends.base import Backend, Pause, PendingSum, Vector
from engine.backends.device import Array, Device
from engine.curves import SCALAR_WORDS
from engine.errors import ProofError, UnsatisfiedError
from engine.groth16.assemble import Sums
from engine.groth16.keys import KeySource
from engine.groth16.pieces import Piece, load_pieces, with_points
from engine.groth16.plan import Plan
from engine.groth16.qap import load_matrix
from engine.groth16.reductions import HScalars, StageTimer
from engine.groth16.spill import VectorRoom
from engine.groth16.tables import Tables
from engine.groth16.workspace import Workspace
from engine.progress import Progress, silent
from engine.r1cs.circuit import C
from engine.r1cs.witness import Witness
from engine.scalars import Scalars

WIRE_STAGES = ("msm_l", "msm_a", "msm_b_g2")
"""These stages need only the witness, and so can run beside the NTTs and h."""

Marks = dict[str, tuple[object, object]]
"""For each stage, the device's marks of its first start and its last end."""
_Started = deque[tuple[str, list[PendingSum]]]
"""Sums that are under way, each with the name of its query."""


@contextmanager
def marking(device: Device, marks: Marks, stage: str) -> Iterator[None]:
    start = marks[stage][0] if stage in marks else device.mark()
    yield
    marks[stage] = start, device.mark()


@dataclass
class BatchItem:
    """One witness of a batch."""

    wires: Vector
    stage: StageTimer = nullcontext
    is_wanted: Callable[[], bool] = lambda: True
    """Asked before each stage. The sums of one that is no longer wanted stay incomplete."""
    finished: Callable[[], None] = lambda: None
    """Called as soon as the device has done with it, which may be before the batch ends."""
    pause: Pause = None
    sums: Sums = field(default_factory=lambda: defaultdict(list), repr=False)
    marks: Marks = field(default_factory=dict, repr=False)
    """Receives the marks of a proof that is launched whole, for which `stage` is not called."""


class Prover:
    """A circuit and its key, loaded for a back end."""

    def __init__(
        self,
        backend: Backend,
        key: KeySource,
        plan: Plan | None = None,
        progress: Progress = silent,
    ) -> None:
        """With no plan, the whole key is resident."""
        plan = plan or Plan(sum(query.size for query in key.layout.summed))
        self.circuit = circuit = key.layout.circuit
        self.backend = backend = backend.over(circuit.field)
        self._reduction = key.layout.reduction
        self._space = Workspace(backend, key.layout, plan.work, plan.resident)
        self.runs_beside = self._space.runs_beside
        self._base = key.base.witness if key.base else None
        self._base_sums = key.base.sums if key.base else {}
        self._is_streamed, self._making_tables = not plan.resident, threading.Lock()
        with ExitStack() as pins:
            pieces = load_pieces(backend, key, plan, self._space, pins, progress)
            self._h_pieces = [piece for piece in pieces if piece.query.name == "h"]
            self._wire_pieces = [piece for piece in pieces if piece.query.name != "h"]
            self._held_tables: Tables | None = Tables(backend, circuit, self._base, self._wire_pieces)
            self._spills = [self._new_spill()] if self._space.vectors == 1 else []
            for spill in self._spills:
                pins.enter_context(backend.device.pinned(spill))
            self._pins = pins.pop_all()

    @property
    def _tables(self) -> Tables:
        with self._making_tables:
            if not self._held_tables:
                self._held_tables = Tables(self.backend, self.circuit, self._base, self._wire_pieces)
            return self._held_tables

    def leave_device(self) -> None:
        """If no point is resident, frees all that it holds on the device until the next proof."""
        if self._is_streamed:
            with self._making_tables:
                self._held_tables = None

    def close(self) -> None:
        """Unpins the host memory that the plan pinned, if any."""
        self._pins.close()

    def upload(self, witness: Witness) -> Vector:
        """Gives the wires that the key's queries are summed over: the witness, minus any base."""
        backend, tables, bits = self.backend, self._tables, self.backend.put(witness.bits)
        if not tables.base:
            return Vector(backend.put(witness.numbers), bits, tables.wide)
        numbers = backend.scalars(len(witness.numbers))
        backend.device.copy_in(numbers, witness.numbers)
        backend.combine(numbers, 1, numbers, -1, tables.base.numbers)
        return Vector(numbers, bits, tables.wide, tables.base.bits)

    def sums(self, wires: Vector, stage: StageTimer = nullcontext) -> Sums:
        item = BatchItem(wires, stage)
        self.compute([item])
        return item.sums

    def compute(self, batch: Sequence[BatchItem], lane: str = "", urgency: int = 0) -> None:
        """Fills in the items' sums. `lane` names the streams, and must differ for calls at the same time."""
        self.backend.device.wait()
        if not self.runs_beside:
            self._sum_wires(batch, f"{lane} wire points", urgency + 1)
        to_do = list(batch)
        while to_do:
            # Cancelled items go first, since they take no time and another job may need their memory.
            item = to_do.pop(min(range(len(to_do)), key=lambda i: to_do[i].is_wanted()))
            if self._space.is_replayed:
                self._replay(item, lane, urgency + 1)
            else:
                with self._wires_beside(item, lane, urgency + 1) as collect:
                    self._sum_h(item, f"{lane} h points", urgency + 1, meanwhile=collect)
            for query, share in self._base_sums.items() if item.is_wanted() else ():
                item.sums[query].append(share)
            # The next witness may be given this memory before the batch ends.
            item.wires = Vector(None)
            item.finished()

    def check_witness(self, wires: Vector, sums: Sums) -> None:
        """Explains why these sums gave no valid proof: it raises an error if the witness is at fault."""
        if self.circuit.has_c:
            if (row := self.first_unsatisfied_row(wires)) is not None:
                raise ProofError(f"the witness does not satisfy row {row}")
        elif self._is_key_intact() and self.sums(wires) == sums:
            raise UnsatisfiedError(
                "the witness does not satisfy the constraints of this key. "
                "With the circuit's .r1cs, `snarkjs wtns check` says which"
            )

    def _is_key_intact(self) -> bool:
        """Whether every point is on the curve, which almost any damage to one would end."""
        pieces, check = [*self._h_pieces, *self._wire_pieces], self.backend.check_points
        with closing(with_points(self.backend, pieces, "checked points", 0)) as loaded:
            return all(check(piece.query.group, points) is None for piece, points in loaded)

    def first_unsatisfied_row(self, wires: Vector) -> int | None:
        """Evaluates C too, which proving never does. The wires are as `upload` gives them."""
        tables = self._tables
        if tables.base:
            numbers = self.backend.scalars(len(wires.numbers))
            self.backend.combine(numbers, 1, wires.numbers, 1, tables.base.numbers)
            wires = Vector(numbers, wires.bits, wires.wide)
        errors = self.backend.multiply_rows(tables.rows(wires))
        self.backend.combine(errors, -1, errors, 0, errors)
        self.backend.apply(load_matrix(self.backend, self.circuit.matrix(C)), wires, len(errors), errors)
        return self.backend.first_difference(errors)

    def _new_spill(self) -> Scalars:
        return np.empty((self.circuit.domain, SCALAR_WORDS), np.uint64)

    @contextmanager
    def _vector_room(self, backend: Backend) -> Iterator[VectorRoom]:
        if self._space.vectors > 1:
            yield VectorRoom(backend, self._space.vectors)
            return
        try:
            spill = self._spills.pop()
        except IndexError:
            # Another lane has the pinned vector, and may be paused until this one is done.
            yield VectorRoom(backend, 1, self._new_spill())
            return
        try:
            yield VectorRoom(backend, 1, spill)
        finally:
            self._spills.append(spill)

    def _replay(self, item: BatchItem, lane: str, urgency: int) -> None:
        """Python takes longer to launch a small proof's kernels in turn than the card takes to run them."""
        device, tables = self.backend.device, self._tables

        def start(numbers: Array, bits: Array) -> tuple[_Started, Marks]:
            marks: Marks = {}
            own = BatchItem(Vector(numbers, bits, tables.wide), functools.partial(marking, device, marks))
            started = self._start_wires_beside(own, lane, urgency)
            room = VectorRoom(self.backend, self._space.vectors)
            h = self._reduction.scalars(room, tables.twiddles, tables.rows(own.wires), own.stage)
            with own.stage("msm_h"):
                started.append(("h", [self._start_h_piece(own, h, p, p.resident) for p in self._h_pieces]))
            return started, marks

        if item.pause:
            item.pause()
        if item.is_wanted():
            with device.replayed(self, start, item.wires.numbers, item.wires.bits) as (started, marks):
                for query, sums in started:
                    # The host finishes each query's sum while the card is still at the later ones.
                    with device.stream(f"{lane} {query}", urgency):
                        device.times([marks[f"msm_{query}"][1]])
                        item.sums[query] += [pending() for pending in sums]
                item.marks.update(marks)

    def _sum_h(self, item: BatchItem, stream: str, urgency: int, meanwhile: Callable[[], None]) -> None:
        """`meanwhile` is called while the device works on each piece."""
        if not item.is_wanted():
            return
        tables = self._tables
        self._space.reserve()
        with self._vector_room(self.backend.with_pause(item.pause)) as room:
            h = self._reduction.scalars(room, tables.twiddles, tables.rows(item.wires), item.stage)
            with (
                item.stage("msm_h"),
                closing(with_points(self.backend, self._h_pieces, stream, urgency)) as pieces,
            ):
                for piece, points in pieces:
                    if not item.is_wanted():
                        break
                    pending = self._start_h_piece(item, h, piece, points)
                    meanwhile()
                    item.sums["h"].append(pending())

    def _start_h_piece(self, item: BatchItem, h: HScalars, piece: Piece, points: Array) -> PendingSum:
        scalars, index = h.of_points(self.backend, piece.first, piece.count)
        backend = self._space.backend_for(piece.query, len(scalars)).with_pause(item.pause)
        return backend.start_msm(piece.query.group, points, scalars, index)

    def _sum_wires(self, batch: Sequence[BatchItem], stream: str, urgency: int) -> None:
        """Sums the wire queries for the whole batch, so that points which stream are fetched only once."""
        self._space.reserve()
        with closing(with_points(self.backend, self._wire_pieces, stream, urgency)) as pieces:
            for piece, points in pieces:
                if not (wanted := [item for item in batch if item.is_wanted()]):
                    break
                for item in wanted:
                    started = self._start_wire_piece(item, piece, points)
                    item.sums[piece.query.name] += [pending() for pending in started]

    @contextmanager
    def _wires_beside(self, item: BatchItem, lane: str, urgency: int) -> Iterator[Callable[[], None]]:
        """If the wire queries run beside h, starts them. The function given waits for them."""
        is_due = self.runs_beside and item.is_wanted()
        started = self._start_wires_beside(item, lane, urgency) if is_due else _Started()

        def collect() -> None:
            while started:
                query, sums = started.popleft()
                with self.backend.device.stream(f"{lane} {query}", urgency):
                    item.sums[query] += [pending() for pending in sums]

        yield collect
        collect()

    def _start_wires_beside(self, item: BatchItem, lane: str, urgency: int) -> _Started:
        """Starts each wire query on its own stream.

        An MSM ends in steps with few threads, during which the others fill the device. One thread starts them
        all, since several would spend longer handing each other the interpreter's lock.
        """
        started = _Started()
        for piece in self._wire_pieces:
            with self.backend.device.stream(f"{lane} {piece.query.name}", urgency):
                started.append((piece.query.name, self._start_wire_piece(item, piece, piece.resident)))
        return started

    def _start_wire_piece(self, item: BatchItem, piece: Piece, points: Array) -> list[PendingSum]:
        query, count = piece.query, piece.numbers.stop - piece.numbers.start
        backend = self._space.backend_for(query, count).with_pause(item.pause)
        bits, numbers = item.wires.bits[piece.words], item.wires.numbers[piece.numbers]
        tables = self._tables
        members, base_bits = tables.members[piece], tables.base.bits[piece.words] if tables.base else None
        with item.stage(f"msm_{query.name}"):
            # Kept with the key, the three queries' indices would take 12 bytes for each wide wire.
            index = backend.ranks(members, tables.wide[piece.words], count)
            sums = [backend.start_msm(query.group, points, numbers, index)]
            del index
            if piece.has_bits:
                sums.append(backend.start_subset_sum(query.group, points, bits, members, base_bits))
        return sums
