"""Sparse matrices made of repeated templates, as kernels/matrix.hpp reads them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from engine.r1cs.template import Sparse
from engine.r1cs.wires import Indices
from engine.scalars import Scalars

NO_PORTS = np.zeros(0, np.uint32)
FIRST_OWN = 5
"""The column of `first_own` in a table of placements."""


def to_blocks(
    *,
    first_output: ArrayLike,
    rows: ArrayLike,
    first_row: ArrayLike,
    first_port: ArrayLike = 0,
    ports: ArrayLike = 0,
    first_own: ArrayLike = 0,
) -> Indices:
    """A table of placements. Each gives `rows` outputs from `first_output` on, by the matrix's rows from
    `first_row` on. Its first `ports` columns read the places listed from `first_port` on, and the others
    read the vector from `first_own` on.
    """
    columns = np.broadcast_arrays(first_output, rows, first_row, first_port, ports, first_own)
    return np.stack(columns, axis=1).astype(np.uint32)


@dataclass(frozen=True)
class Matrix:
    """A matrix, as the rows of its templates and a table of the places where each is repeated."""

    blocks: Indices
    """The table that `to_blocks` makes, sorted by first output."""
    ports: Indices
    sparse: Sparse
    coefficients: Scalars


def stack(parts: Sequence[Sparse]) -> tuple[Sparse, Indices]:
    """The rows of all the parts together, and where each part's rows begin."""
    lengths = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
    first_rows = np.cumsum([0, *(len(part.starts) - 1 for part in parts[:-1])], dtype=np.uint32)
    return Sparse(np.cumsum(lengths).astype(np.uint32), np.concatenate([p.terms for p in parts])), first_rows


def transpose(part: Sparse, columns: int) -> Sparse:
    rows = np.repeat(np.arange(len(part.starts) - 1, dtype=np.uint32), np.diff(part.starts))
    order = np.argsort(part.terms[:, 0], kind="stable")
    starts = np.searchsorted(part.terms[order, 0], np.arange(columns + 1)).astype(np.uint32)
    return Sparse(starts, np.stack([rows[order], part.terms[order, 1]], axis=1))


def summing(classes: Indices, coefficients: Scalars) -> Matrix:
    """The matrix that adds each element i of a vector into output classes[i]."""
    order = np.argsort(classes, kind="stable").astype(np.uint32)
    outputs, starts = np.unique(classes[order], return_index=True)
    sparse = Sparse(np.append(starts, len(order)).astype(np.uint32), np.stack([order, 0 * order], axis=1))
    blocks = to_blocks(first_output=outputs, rows=1, first_row=np.arange(len(outputs)))
    return Matrix(blocks, NO_PORTS, sparse, coefficients)
