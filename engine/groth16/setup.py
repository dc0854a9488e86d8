"""Making a key. Whoever runs this could keep the secrets and forge proofs: it is for development."""

import copy
import secrets

from engine.backends.base import Backend
from engine.backends.device import Array
from engine.curves import Group
from engine.groth16.keys import COUNT_BYTES, Base, Reader, VerifyingKey
from engine.groth16.layout import KeyLayout
from engine.groth16.qap import evaluate_matrix, lagrange_basis, load_ports, weigh_columns
from engine.groth16.reductions import Differences, differentiate
from engine.r1cs.circuit import A, B, C
from engine.r1cs.witness import Witness
from engine.scalars import to_integers, to_scalars


class NewKey:
    """A random key whose points are computed as they are read.

    Each query's exponents are worked out afresh, so this never holds more vectors than proving does.
    """

    def __init__(self, backend: Backend, layout: KeyLayout) -> None:
        self.layout = layout
        self.base: Base | None = None
        self._circuit = circuit = layout.circuit
        self._backend = backend = backend.over(circuit.field)
        field, g1, g2 = backend.field, backend.curve.g1, backend.curve.g2
        alpha, beta, gamma, delta, tau = (1 + secrets.randbelow(field.order - 1) for _ in range(5))
        self._alpha, self._beta, self._delta, self._tau = alpha, beta, delta, tau
        with backend.device.lasting():
            self._tables = {group: backend.tabulate_generator(group, circuit.wires) for group in (g1, g2)}
            self._to_wires = load_ports(backend, circuit)
        backend.device.release_memory()
        fixed = ((g1, alpha), (g1, beta), (g2, beta), (g2, gamma), (g1, delta), (g2, delta))
        parts = [self._encoded(group, [secret]) for group, secret in fixed]
        self._mixed_inputs = to_integers(backend.get(self._mixed(1)[: circuit.inputs]))
        over_gamma = field.inverse(gamma)
        inputs = self._encoded(g1, [value * over_gamma for value in self._mixed_inputs])
        self.verifying_key = VerifyingKey.from_bytes(
            b"".join([*parts, circuit.inputs.to_bytes(COUNT_BYTES), inputs]), backend.curve
        )

    def prepared(self, base: Witness | None) -> "NewKey":
        """The key that `prepare_from_points` would make of this one, in seconds: the secrets are known."""
        key = copy.copy(self)
        key.layout = self.layout.prepared(base is not None)
        key.base = Base(base, self._sums(base)) if base else None
        self._backend.device.release_memory()
        return key

    def reader(self, backend: Backend, query: str) -> Reader:
        table, exponents = self._tables[self.layout.queries[query].group], self._exponents(query)

        def read(first: int, out: Array) -> None:
            for start in range(0, len(out), backend.chunk):
                part = out[start : start + backend.chunk]
                part[:] = backend.multiply_base(table, exponents[first + start :][: len(part)])

        return read

    def _encoded(self, group: Group, exponents: list[int]) -> bytes:
        scalars = self._backend.put(to_scalars(value % self._backend.field.order for value in exponents))
        points = self._backend.multiply_base(self._tables[group], scalars)
        return self._backend.encode_points(group, points).tobytes()

    def _exponents(self, query: str) -> Array:
        backend, circuit, members = self._backend, self._circuit, self.layout.queries[query].members
        if members is None:
            return self.layout.reduction.exponents(backend, circuit.domain, self._tau, self._delta)
        if query == "l" and isinstance(self.layout.reduction, Differences):
            return self._prepared_l()
        if query == "l":
            return self._mixed(self._delta)[circuit.inputs :]
        basis = lagrange_basis(backend, circuit.domain, self._tau)
        values = weigh_columns(backend, circuit, self._to_wires, A if query == "a" else B, basis)
        del basis
        return backend.keep_members(values, backend.put(members), self.layout.queries[query].count)

    def _mixed(self, divisor: int) -> Array:
        """(β · A + α · B + C)(τ) / divisor, for each wire."""
        backend, field = self._backend, self._backend.field
        basis, scale, total = lagrange_basis(backend, self._circuit.domain, self._tau), divisor, None
        for which, weight in ((A, self._beta), (B, self._alpha), (C, 1)):
            backend.combine(basis, weight * field.inverse(scale), basis, 0, basis)
            total, scale = weigh_columns(backend, self._circuit, self._to_wires, which, basis, total), weight
        return total

    def _prepared_l(self) -> Array:
        """L′ = L + Aᵀ·Pa + Bᵀ·Pb + Cᵀ·Pc, term by term, so that only three vectors are held at once."""
        backend, total = self._backend, self._mixed(self._delta)
        total[: self._circuit.inputs] = 0

        def add(which: int, weights: Array) -> None:
            weigh_columns(backend, self._circuit, self._to_wires, which, weights, total)

        weights = self._exponents("h")
        differentiate(backend, weights, transposed=True)
        backend.combine(weights, -1, weights, 0, weights)
        add(C, weights)
        for which, other in ((A, B), (B, A)):
            for is_transposed in (False, True) if self.base else ():
                assert self.base
                del weights
                weights = evaluate_matrix(backend, self._circuit, other, self.base.witness)
                if not is_transposed:
                    differentiate(backend, weights)
                backend.multiply(weights, weights, self._exponents("h"))
                if is_transposed:
                    differentiate(backend, weights, transposed=True)
                add(which, weights)
        return total

    def _sums(self, witness: Witness) -> dict[str, bytes]:
        """A satisfying witness's share of a proof, from the values of its polynomials A and B at τ."""
        a, b = (
            self._at_tau(evaluate_matrix(self._backend, self._circuit, which, witness)) for which in (A, B)
        )
        inputs = [1, *to_integers(witness.numbers[: self._circuit.inputs - 1])]
        public = sum(value * mixed for value, mixed in zip(inputs, self._mixed_inputs, strict=True))
        c = (self._beta * a + self._alpha * b + a * b - public) * self._backend.field.inverse(self._delta)
        exponents = {"l": c, "a": a, "b_g2": b}
        return {name: self._encoded(self.layout.queries[name].group, [k]) for name, k in exponents.items()}

    def _at_tau(self, values: Array) -> int:
        """The value at τ of the polynomial with these values on the domain, which this overwrites."""
        backend = self._backend
        backend.multiply(values, values, lagrange_basis(backend, len(values), self._tau))
        while half := len(values) // 2:
            values, upper = values[:half], values[half:]
            backend.combine(values, 1, values, 1, upper)
        return to_integers(backend.get(values))[0]
