"""Making a key. Whoever runs this could keep the secrets and forge proofs: it is for development."""

import secrets
from typing import BinaryIO

from engine.backends.base import Backend
from engine.backends.device import Array
from engine.curves import Group, to_scalars
from engine.groth16.keys import (
    COUNT_BYTES,
    QUERIES,
    Reader,
    VerifyingKey,
    proving_key_bytes,
    queries_of,
    wires_of,
)
from engine.groth16.qap import lagrange_basis, load_ports, weigh_columns
from engine.progress import Progress, silent
from engine.r1cs.circuit import A, B, C, Circuit
from engine.r1cs.wires import count_members


class NewKey:
    """A random key whose points are computed as they are read.

    Each query's exponents are worked out afresh, so this never holds more vectors than proving does.
    """

    def __init__(self, backend: Backend, circuit: Circuit) -> None:
        self._circuit = circuit
        self._backend = backend = backend.over(circuit.field)
        field, g1, g2 = backend.field, backend.curve.g1, backend.curve.g2
        alpha, beta, gamma, delta, tau = (1 + secrets.randbelow(field.order - 1) for _ in range(5))
        self._alpha, self._beta, self._delta, self._tau = alpha, beta, delta, tau
        with backend.device.lasting():
            self._tables = {group: backend.tabulate_generator(group, circuit.wires) for group in (g1, g2)}
            self._to_wires = load_ports(backend, circuit)
        backend.device.release_memory()
        fixed = ((g1, alpha), (g1, beta), (g2, beta), (g2, gamma), (g1, delta), (g2, delta))
        parts = [self._encoded(group, backend.put(to_scalars([secret]))) for group, secret in fixed]
        inputs = self._encoded(g1, self._mixed(gamma)[: circuit.inputs])
        self.verifying_key = VerifyingKey.from_bytes(
            b"".join([*parts, circuit.inputs.to_bytes(COUNT_BYTES), inputs]), backend.curve
        )

    def reader(self, backend: Backend, query: str) -> Reader:
        table, exponents = self._tables[queries_of(backend.curve)[query]], self._exponents(query)

        def read(first: int, out: Array) -> None:
            for start in range(0, len(out), backend.chunk):
                part = out[start : start + backend.chunk]
                part[:] = backend.multiply_base(table, exponents[first + start :][: len(part)])

        return read

    def _encoded(self, group: Group, exponents: Array) -> bytes:
        points = self._backend.multiply_base(self._tables[group], exponents)
        return self._backend.encode_points(group, points).tobytes()

    def _exponents(self, query: str) -> Array:
        backend, circuit, field = self._backend, self._circuit, self._backend.field
        if query == "h" and circuit.h_on_coset:
            # The Lagrange polynomial of an odd point of the doubled domain is the coset's own, times
            # (1 − X^n) / 2.
            turned = self._tau * field.inverse(field.root_of_unity(2 * circuit.domain))
            basis = lagrange_basis(backend, circuit.domain, turned)
            factor = (1 - pow(self._tau, circuit.domain, field.order)) * field.inverse(2 * self._delta)
            backend.combine(basis, factor, basis, 0, basis)
            return basis
        if query == "h":
            vanishing = pow(self._tau, circuit.domain, field.order) - 1
            return backend.powers(self._tau, circuit.domain - 1, vanishing * field.inverse(self._delta))
        if query == "l":
            return self._mixed(self._delta)[circuit.inputs :]
        members, basis = circuit.queries[wires_of(query)], lagrange_basis(backend, circuit.domain, self._tau)
        values = weigh_columns(backend, circuit, self._to_wires, A if query == "a" else B, basis)
        del basis
        return backend.keep_members(values, backend.put(members), count_members(members))

    def _mixed(self, divisor: int) -> Array:
        """(β · A + α · B + C)(τ) / divisor, for each wire."""
        backend, field = self._backend, self._backend.field
        basis, scale, total = lagrange_basis(backend, self._circuit.domain, self._tau), divisor, None
        for which, weight in ((A, self._beta), (B, self._alpha), (C, 1)):
            backend.combine(basis, weight * field.inverse(scale), basis, 0, basis)
            total, scale = weigh_columns(backend, self._circuit, self._to_wires, which, basis, total), weight
        return total


def write_parameters(backend: Backend, circuit: Circuit, file: BinaryIO, progress: Progress = silent) -> None:
    """Writes a .params file, whose beginning is the .vk."""
    total, counts = proving_key_bytes(circuit), circuit.counts()
    progress("Making parameters", 0, total)
    key = NewKey(backend, circuit)
    done = file.write(key.verifying_key.encoded)
    for query, group in QUERIES.items():
        count, read = counts[wires_of(query)], key.reader(backend, query)
        done += file.write(count.to_bytes(COUNT_BYTES))
        for first in range(0, count, backend.chunk):
            points = backend.points(group, min(backend.chunk, count - first))
            read(first, points)
            done += file.write(backend.encode_points(group, points).data)
            progress("Making parameters", done, total)
        del read
