"""How much memory proving a circuit takes, and where its key goes."""

from dataclasses import astuple, dataclass

from engine.backends.base import Backend
from engine.curves import SCALAR_BYTES
from engine.groth16.layout import KeyLayout
from engine.groth16.workspace import WorkSizes
from engine.r1cs.circuit import A, B, Circuit

LOADING_BYTES = 2**28
"""Points on their way to pinned memory are decoded on the device, this much at a time."""


@dataclass(frozen=True)
class Footprint:
    """The memory that proving with one key takes, in bytes.

    Working memory is what one batch needs while it is computed, however many partitions it has.
    """

    witness: int
    """Each partition that is on its way has one."""
    tables: int
    """Matrices, twiddles and the like, which always stay on the device."""
    points: int
    """The key's queries, which a `Plan` places."""
    least_work: int
    unspilled_work: int
    """With less working memory than this, a vector waits on the host."""
    spill: int
    """The size of that vector."""
    ample_work: int
    """Beyond this, a device's memory does more good by holding points."""
    most_work: int

    @property
    def whole(self) -> "Plan":
        """The plan of a device that has room for everything."""
        return Plan(self.points, 0, self.most_work)

    def spill_with(self, work: int) -> int:
        """The host memory that goes with so much working memory."""
        return self.spill if work < self.unspilled_work else 0


@dataclass(frozen=True)
class Plan:
    """Bytes of a key's points on the device and in pinned host memory. The rest stream from the file."""

    resident: int
    pinned: int = 0
    work: int | None = None
    """The working memory that a proof gets. None means what is useful."""


def witness_bytes(circuit: Circuit) -> int:
    return len(circuit.wide_places) * SCALAR_BYTES + len(circuit.wide) * 4


def footprint(backend: Backend, *layouts: KeyLayout) -> Footprint:
    """Enough for a key with any one of the layouts."""
    return Footprint(*map(max, zip(*(astuple(_footprint(backend, each)) for each in layouts), strict=True)))


def _footprint(backend: Backend, layout: KeyLayout) -> Footprint:
    circuit, work = layout.circuit, WorkSizes(backend, layout)
    matrices = [circuit.matrix(which) for which in (A, B)]
    arrays = [
        array
        for m in matrices
        for array in (m.blocks, m.ports, m.sparse.starts, m.sparse.terms, m.coefficients)
    ]
    # Each of the three wire queries has a set of members, as the wide wires do.
    tables = sum(a.nbytes for a in arrays) + 4 * circuit.wide.nbytes
    tables += backend.twiddle_count(circuit.domain) * SCALAR_BYTES + layout.has_base * witness_bytes(circuit)
    return Footprint(
        witness=witness_bytes(circuit),
        tables=tables,
        points=sum(query.size for query in layout.summed),
        least_work=work.with_vectors(1),
        unspilled_work=work.with_vectors(2),
        spill=circuit.domain * SCALAR_BYTES,
        ample_work=work.ample,
        most_work=work.most,
    )
