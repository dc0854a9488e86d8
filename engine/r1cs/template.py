"""Tracing a gadget into a template: its rows, and the steps that give its wires their values.

A gadget states each row once. `Tracer.define` turns the row itself into the step that solves it for a
new wire, so the constraints and the witness cannot drift apart. Only sums and decompositions into
bits, which no single row determines, have steps of their own. kernels/cpu/witness.hpp runs the steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from engine.curves import Field
from engine.r1cs.wires import NEGATED, WIDE, Bit, Indices, Number, Terms, Wire, bit_at, number_at, place_of
from engine.scalars import Scalars, to_scalars

Row = dict[int, int]
"""The nonzero coefficients of one row, by column."""


class Step(IntEnum):
    """The operations that compute a template's wires, numbered as in kernels/cpu/witness.hpp."""

    SOLVE_BIT = 0
    SOLVE_NUMBER = 1
    SOLVE_NEGATED_NUMBER = 2
    ADD_WORDS = 3
    DECOMPOSE = 4


class Coefficients:
    """Numbers the distinct coefficients of a circuit. The kernels rely on 1 coming first."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self._numbers = {1: 0}

    def number(self, coefficient: int) -> int:
        return self._numbers.setdefault(coefficient, len(self._numbers))

    def table(self) -> Scalars:
        """Each coefficient plain, then in Montgomery form."""
        return to_scalars(form for k in self._numbers for form in (k, self.field.montgomery(k)))


@dataclass(frozen=True)
class Sparse:
    """A matrix in compressed rows. Row i is terms[starts[i]:starts[i + 1]].

    Each term is a column, and the number of a coefficient.
    """

    starts: Indices
    terms: Indices


@dataclass(frozen=True, eq=False)
class Template:
    """A traced gadget: its rows of A, B and C, and the steps that compute its wires.

    Its first columns are its ports, the wires that it is given, of which the first is the constant one.
    Its own wires follow.
    """

    ports: int
    own_is_wide: NDArray[np.bool_]
    matrices: tuple[Sparse, ...]
    steps: Indices

    @property
    def own(self) -> int:
        return len(self.own_is_wide)

    @property
    def rows(self) -> int:
        return len(self.matrices[0].starts) - 1


class Tracer:
    """Records the rows and steps of one gadget while it runs, and makes a template of them."""

    def __init__(self, coefficients: Coefficients, port_is_wide: Sequence[bool]) -> None:
        self.field = coefficients.field
        self._number = coefficients.number
        self._ports = len(port_is_wide)
        self._is_wide = list(port_is_wide)
        self._starts: list[list[int]] = [[0], [0], [0]]
        self._terms: list[list[int]] = [[], [], []]
        self._steps: list[int] = []

    def new_bit(self) -> Bit:
        self._is_wide.append(False)
        return bit_at(len(self._is_wide) - 1)

    def new_number(self) -> Number:
        self._is_wide.append(True)
        return number_at(len(self._is_wide) - 1)

    def constrain(self, a: Terms, b: Terms, c: Terms) -> list[Row]:
        """Adds the row a · b = c."""
        rows = [self._merge(a), self._merge(b), self._merge(c)]
        for row, starts, terms in zip(rows, self._starts, self._terms, strict=True):
            for column, coefficient in row.items():
                terms += (column, self._number(coefficient))
            starts.append(starts[-1] + len(row))
        return rows

    def define(self, wire: Wire, a: Terms, b: Terms, c: Terms) -> None:
        """Adds the row a · b = c, and solves it for `wire`, which only c holds, times 1 or −1."""
        rows, target = self.constrain(a, b, c), place_of(wire)
        sign = self._signed(rows[2].pop(target))
        if abs(sign) != 1 or target in rows[0] or target in rows[1]:
            raise ValueError("this row does not give the wire its value")
        if wire & WIDE:
            self._solve_number(target, sign, rows)
        else:
            self._solve_bit(target, rows)

    def sum_bits(self, words: Sequence[Sequence[Bit]], width: int) -> list[Bit]:
        """New, unconstrained wires for the bits of a sum. All bits come lowest first."""
        self._steps += (Step.ADD_WORDS, len(self._is_wide), width, len(words), len(words[0]))
        self._steps += [place_of(bit) << 1 | bit & NEGATED for word in words for bit in word]
        return [self.new_bit() for _ in range(width)]

    def bits_of(self, number: Number, width: int) -> list[Bit]:
        """New, unconstrained wires for the low bits of a number."""
        self._steps += (Step.DECOMPOSE, len(self._is_wide), width, place_of(number))
        return [self.new_bit() for _ in range(width)]

    def template(self) -> Template:
        matrices = tuple(
            Sparse(np.array(starts, np.uint32), np.array(terms, np.uint32).reshape(-1, 2))
            for starts, terms in zip(self._starts, self._terms, strict=True)
        )
        own_is_wide = np.array(self._is_wide[self._ports :], np.bool_)
        return Template(self._ports, own_is_wide, matrices, np.array(self._steps, np.uint32))

    def _merge(self, terms: Terms) -> Row:
        row: Row = {}
        for coefficient, wire in terms:
            if wire & NEGATED:
                row[0] = row.get(0, 0) + coefficient
                coefficient = -coefficient
            column = place_of(wire)
            row[column] = row.get(column, 0) + coefficient
        order = self.field.order
        return {column: reduced for column, k in row.items() if (reduced := k % order)}

    def _signed(self, coefficient: int) -> int:
        return coefficient - self.field.order if 2 * coefficient > self.field.order else coefficient

    def _solve_bit(self, target: int, rows: list[Row]) -> None:
        # A row of small terms over bits holds in the integers, and so modulo 2, which is enough for a bit.
        self._steps += (Step.SOLVE_BIT, target)
        for row in rows:
            if any(self._is_wide[column] or abs(self._signed(k)) >> 32 for column, k in row.items()):
                raise ValueError("a bit can be defined only by small multiples of bits")
            odd = [column for column, k in row.items() if self._signed(k) & 1]
            self._steps += (len(odd), *odd)

    def _solve_number(self, target: int, sign: int, rows: list[Row]) -> None:
        self._steps += (Step.SOLVE_NUMBER if sign == 1 else Step.SOLVE_NEGATED_NUMBER, target)
        for row in rows:
            for wide in (False, True):
                columns = [column for column in row if self._is_wide[column] == wide]
                self._steps.append(len(columns))
                for column in columns:
                    self._steps += (column, self._number(row[column]))
