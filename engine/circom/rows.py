"""Building a circuit from a .zkey's terms, as one instance of one template with no bit wires."""

import numpy as np
from numpy.typing import NDArray

from engine.backends.native import host_kernel
from engine.curves import SCALAR_WORDS, Field
from engine.errors import InputError
from engine.r1cs.circuit import A, B, Circuit, Instances
from engine.r1cs.template import Sparse, Template
from engine.r1cs.wires import Indices, to_members
from engine.scalars import Scalars, first_outside, to_scalars

RECORD = np.dtype([("matrix", "<u4"), ("row", "<u4"), ("wire", "<u4"), ("value", "<u8", SCALAR_WORDS)])
"""A term as a .zkey stores it. Its value is the coefficient times R², where R is the Montgomery factor."""


def to_circuit(
    field: Field, records: NDArray[np.void], rows: int, inputs: int, wires: int, matrices: int = 2
) -> Circuit:
    """Builds the circuit. `matrices` counts those that have terms: a .zkey stores A and B, but not C."""
    if any(
        (records[name] >= end).any() for name, end in (("matrix", matrices), ("row", rows), ("wire", wires))
    ):
        raise InputError("damaged: a coefficient lies outside the circuit")
    numbers, values = _distinct(records["value"])
    if first_outside(values, field) is not None:
        raise InputError("damaged: a coefficient is outside the field")
    # The kernels expect the coefficient 1 at index 0 of the table.
    one = to_scalars([field.montgomery(field.montgomery(1))])
    numbers = np.where((values == one).all(axis=1), 0, np.arange(1, len(values) + 1)).astype(np.uint32)[
        numbers
    ]
    parts = [_sparse(records, numbers, which, rows) for which in range(matrices)]
    everything, start = np.ones(wires, np.bool_), np.zeros(1, np.uint32)

    def used_in(which: int) -> NDArray[np.bool_]:
        return np.bincount(parts[which].terms[:, 0], minlength=wires) > 0

    return Circuit(
        field=field,
        rows=rows,
        inputs=inputs,
        wires=wires,
        templates=[Template(1, everything[1:], tuple(parts), steps=start[:0])],
        coefficients=_table(field, np.concatenate([one, values])),
        instances=Instances(
            template=start, first_row=start, first_own=start + 1, first_port=start, ports=start
        ),
        batches=[],
        cuts=start,
        wide=to_members(everything),
        wide_places=np.arange(wires, dtype=np.uint32),
        queries={
            "l": to_members(np.arange(wires) >= inputs),
            "a": to_members(used_in(A)),
            "b": to_members(used_in(B)),
        },
        given_bits={},
        given_numbers={},
        watched={},
    )


def _distinct(values: Scalars) -> tuple[Indices, Scalars]:
    """Gives each value's index among the distinct values, and those distinct values.

    Sorting by one word at a time is ten times quicker than by all four, and the first word nearly always
    tells the values apart.
    """
    numbers = np.zeros(len(values), np.int64)
    for word in values.T:
        _, by_word = np.unique(word, return_inverse=True)
        numbers = (
            np.unique(numbers * len(values) + by_word, return_inverse=True)[1] if numbers.any() else by_word
        )
        examples = np.zeros(numbers.max(initial=-1) + 1, np.int64)
        examples[numbers] = np.arange(len(values))
        distinct = values[examples]
        if all((distinct[:, k][numbers] == values[:, k]).all() for k in range(SCALAR_WORDS)):
            break
    return numbers.astype(np.uint32), distinct


def _sparse(records: NDArray[np.void], numbers: Indices, which: int, rows: int) -> Sparse:
    chosen = np.flatnonzero(records["matrix"] == which)
    of_row = records["row"][chosen]
    chosen = chosen[np.argsort(of_row, kind="stable")]
    starts = np.concatenate([[0], np.cumsum(np.bincount(of_row, minlength=rows))]).astype(np.uint32)
    return Sparse(starts, np.stack([records["wire"][chosen], numbers[chosen]], axis=1))


def _table(field: Field, values: Scalars) -> Scalars:
    """Turns a .zkey's values into the kernels' table: each coefficient plain, then in Montgomery form."""

    def divided(by_factor: Scalars) -> Scalars:
        out = np.empty_like(by_factor)
        host_kernel("combine", field.type)(len(out), out, by_factor, by_factor, to_scalars([1, 0]))
        return out

    montgomery = divided(np.ascontiguousarray(values))
    return np.stack([divided(montgomery), montgomery], axis=1).reshape(-1, SCALAR_WORDS)
