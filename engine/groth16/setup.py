"""Making a key. Whoever runs this could keep the secrets and forge proofs: it is for development."""

import secrets
from collections.abc import Iterator
from typing import BinaryIO

from engine.backends.base import Array, Backend
from engine.curves import Group, to_scalars
from engine.groth16.keys import COUNT_BYTES, proving_key_bytes
from engine.groth16.qap import lagrange_basis, weigh_columns
from engine.progress import Progress, silent
from engine.r1cs.circuit import A, B, C, Circuit
from engine.r1cs.wires import count_members

_TASK = "Making parameters"


def write_parameters(backend: Backend, circuit: Circuit, file: BinaryIO, progress: Progress = silent) -> None:
    """Writes a .params file, whose beginning is the .vk."""
    done, total = 0, proving_key_bytes(circuit)
    progress(_TASK, done, total)
    curve = backend.curve
    tables = {group: backend.tabulate_generator(group, circuit.wires) for group in (curve.g1, curve.g2)}
    for group, scalars, is_list in _exponents(backend, circuit):
        if is_list:
            done += file.write(len(scalars).to_bytes(COUNT_BYTES))
        for start in range(0, len(scalars), backend.chunk):
            points = backend.multiply_base(tables[group], scalars[start : start + backend.chunk])
            done += file.write(backend.encode_points(group, points).data)
            progress(_TASK, done, total)


def _exponents(backend: Backend, circuit: Circuit) -> Iterator[tuple[Group, Array, bool]]:
    """The key's points as multiples of the generators, in the file's order, and which are lists."""
    field, g1, g2 = backend.field, backend.curve.g1, backend.curve.g2
    alpha, beta, gamma, delta, tau = (1 + secrets.randbelow(field.order - 1) for _ in range(5))
    for group, secret in ((g1, alpha), (g1, beta), (g2, beta), (g2, gamma), (g1, delta), (g2, delta)):
        yield group, backend.put(to_scalars([secret])), False

    basis = lagrange_basis(backend, circuit.domain, tau)
    a, b, mixed = (weigh_columns(backend, circuit, which, basis) for which in (A, B, C))
    del basis
    backend.combine(mixed, 1, mixed, beta, a)
    backend.combine(mixed, 1, mixed, alpha, b)
    inputs, aux = mixed[: circuit.inputs], mixed[circuit.inputs :]
    backend.combine(inputs, field.inverse(gamma), inputs, 0, inputs)
    backend.combine(aux, field.inverse(delta), aux, 0, aux)

    def dense(values: Array, query: str) -> Array:
        members = circuit.queries[query]
        return backend.keep_members(values, backend.put(members), count_members(members))

    vanishing = pow(tau, circuit.domain, field.order) - 1
    yield g1, inputs, True
    yield g1, backend.powers(tau, circuit.domain - 1, vanishing * field.inverse(delta)), True
    yield g1, aux, True
    yield g1, dense(a, "a"), True
    b = dense(b, "b")
    yield g1, b, True
    yield g2, b, True
