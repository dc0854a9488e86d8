"""QAP reductions: from the rows' values of A and B to the scalars of a key's h query.

Keys differ in the basis in which they give h, so each names its reduction.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from engine.backends.base import Backend, LoadedMatrix, Rows, RowSet, Twiddles
from engine.backends.device import Array
from engine.groth16.qap import lagrange_basis
from engine.groth16.spill import Kept, VectorRoom

StageTimer = Callable[[str], AbstractContextManager[object]]
"""Gives a context that wraps the stage with this name."""


@dataclass(frozen=True, repr=False)
class HScalars:
    """The scalars of an h query: one for each point, or only for the points in `chosen`."""

    values: Kept
    chosen: RowSet | None = None

    def of_points(self, backend: Backend, first: int, count: int) -> tuple[Array, Array]:
        """The scalars and the index for an MSM over this run of the query's points."""
        if self.chosen is None:
            return self.values.read(slice(first, first + count)), None
        start, end = (backend.count_before(self.chosen, row) for row in (first, first + count))
        index = backend.list_rows(self.chosen.part(first, count), end - start)
        return self.values.read(slice(start, end)), index


class Reduction(Protocol):
    """One basis for h, as the prover and a setup see it."""

    def point_count(self, domain: int) -> int:
        """The length of the h query."""

    def scalars(self, room: VectorRoom, twiddles: Twiddles, rows: Rows, stage: StageTimer) -> HScalars:
        """Runs the stages `evaluation` and `ntt`. Rows that find no room at first are evaluated in `ntt`."""

    def exponents(self, backend: Backend, domain: int, tau: int, delta: int) -> Array:
        """The discrete logarithms of the h query, for a setup with these secrets."""


class Quotient:
    """bellman's basis: the coefficients of h = (a · b − c) / (X^n − 1).

    Write a · b as low + X^n · high. For a satisfying witness c is its remainder, low + high, so h is high
    and C is never evaluated. Modulo X^n + 1 the product is low − high, and the difference gives h.
    """

    def point_count(self, domain: int) -> int:
        return domain - 1

    def scalars(self, room: VectorRoom, twiddles: Twiddles, rows: Rows, stage: StageTimer) -> HScalars:
        backend, size = room.backend, rows.domain
        with stage("evaluation"):
            product = _Product(room, twiddles, rows)
        with stage("ntt"):
            folded = product.on_coset()
            backend.ntt(folded, twiddles, inverse=True, coset=True)
            folded = room.keep(folded)
            c, inverse = product.remainder(), backend.field.inverse
            # Each inverse transform left a factor of n: one in c, and three in the other.
            _combine(backend, inverse(2 * size), c, -inverse(2 * size**3), folded)
            return HScalars(room.keep(c))

    def exponents(self, backend: Backend, domain: int, tau: int, delta: int) -> Array:
        vanishing = pow(tau, domain, backend.field.order) - 1
        return backend.powers(tau, domain, vanishing * backend.field.inverse(delta))[:-1]


class NumeratorOnCoset:
    """snarkjs's basis: the values of a · b − c at the odd powers of a 2n-th root of 1, in order."""

    def point_count(self, domain: int) -> int:
        return domain

    def scalars(self, room: VectorRoom, twiddles: Twiddles, rows: Rows, stage: StageTimer) -> HScalars:
        backend, size = room.backend, rows.domain
        with stage("evaluation"):
            product = _Product(room, twiddles, rows)
        with stage("ntt"):
            on_coset = room.keep(product.on_coset())
            c, inverse = product.remainder(), backend.field.inverse
            backend.ntt(c, twiddles, coset=True)
            _combine(backend, -inverse(size), c, inverse(size**2), on_coset)
            backend.bit_reverse(c)
            return HScalars(room.keep(c))

    def exponents(self, backend: Backend, domain: int, tau: int, delta: int) -> Array:
        # The Lagrange polynomial of an odd point of the doubled domain is the coset's own, times
        # (1 − X^n) / 2.
        field = backend.field
        basis = lagrange_basis(backend, domain, tau * field.inverse(field.root_of_unity(2 * domain)))
        factor = (1 - pow(tau, domain, field.order)) * field.inverse(2 * delta)
        backend.combine(basis, factor, basis, 0, basis)
        return basis


class Differences:
    """A prepared key's basis: a point for each row, whose scalar is Da ∘ b + a ∘ Db.

    D takes the values of p on the domain to those of n · X · p′. The rows are those of the witness minus
    the key's base, and a row in which both a and b are zero is left out. See docs/architecture.md.
    """

    def point_count(self, domain: int) -> int:
        return domain

    def scalars(self, room: VectorRoom, twiddles: Twiddles, rows: Rows, stage: StageTimer) -> HScalars:
        backend = room.backend

        def derivative(matrix: LoadedMatrix) -> Array:
            values = ready.pop(0) if ready else backend.apply(matrix, rows.wires, rows.domain)
            backend.differentiate(values, twiddles)
            return values

        with stage("evaluation"):
            # What outlasts this step is allocated first, so that the rest leaves one gap for the MSM.
            chosen = backend.row_set(rows.domain)
            out = backend.scalars(rows.domain) if room.vectors > 2 else None
            ready = backend.evaluate(rows, with_b=room.vectors > 1, nonzero=chosen)
        with stage("ntt"):
            da = room.keep(derivative(rows.a))
            db, factor = derivative(rows.b), _derivative_correction(backend, rows.domain)
            if out is not None:
                backend.cross(out, rows, chosen, 0, da.values, db, factor)
                return HScalars(Kept(backend, out), chosen)
            # There are no more scalars than rows, so they can take the place of the parts that are done.
            out, done = backend.scalars(da.part_length), 0
            for part in da.parts():
                backend.cross(out, rows, chosen, part.start, da.read(part), db[part], factor)
                first, done = done, backend.count_before(chosen, part.stop)
                da.write(first, out[: done - first])
            return HScalars(da, chosen)

    def exponents(self, backend: Backend, domain: int, tau: int, delta: int) -> Array:
        """The inverse NTT of `Quotient`'s query, with the identity as its last point, over n²."""
        field = backend.field
        vanishing = pow(tau, domain, field.order) - 1
        rows = backend.powers(tau, domain, vanishing * field.inverse(delta * domain**3))
        rows[-1] = 0
        backend.bit_reverse(rows)
        backend.ntt(rows, backend.twiddles(domain), inverse=True)
        return rows


def differentiate(backend: Backend, values: Array, *, transposed: bool = False) -> None:
    """Applies exactly the D of `Differences`, or its transpose, in place."""
    backend.differentiate(values, backend.twiddles(len(values)), transposed=transposed)
    backend.combine(values, _derivative_correction(backend, len(values)), values, 0, values)


def _derivative_correction(backend: Backend, domain: int) -> int:
    """The factor that turns the result of `Backend.differentiate` into that of D."""
    return domain * backend.field.inverse(backend.derivative_factor(domain))


class _Product:
    """The product of the polynomials A and B, modulo X^n + 1 and then modulo X^n − 1."""

    def __init__(self, room: VectorRoom, twiddles: Twiddles, rows: Rows) -> None:
        self._room, self._backend, self._twiddles, self._rows = room, room.backend, twiddles, rows
        # The result is allocated first, so that the other two leave one gap for the MSM.
        self._c = self._backend.scalars(rows.domain) if room.vectors > 2 else None
        self._ready = self._backend.evaluate(rows, with_b=room.vectors > 1)

    def on_coset(self) -> Array:
        """n² · a · b on the coset."""
        backend = self._backend
        for which in range(len(self._ready)):
            backend.bit_reverse(self._ready[which])
        if self._c is not None:
            backend.multiply(self._c, *self._ready)
        a = self._room.keep(self._to_coset(self._rows.a))
        b = self._to_coset(self._rows.b)
        for part in a.parts(whole=True):
            backend.multiply(b[part], b[part], a.read(part))
        return b

    def remainder(self) -> Array:
        """The coefficients of n · c. This follows `on_coset`, once its result is kept."""
        c = self._c
        if c is None:
            self._backend.bit_reverse(c := self._backend.multiply_rows(self._rows))
        self._backend.ntt(c, self._twiddles, inverse=True)
        return c

    def _to_coset(self, matrix: LoadedMatrix) -> Array:
        backend, rows = self._backend, self._rows
        if self._ready:
            values = self._ready.pop(0)
        else:
            backend.bit_reverse(values := backend.apply(matrix, rows.wires, rows.domain))
        backend.ntt(values, self._twiddles, inverse=True)
        backend.ntt(values, self._twiddles, coset=True)
        return values


def _combine(backend: Backend, x: int, a: Array, y: int, b: Kept) -> None:
    """a = x · a + y · b."""
    for part in b.parts(whole=True):
        backend.combine(a[part], x, a[part], y, b.read(part))
