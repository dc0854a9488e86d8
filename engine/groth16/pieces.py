"""A key's queries in pieces, which stay on the device if there is room, and else stream through it."""

from bisect import bisect_right
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from engine.backends.base import Backend
from engine.backends.device import Array
from engine.groth16.keys import KeySource, Reader
from engine.groth16.layout import Query
from engine.groth16.plan import LOADING_BYTES, Plan
from engine.groth16.workspace import Workspace
from engine.progress import Progress
from engine.r1cs.circuit import Circuit
from engine.r1cs.wires import Members, count_members


@dataclass(eq=False)
class Piece:
    """A run of one query's points. It begins at a word of the packed bits, or for h at a mask of rows."""

    query: Query
    first: int
    count: int
    words: slice = field(default_factory=lambda: slice(0))
    numbers: slice = field(default_factory=lambda: slice(0))
    """The wide wires within those words."""
    has_bits: bool = False
    """Whether any of its wires is a bit, and not wide."""
    resident: Array = None
    pinned: Array = None
    read: Reader | None = None

    @property
    def size(self) -> int:
        return self.count * self.query.group.point_bytes

    def own_members(self) -> Members:
        """Maps the bits of a wire query's words to this piece's points."""
        assert self.query.members is not None
        return self.query.members[self.words] - np.array([0, self.first], np.uint32)


def load_pieces(
    backend: Backend, key: KeySource, plan: Plan, space: Workspace, pins: ExitStack, progress: Progress
) -> list[Piece]:
    """`pins` unpins what this pins."""
    circuit, queries, pieces, done = key.layout.circuit, key.layout.summed, [], 0
    total, on_device, on_host = sum(query.size for query in queries), plan.resident, plan.pinned
    for query in queries:
        read, point_bytes = key.reader(backend, query.name), query.group.point_bytes
        step = space.buffer_bytes(query) // point_bytes
        resident = min(on_device // point_bytes, query.count)
        # With little resident, the device is idle while a stage's first piece arrives. So that one is short:
        # just long enough for its MSM to last until the second has arrived.
        begins_stage, short = query is queries[0] or query.members is None, 2 * step // 5
        lead = short if begins_stage and resident < short else step
        for piece in _cut(circuit, query, resident, (lead, step), space.longest_piece(query)):
            if piece.size <= on_device:
                on_device -= piece.size
                with backend.device.lasting():
                    piece.resident = backend.points(query.group, piece.count)
                for start in range(0, piece.count, step):
                    read(piece.first + start, piece.resident[start : start + step])
                    progress("Loading parameters", done + start * point_bytes, total)
            elif piece.size <= on_host + on_device:
                # The room that is left on the device is added to the host's, or the last piece would not fit.
                on_host, on_device = on_host + on_device - piece.size, 0
                piece.pinned = _pin(backend, piece, read, pins)
            else:
                piece.read, on_device = read, 0
            done += piece.size
            progress("Loading parameters", done, total)
            pieces.append(piece)
        del read
    backend.device.wait()
    return pieces


def with_points(
    backend: Backend, pieces: Sequence[Piece], stream: str, urgency: int
) -> Generator[tuple[Piece, Array], None, None]:
    """Each piece with its points on the device, while the next is fetched.

    The caller must have its results from one piece before it asks for the next.
    """
    streamed = [piece for piece in pieces if piece.resident is None]
    buffers = backend.empty((2, max((piece.size for piece in streamed), default=0) // 8))
    if streamed:
        # Work that is still queued may be using the memory that the buffers now have.
        backend.device.wait()

    def fetch(number: int) -> Array:
        piece = streamed[number]
        with backend.device.stream(stream, urgency):
            shape = piece.count, piece.query.group.point_words
            points = buffers[number % 2, : piece.size // 8].reshape(shape)
            if piece.read:
                piece.read(piece.first, points)
            else:
                backend.device.copy_in(points, piece.pinned)
            backend.device.wait()
        return points

    with ThreadPoolExecutor(1) as fetcher:
        fetches: Iterator[Future[Array]] = (fetcher.submit(fetch, number) for number in range(len(streamed)))
        ahead = next(fetches, None)
        for piece in pieces:
            points = piece.resident
            if points is None and ahead:
                points, ahead = ahead.result(), next(fetches, None)
            yield piece, points


def _cut(
    circuit: Circuit, query: Query, resident: int, steps: tuple[int, int], longest: int
) -> Iterator[Piece]:
    """Pieces for about the first `resident` points, and then one of `steps[0]` and the rest of `steps[1]`.

    A piece may be shorter, so that it ends at a word and has at most `longest` points and scalars.
    """
    members, first, start, step = query.members, 0, 0, steps[0]
    while first < query.count if members is None else start < len(members):
        is_resident = resident == query.count or resident - first >= 32
        most = min(longest, resident - first if is_resident else step)
        step = step if is_resident else steps[1]
        if members is None:
            count = query.count - first if first + most >= query.count else most // 32 * 32
            yield Piece(query, first, count)
        else:
            end = min(_end_of(members, start, most), _end_of(circuit.wide, start, longest))
            count, words = _before(members, end) - first, slice(start, end)
            numbers = slice(_before(circuit.wide, start), _before(circuit.wide, end))
            has_bits = bool((members[words, 0] & ~circuit.wide[words, 0]).any())
            yield Piece(query, first, count, words, numbers, has_bits)
            start = end
        first += count


def _before(members: Members, word: int) -> int:
    """How many members come before this word, which may be one past the last."""
    return int(members[word, 1]) if word < len(members) else count_members(members)


def _end_of(members: Members, start: int, most: int) -> int:
    """Where the longest run of words from `start` ends that has no more than `most` members."""
    words = range(len(members) + 1)
    return bisect_right(words, _before(members, start) + most, key=lambda word: _before(members, word)) - 1


def _pin(backend: Backend, piece: Piece, read: Reader, pins: ExitStack) -> Array:
    group = piece.query.group
    host = np.empty((piece.count, group.point_words), np.uint64)
    step = LOADING_BYTES // group.point_bytes
    points = backend.points(group, min(step, piece.count))
    for start in range(0, piece.count, step):
        part = host[start : start + step]
        read(piece.first + start, points[: len(part)])
        # Copying before pinning lets several threads fault the pages in, where pinning would use only one.
        backend.device.copy_out(part, points[: len(part)])
    pins.enter_context(backend.device.pinned(host))
    return host
