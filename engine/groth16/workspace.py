"""How a proof divides its working memory: among the NTTs' vectors, and then among buffers and MSMs."""

from engine.backends.base import Backend
from engine.backends.sizes import ceil_div
from engine.curves import SCALAR_BYTES
from engine.groth16.layout import KeyLayout, Query
from engine.groth16.reductions import Differences

MOST_VECTORS = 3

_SMALLEST_BUFFER = 2**14
_SHORTEST_PIECE = 64
_LARGEST_BESIDE = 2**23
# Longer queries take so long that launching their kernels one by one costs nothing.
_LONGEST_REPLAYED = 2**19
_INDEX_BYTES = 4
_ROUNDING = 2**20
# An MSM's freed arrays leave gaps, up to one byte for so many, in which its later ones may not fit.
_BYTES_FOR_A_GAP = 16


class WorkSizes:
    """The working memory, in bytes, that each way of proving with a key needs."""

    def __init__(self, backend: Backend, layout: KeyLayout) -> None:
        self._backend, self._layout, self._domain = backend, layout, layout.circuit.domain
        self._thrifty = backend.with_msm_memory(0)
        self.largest_buffer = max(_SMALLEST_BUFFER, self._domain * SCALAR_BYTES // 2)
        """Larger pieces would gain less in their MSMs than they lose while the first one arrives."""
        self.may_run_beside = backend.overlaps and self._domain <= _LARGEST_BESIDE
        """Only a small circuit leaves the device room for the wire queries beside h."""

    def with_vectors(self, count: int) -> int:
        """The least, if the NTTs have that many vectors on the device."""
        pieces = max(self.least_for_piece(query, _SHORTEST_PIECE, 1) for query in self._layout.summed)
        # Beside the vectors there is a set of rows, and either a flag for each row or two parts of a vector.
        ntts = count * SCALAR_BYTES * self._domain + 3 * self._domain // 2
        # To find a bad row under a prepared key, the base is added back to the differences.
        base = self._layout.has_base * len(self._layout.circuit.wide_places) * SCALAR_BYTES
        checking = SCALAR_BYTES * self._domain + base
        return _ROUNDING + max(ntts, checking) + 2 * _SMALLEST_BUFFER + pieces

    @property
    def ample(self) -> int:
        """Beyond this, a device's memory does more good by holding points."""
        return self.most if self.may_run_beside else self.with_vectors(MOST_VECTORS)

    @property
    def most(self) -> int:
        """With this, every query can be summed in one piece at full speed."""
        ntts, sums = self.with_vectors(MOST_VECTORS), {}
        for query in self._layout.summed:
            summing, scalars = self._whole(self._backend, query, self.span(query), MOST_VECTORS)
            sums[query.name] = self.held(query, MOST_VECTORS) + scalars + _with_gaps(summing)
        sums["h"] = max(ntts, sums["h"])
        return sum(sums.values()) if self.may_run_beside else max(sums.values())

    def span(self, query: Query) -> int:
        """The length of the whole query as a piece: its points or its scalars, whichever are more."""
        return query.count if query.members is None else max(query.count, self._wide_wires)

    def held(self, query: Query, vectors: int) -> int:
        """What stays on the device for as long as the query is summed."""
        if query.members is not None:
            return _ROUNDING
        return _ROUNDING + self._domain // 4 + (SCALAR_BYTES * self._domain if vectors > 1 else 0)

    def for_scalar(self, query: Query, vectors: int) -> int:
        """What a piece takes for each scalar: an index, and the scalar itself if it comes from the host."""
        return _INDEX_BYTES + (SCALAR_BYTES if query.members is None and vectors == 1 else 0)

    def least_for_piece(self, query: Query, length: int, vectors: int) -> int:
        """The least for summing a piece of up to `length` points and scalars, without the points."""
        summing, scalars = self._whole(self._thrifty, query, length, vectors)
        return _with_gaps(summing) + scalars

    @property
    def _wide_wires(self) -> int:
        return len(self._layout.circuit.wide_places)

    def _whole(self, backend: Backend, query: Query, length: int, vectors: int) -> tuple[int, int]:
        """The memory of a piece's sums, and that of its scalars."""
        if query.members is None:
            count, subset = length, 0
        else:
            count = min(length, self._wide_wires)
            subset = backend.subset_sum_bytes(query.group, min(length, query.count))
        return max(subset, backend.msm_bytes(query.group, count)), count * self.for_scalar(query, vectors)


class Workspace:
    """The way of proving that suits `size` bytes of working memory, and `resident` bytes of points.

    With no size, it takes what is useful. With less than the least, it takes the least.
    """

    def __init__(self, backend: Backend, layout: KeyLayout, size: int | None, resident: int) -> None:
        self._backend, self._sizes = backend, (sizes := WorkSizes(backend, layout))
        points = sum(query.size for query in layout.summed)
        if size is None:
            size = sizes.ample if resident < points else sizes.most
        self.size = max(sizes.with_vectors(1), min(size, sizes.most))
        self.vectors = max(n for n in range(1, MOST_VECTORS + 1) if sizes.with_vectors(n) <= self.size)
        """How many vectors of the domain's size the device holds at once. With one, another is spilled."""
        self.runs_beside = sizes.may_run_beside and self.size == sizes.most and resident >= points
        """Whether each wire query gets a stream of its own."""
        is_small = max(map(sizes.span, layout.summed)) <= _LONGEST_REPLAYED
        self.is_replayed = self.runs_beside and is_small and not isinstance(layout.reduction, Differences)
        """Whether a proof is launched whole. A prepared key's kernels depend on how many rows differ."""
        self._h_streams = resident < points
        self._wires_stream = resident < points - layout.queries["h"].size

    def reserve(self) -> None:
        """Readies the memory for the next stage. Queries that run side by side each take their own."""
        if not self.runs_beside:
            self._backend.device.reserve(self.size)

    def buffer_bytes(self, query: Query) -> int:
        """The size of each of the two buffers through which the query would stream."""
        return max(_SMALLEST_BUFFER, min(self._sizes.largest_buffer, self._free(query) // 4))

    def longest_piece(self, query: Query) -> int:
        """The most points, and the most scalars, that can be summed at once."""
        length, room = max(self._sizes.span(query), _SHORTEST_PIECE), self._room(query)
        while length > _SHORTEST_PIECE and self._sizes.least_for_piece(query, length, self.vectors) > room:
            length = max(_SHORTEST_PIECE, length * 3 // 4)
        return length

    def backend_for(self, query: Query, scalars: int) -> Backend:
        """A back end that sums a piece with so many scalars in the memory that is left for it."""
        if self.runs_beside:
            return self._backend
        left = self._room(query) - scalars * self._sizes.for_scalar(query, self.vectors)
        return self._backend.with_msm_memory(max(0, _without_gaps(left)))

    def _free(self, query: Query) -> int:
        return self.size - self._sizes.held(query, self.vectors)

    def _room(self, query: Query) -> int:
        streams = self._h_streams if query.members is None else self._wires_stream
        return self._free(query) - 2 * streams * self.buffer_bytes(query)


def _with_gaps(size: int) -> int:
    return size + ceil_div(size, _BYTES_FOR_A_GAP)


def _without_gaps(size: int) -> int:
    return size * _BYTES_FOR_A_GAP // (_BYTES_FOR_A_GAP + 1)
