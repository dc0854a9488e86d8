"""A compiled circuit: templates, and a table of their instances."""

from dataclasses import dataclass

import numpy as np

from engine.curves import Field
from engine.r1cs.matrix import NO_PORTS, Matrix, stack, to_blocks, transpose
from engine.r1cs.template import Template
from engine.r1cs.wires import Indices, Members, count_members
from engine.scalars import Scalars

A, B, C = range(3)


@dataclass(frozen=True)
class Instances:
    """One element of each array for each instance, in the order of their rows."""

    template: Indices
    first_row: Indices
    first_own: Indices
    first_port: Indices
    ports: Indices
    """The wires at all ports, instance after instance."""


@dataclass(frozen=True)
class Batch:
    """Instances of one template that need only the batches before them."""

    template: int
    blocks: Indices


@dataclass(frozen=True)
class Circuit:
    """Wires are numbered inputs first, from the constant one, and then auxiliaries."""

    field: Field
    rows: int
    inputs: int
    wires: int
    templates: list[Template]
    coefficients: Scalars
    instances: Instances
    batches: list[Batch]
    cuts: Indices
    """Wires, from 0 up, at which the solving divides: no later wire needs one computed before the cut."""
    wide: Members
    wide_places: Indices
    queries: dict[str, Members]
    """The wires that have a point in the key's l, a and b queries."""
    given_bits: dict[str, Indices]
    given_numbers: dict[str, Indices]
    """What a witness starts from, by name: places of bits, and positions among the wide wires."""
    watched: dict[str, Indices]
    """Positions among the wide wires of results that the caller checks."""

    @property
    def domain(self) -> int:
        return 1 << (self.rows - 1).bit_length()

    @property
    def has_c(self) -> bool:
        """Proving does not need C, so a circuit that comes from a key has none."""
        return all(len(template.matrices) > C for template in self.templates)

    def counts(self) -> dict[str, int]:
        sizes = {"rows": self.rows, "inputs": self.inputs, "aux": self.wires - self.inputs}
        return sizes | {name: count_members(q) for name, q in self.queries.items()}

    def matrix(self, which: int) -> Matrix:
        """A, B or C: from wires to rows."""
        sparse, first_rows = stack([template.matrices[which] for template in self.templates])
        at = self.instances
        blocks = to_blocks(
            first_output=at.first_row,
            rows=self._per_instance("rows"),
            first_row=first_rows[at.template],
            first_port=at.first_port,
            ports=self._per_instance("ports"),
            first_own=at.first_own,
        )
        return Matrix(blocks, at.ports, sparse, self.coefficients)

    def transposed(self, which: int) -> tuple[Matrix, Matrix]:
        """The transpose of A, B or C in two parts: from rows to instances' own wires, and to their ports."""
        sparse, first_rows = stack([transpose(t.matrices[which], t.ports + t.own) for t in self.templates])
        at, ports = self.instances, self._per_instance("ports")

        def part(first_output: Indices, rows: Indices, first_row: Indices) -> Matrix:
            blocks = to_blocks(
                first_output=first_output, rows=rows, first_row=first_row, first_own=at.first_row
            )
            return Matrix(blocks, NO_PORTS, sparse, self.coefficients)

        first_row = first_rows[at.template]
        return part(at.first_own, self._per_instance("own"), first_row + ports), part(
            at.first_port, ports, first_row
        )

    def _per_instance(self, size: str) -> Indices:
        return np.array([getattr(t, size) for t in self.templates], np.uint32)[self.instances.template]
