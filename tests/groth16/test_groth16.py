"""Setup, proving and verifying a small circuit on every back end."""

import dataclasses
import random

import numpy as np
import pytest
from py_ecc import optimized_bls12_381 as ecc
from py_ecc.bls.point_compression import decompress_G1, decompress_G2
from support import oracle
from support.circuits import R, every_wire, rows, small_circuit, small_witness

from engine.backends.base import Vector
from engine.curves import CURVES
from engine.errors import InputError, ProofError
from engine.filecoin.key_files import (
    open_proving_key,
    params_layout,
    proving_key_bytes,
    read_verifying_key,
    verifying_key_bytes,
    write_parameters,
)
from engine.groth16.assemble import assemble
from engine.groth16.keys import VerifyingKey
from engine.groth16.pairings import PAIRINGS
from engine.groth16.plan import Plan, footprint
from engine.groth16.prove import BatchItem, Prover
from engine.groth16.qap import load_matrix, load_ports, weigh_columns
from engine.groth16.setup import NewKey
from engine.groth16.verify import read_proof, verify
from engine.scalars import to_integers, to_scalars


@pytest.fixture(scope="session")
def circuit():
    return small_circuit()


def make_key(backend, circuit, folder):
    with (folder / "key.params").open("wb") as file:
        write_parameters(backend, circuit, file)
    return open_proving_key(folder / "key.params", circuit)


@pytest.fixture(scope="session")
def key(cpu, circuit, tmp_path_factory):
    return make_key(cpu, circuit, tmp_path_factory.mktemp("key"))


def prove(backend, circuit, key, witness):
    prover = Prover(backend, key)
    return assemble(key.verifying_key, prover.sums(prover.upload(witness)))


@pytest.mark.parametrize("which", range(3))
def test_matrices_and_their_transposes(backend, circuit, which):
    witness, _ = small_witness(circuit, 3**150)
    wires, matrix = to_integers(every_wire(circuit, witness)), [row[which] for row in rows(circuit)]
    vector = Vector(*map(backend.put, (witness.numbers, witness.bits, circuit.wide)))
    product = backend.apply(load_matrix(backend, circuit.matrix(which)), vector, circuit.domain)
    expected = [sum(k * wires[wire] for wire, k in row.items()) % R for row in matrix]
    assert to_integers(backend.get(product)) == expected + [0] * (circuit.domain - circuit.rows)

    weights, expected = [random.Random(i).randrange(R) for i in range(circuit.domain)], [0] * circuit.wires
    for weight, row in zip(weights, matrix, strict=False):
        for wire, k in row.items():
            expected[wire] = (expected[wire] + weight * k) % R
    columns = weigh_columns(
        backend, circuit, load_ports(backend, circuit), which, backend.put(to_scalars(weights))
    )
    assert to_integers(backend.get(columns)) == expected


def test_a_proof_verifies_for_its_statement_alone(backend, circuit, tmp_path):
    key = make_key(backend, circuit, tmp_path)
    assert key.path.stat().st_size == proving_key_bytes(circuit)
    witness, inputs = small_witness(circuit, R - 2)
    proof = prove(backend, circuit, key, witness)
    verify(key.verifying_key, inputs, proof)
    with pytest.raises(ProofError, match="pairing"):
        verify(key.verifying_key, [inputs[0] + 1], proof)
    with pytest.raises(ProofError, match="outside the field"):
        verify(key.verifying_key, [inputs[0] + R], proof)


@pytest.mark.parametrize(("resident", "pinned"), [(0, 0), (0, 1), (0.1, 0.3), (0.5, 0), (0.9, 0.1), (1, 0)])
def test_a_batch_under_any_plan(fast_backend, circuit, key, resident, pinned):
    backend = fast_backend
    points = footprint(backend, key.layout).points
    prover = Prover(backend, key, Plan(int(resident * points), int(pinned * points)))
    witnesses = [small_witness(circuit, secret) for secret in (3**150, 0, 5)]
    batch = [BatchItem(prover.upload(witness)) for witness, _ in witnesses]
    batch[1].is_wanted = lambda: False
    prover.compute(batch)
    prover.close()
    assert not batch[1].sums
    for member, (_, inputs) in zip(batch[::2], witnesses[::2], strict=True):
        verify(key.verifying_key, inputs, assemble(key.verifying_key, member.sums))


@pytest.mark.parametrize("resident", [0, 100, 12_345, 100_001])
def test_a_plan_that_holds_the_whole_key_never_reads_it_again(cpu, circuit, key, resident):
    copied = dataclasses.replace(
        key, queries={name: np.array(points) for name, points in key.queries.items()}
    )
    prover = Prover(cpu, copied, Plan(resident, footprint(cpu, key.layout).points - resident))
    for points in copied.queries.values():
        points[:] = 0
    witness, inputs = small_witness(circuit, 9)
    verify(key.verifying_key, inputs, assemble(key.verifying_key, prover.sums(prover.upload(witness))))


def test_a_key_needs_no_file(fast_backend, circuit):
    key, (witness, inputs) = NewKey(fast_backend, params_layout(circuit)), small_witness(circuit, 9)
    verify(key.verifying_key, inputs, prove(fast_backend, circuit, key, witness))


def test_py_ecc_accepts_a_proof(cpu, circuit, key):
    witness, (digest,) = small_witness(circuit, 12345)
    proof, encoded = prove(cpu, circuit, key, witness), key.verifying_key.encoded
    a, b1, b0, c = (int.from_bytes(proof[start : start + 48]) for start in range(0, 192, 48))
    spans = ((0, 96), (192, 192), (384, 192), (672, 192), (868, 96), (964, 96))
    alpha, beta, gamma, delta, constant, weight = (oracle.decode(encoded[at:][:size]) for at, size in spans)
    pairs = [
        (decompress_G2((b1, b0)), ecc.neg(decompress_G1(a))),
        (beta, alpha),
        (gamma, ecc.add(constant, ecc.multiply(weight, digest))),
        (delta, decompress_G1(c)),
    ]
    product = ecc.FQ12.one()
    for pair in pairs:
        product *= ecc.pairing(*pair, final_exponentiate=False)
    assert ecc.final_exponentiate(product) == ecc.FQ12.one()


def test_proofs_are_blinded(cpu, circuit, key):
    witness, _ = small_witness(circuit, 1)
    first, second = (prove(cpu, circuit, key, witness) for _ in range(2))
    assert all(first[part] != second[part] for part in (slice(48), slice(48, 144), slice(144, 192)))


def test_b_in_g1_is_never_read(cpu, circuit, key):
    without = dataclasses.replace(key, queries={name: key.queries[name] for name in ("h", "l", "a", "b_g2")})
    witness, inputs = small_witness(circuit, 1)
    verify(key.verifying_key, inputs, prove(cpu, circuit, without, witness))


@pytest.mark.parametrize("curve", CURVES, ids=lambda curve: curve.name)
def test_a_proof_whose_a_is_the_identity_is_blinded_too(curve):
    pairing, order, (alpha, beta, gamma, delta, constant) = (
        PAIRINGS[curve.name],
        curve.scalars.order,
        range(2, 7),
    )

    def point(group, exponent):
        generator = pairing.decode(group, group.generator)
        return pairing.encode(group, pairing.scalar_multiply(group, generator, exponent % order))

    g1, g2 = curve.g1, curve.g2
    fixed = map(point, (g1, g1, g2, g2, g1, g2), (alpha, beta, beta, gamma, delta, delta))
    key = VerifyingKey.from_bytes(b"".join([*fixed, (1).to_bytes(4), point(g1, constant)]), curve)
    c = -(alpha * beta + constant * gamma) * curve.scalars.inverse(delta)
    sums = {"a": [point(g1, -alpha)], "b_g2": [point(g2, 9)], "h": [point(g1, c)], "l": []}
    proofs = [assemble(key, sums) for _ in range(2)]
    for proof in proofs:
        verify(key, [], proof)
    points = [map(pairing.encode, (g1, g2, g1), read_proof(pairing, proof)) for proof in proofs]
    assert all(first != second for first, second in zip(*points, strict=True))


def test_a_bad_witness_fails_and_its_row_is_found(backend, circuit, key):
    witness, inputs = small_witness(circuit, 7)
    prover = Prover(backend, key)
    assert prover.first_unsatisfied_row(prover.upload(witness)) is None
    witness.numbers[0] = to_scalars([inputs[0] + 1])
    assert prover.first_unsatisfied_row(prover.upload(witness)) == circuit.rows - circuit.inputs - 1
    with pytest.raises(ProofError):
        verify(key.verifying_key, [inputs[0] + 1], prove(backend, circuit, key, witness))


@pytest.mark.parametrize("kept", [0, 500, 870, 1060, 0.5, -1])
def test_a_cut_key_is_refused_by_name(circuit, key, tmp_path, kept):
    data, path = key.path.read_bytes(), tmp_path / "cut.params"
    path.write_bytes(data[: len(data) // 2 if kept == 0.5 else kept])
    with pytest.raises(InputError, match=r"cut\.params: cut short"):
        open_proving_key(path, circuit)


def test_a_key_for_another_circuit_is_refused(circuit, key, tmp_path):
    with pytest.raises(
        InputError, match=r"key\.params: not a key for this circuit: it has 1,023 points in its h"
    ):
        open_proving_key(key.path, dataclasses.replace(circuit, rows=5000))
    with pytest.raises(InputError, match="it has 2 inputs, and the circuit needs 3"):
        read_verifying_key(key.path, 3)
    with pytest.raises(InputError, match="more bytes than a verifying key"):
        read_verifying_key(key.path, 2)
    (tmp_path / "long").write_bytes(key.path.read_bytes() + b"\n")
    with pytest.raises(InputError, match="too long"):
        open_proving_key(tmp_path / "long", circuit)


def test_a_damaged_point_is_named(backend, circuit, key, tmp_path):
    data = np.fromfile(key.path, np.uint8)
    data[verifying_key_bytes(2) + 4 + 96 * 17 + 40] ^= 1
    data.tofile(tmp_path / "damaged")
    with pytest.raises(InputError, match="damaged: point 17 of its h query is not on the curve"):
        Prover(backend, open_proving_key(tmp_path / "damaged", circuit))
