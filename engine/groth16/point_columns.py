"""The transpose of a circuit's matrix times a vector of points, as `qap.weigh_columns` is for scalars."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.backends.device import Array
from engine.backends.point_vectors import PointVectors
from engine.backends.sizes import ceil_div
from engine.r1cs.circuit import Circuit
from engine.r1cs.matrix import transpose
from engine.r1cs.template import Template


@dataclass(frozen=True)
class InstanceRange:
    """Consecutive instances of a circuit, with their rows and their places in its table of ports.

    Their wires include those that lie between them and belong to no instance.
    """

    instances: slice
    rows: slice
    wires: slice
    ports: slice


def instance_ranges(circuit: Circuit, rows: int) -> list[InstanceRange]:
    """The whole circuit in ranges of about this many rows."""
    at = circuit.instances
    cuts = np.union1d(np.searchsorted(at.first_row, np.arange(0, circuit.rows, rows)), [len(at.template)])
    borders = [
        cuts,
        np.append(at.first_row, circuit.rows)[cuts],
        np.concatenate([[0], at.first_own[1:], [circuit.wires]])[cuts],
        np.append(at.first_port, len(at.ports))[cuts],
    ]
    return [InstanceRange(*(slice(int(b[i]), int(b[i + 1])) for b in borders)) for i in range(len(cuts) - 1)]


@dataclass(frozen=True)
class _Columns:
    """A template's matrix by columns. Terms with the same row and coefficient share one product."""

    rows: NDArray[np.intp]
    coefficients: NDArray[np.intp]
    """The row and the coefficient's number of each product, with equal coefficients together."""
    starts: NDArray[np.intp]
    products: NDArray[np.intp]
    """Column c is the sum of products[starts[c] : starts[c + 1]]."""

    @classmethod
    def of(cls, template: Template, which: int) -> "_Columns":
        sparse = transpose(template.matrices[which], template.ports + template.own)
        rows, coefficients = sparse.terms.astype(np.intp).T
        distinct, products = np.unique(coefficients << 32 | rows, return_inverse=True)
        return cls(distinct & 0xFFFFFFFF, distinct >> 32, sparse.starts.astype(np.intp), products)


class PointColumns:
    """Sums each column of A, B or C with a point as the weight of each row.

    All instances of a template are worked on together, so neighbouring threads have the same coefficient.
    """

    def __init__(self, vectors: PointVectors, circuit: Circuit, which: int, most_points: int) -> None:
        self._vectors, self._circuit, self._most_points = vectors, circuit, most_points
        self._columns = [_Columns.of(template, which) for template in circuit.templates]

    def weigh(self, part: InstanceRange, weights: Array) -> tuple[Array, Array]:
        """From the affine points of the range's rows, what each of its wires and its ports receives."""
        at, put = self._circuit.instances, self._vectors.backend.put
        wires, ports = (self._vectors.identities(each.stop - each.start) for each in (part.wires, part.ports))

        def places(firsts: NDArray[np.uint32], start: int, within: NDArray[np.intp]) -> Array:
            return (put(within)[:, None] + put(firsts.astype(np.intp) - start)).reshape(-1)

        for number in np.unique(at.template[part.instances]):
            template, columns = self._circuit.templates[number], self._columns[number]
            if not len(columns.rows):
                continue
            instances = part.instances.start + np.flatnonzero(at.template[part.instances] == number)
            batches = ceil_div(
                len(instances) * max(len(columns.rows), len(columns.starts)), self._most_points
            )
            for batch in np.array_split(instances, min(batches, len(instances))):
                sums = self._sum(columns, weights[places(at.first_row[batch], part.rows.start, columns.rows)])
                own = template.ports * len(batch)
                ports[places(at.first_port[batch], part.ports.start, np.arange(template.ports))] = sums[:own]
                wires[places(at.first_own[batch], part.wires.start, np.arange(template.own))] = sums[own:]
                del sums
        return wires, ports

    def _sum(self, columns: _Columns, weights: Array) -> Array:
        """From a run of weights for each product, a run of sums for each column."""
        products, plain = self._vectors.lift(weights), self._circuit.coefficients[0::2]
        self._vectors.multiply(products, self._vectors.backend.put(plain[columns.coefficients]))
        run = len(products) // len(columns.rows)
        return self._vectors.sum_groups(products, columns.starts, columns.products, run)
