"""The prover."""

import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from py_arkworks_bls12381 import G1Point, G2Point, Scalar

from engine.backends.base import Array, Backend, Vector
from engine.curves import BLS12_381
from engine.errors import InputError
from engine.groth16.keys import QUERIES, ProvingKey, VerifyingKey, wires_of
from engine.groth16.points import Point, decode
from engine.groth16.qap import load_matrix, quotient
from engine.progress import Progress, silent
from engine.r1cs.circuit import A, B, C, Circuit
from engine.r1cs.wires import ranks
from engine.r1cs.witness import Witness

Span = Callable[[str], AbstractContextManager[object]]
"""Wraps each stage, by name."""

STAGES = ("evaluation", "ntt", *(f"msm_{query}" for query in QUERIES))

Sums = dict[str, list[bytes]]
"""For each query, encoded points that add up to its share of a proof."""


class Prover:
    """A circuit and its key, resident in a back end's memory."""

    def __init__(
        self, backend: Backend, circuit: Circuit, key: ProvingKey, progress: Progress = silent
    ) -> None:
        self.backend, self.circuit = backend, circuit
        self._a, self._b = (load_matrix(backend, circuit.matrix(which)) for which in (A, B))
        self._wide = backend.put(circuit.wide)
        self._members = {name: backend.put(members) for name, members in circuit.queries.items()}
        self._index = {
            name: backend.put(ranks(members, circuit.wide_places))
            for name, members in circuit.queries.items()
        }
        self._points = _load_points(backend, key, progress)

    def upload(self, witness: Witness) -> Vector:
        return Vector(self.backend.put(witness.numbers), self.backend.put(witness.bits), self._wide)

    def sums(self, wires: Vector, span: Span = nullcontext) -> Sums:
        backend = self.backend
        with span("evaluation"):
            a, b = self._evaluate(wires)
        with span("ntt"):
            h = quotient(backend, a, b)
        del a, b
        with span("msm_h"):
            sums = {"h": [backend.msm(QUERIES["h"], self._points["h"], h)]}
        del h
        for query, group in list(QUERIES.items())[1:]:
            points, name = self._points[query], wires_of(query)
            with span(f"msm_{query}"):
                sums[query] = [
                    backend.subset_sum(group, points, wires.bits, self._members[name]),
                    backend.msm(group, points, wires.numbers, self._index[name]),
                ]
        return sums

    def first_unsatisfied_row(self, wires: Vector) -> int | None:
        """Proving never evaluates C. This does, to explain a proof that failed."""
        a, b = self._evaluate(wires)
        self.backend.multiply(a, a, b)
        c = self.backend.apply(load_matrix(self.backend, self.circuit.matrix(C)), wires, len(a))
        return self.backend.first_difference(a, c)

    def _evaluate(self, wires: Vector) -> list[Array]:
        return [self.backend.apply(matrix, wires, self.circuit.domain) for matrix in (self._a, self._b)]


def assemble(key: VerifyingKey, sums: Sums) -> bytes:
    """Blinds the sums into a proof, which is not yet verified. A sum that is no point is an InputError."""

    def total(kind: type[Point], query: str) -> Point:
        return sum((decode(kind, part) for part in sums[query]), kind.identity())

    r, s = (Scalar(secrets.randbelow(BLS12_381.scalars.order)) for _ in range(2))
    a = key.alpha_g1 + total(G1Point, "a") + key.delta_g1 * r
    b = key.beta_g2 + total(G2Point, "b_g2") + key.delta_g2 * s
    c = total(G1Point, "h") + total(G1Point, "l") + a * s + (key.beta_g1 + total(G1Point, "b_g1")) * r
    return a.to_compressed_bytes() + b.to_compressed_bytes() + c.to_compressed_bytes()


def _load_points(backend: Backend, key: ProvingKey, progress: Progress) -> dict[str, Array]:
    loaded = {name: backend.points(group, len(key.queries[name])) for name, group in QUERIES.items()}
    done, total = 0, sum(encoded.size for encoded in key.queries.values())
    for name, group in QUERIES.items():
        for start in range(0, len(loaded[name]), backend.chunk):
            part = slice(start, start + backend.chunk)
            encoded = key.queries[name][part]
            if (bad := backend.decode_points(group, encoded, loaded[name][part])) is not None:
                raise InputError(
                    f"{key.path}: damaged: point {start + bad:,} of its {name} query is not on the curve"
                )
            done += encoded.size
            progress("Loading parameters", done, total)
    return loaded
