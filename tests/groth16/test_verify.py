"""The verifier, on proofs that the Filecoin network's keys made."""

import itertools

import pytest
from py_ecc import optimized_bls12_381 as ecc
from py_ecc.bls.point_compression import compress_G1, decompress_G1, decompress_G2
from support import published
from support.oracle import Q, R

from engine.errors import InputError, ProofError
from engine.groth16.verify import verify
from engine.workers.verification import VerificationWorker

PARTS = {"A": slice(0, 48), "B": slice(48, 144), "C": slice(144, 192)}


@pytest.fixture(params=[published.winning, published.seal])
def vectors(request):
    return request.param()


def compressed(part, on_curve):
    """The point of least x that py_ecc finds on the curve, and so outside the subgroup, or off it."""
    for x in itertools.count(1):
        try:
            point = decompress_G2((1 << 383, x)) if part == "B" else decompress_G1(1 << 383 | x)
        except ValueError:
            point = None
        if (point is not None) == on_curve:
            assert point is None or not ecc.is_inf(ecc.multiply(point, R))
            return b"\x80" + x.to_bytes(95 if part == "B" else 47)


def replaced(proof, part, data):
    changed = bytearray(proof)
    changed[PARTS[part]] = data
    return bytes(changed)


def test_inputs_that_were_summed_ahead_bind_the_proof_as_the_inputs_do(vectors):
    key, ((proof, inputs), *_) = vectors
    worker = VerificationWorker()
    worker.verify(key.packed, worker.sum_inputs(key.packed, inputs), proof)
    VerificationWorker().verify(key.packed, worker.sum_inputs(key.packed, inputs), proof)
    with pytest.raises(ProofError, match="pairing"):
        worker.verify(key.packed, worker.sum_inputs(key.packed, inputs), replaced(proof, "C", proof[:48]))
    with pytest.raises(ProofError, match="pairing"):
        worker.verify(key.packed, worker.sum_inputs(key.packed, [inputs[0] ^ 1, *inputs[1:]]), proof)
    with pytest.raises(ProofError, match="outside the field"):
        worker.sum_inputs(key.packed, [inputs[0] + R, *inputs[1:]])


def test_valid_proofs_pass_and_changed_inputs_fail(vectors):
    key, proofs = vectors
    assert proofs
    for number, (proof, inputs) in enumerate(proofs):
        verify(key, inputs, proof)
        inputs[number * 31] ^= 1
        with pytest.raises(ProofError, match="pairing"):
            verify(key, inputs, proof)


@pytest.mark.parametrize("part", PARTS)
def test_bad_points_fail(vectors, part):
    key, proofs = vectors
    faults = {
        "not a point on the curve": compressed(part, on_curve=False),
        "a point outside the subgroup": compressed(part, on_curve=True),
        "the identity": b"\xc0" + bytes(95 if part == "B" else 47),
    }
    for (proof, inputs), (cause, data) in itertools.product(proofs, faults.items()):
        with pytest.raises(ProofError, match=f"^{part} is {cause}$"):
            verify(key, inputs, replaced(proof, part, data))


def test_a_point_that_only_the_subgroup_check_can_tell_fails(vectors):
    key, ((proof, inputs), *_) = vectors
    torsion = ecc.multiply(decompress_G1(int.from_bytes(compressed("C", on_curve=True))), R)
    shifted = ecc.add(decompress_G1(int.from_bytes(proof[PARTS["C"]])), torsion)
    with pytest.raises(ProofError, match="outside the subgroup"):
        verify(key, inputs, replaced(proof, "C", compress_G1(shifted).to_bytes(48)))


def test_other_encodings_of_a_valid_proof_fail():
    key, proofs = published.seal()
    tried = 0
    for (proof, inputs), part in itertools.product(proofs, "AC"):
        value = int.from_bytes(proof[PARTS[part]])
        for other in [value ^ 1 << 383, value ^ 1 << 382] + [value + Q] * (value % 2**381 + Q < 2**381):
            tried += 1
            with pytest.raises(ProofError):
                verify(key, inputs, replaced(proof, part, other.to_bytes(48)))
    assert tried > 40


def test_wrong_lengths_fail(vectors):
    key, ((proof, inputs), *_) = vectors
    with pytest.raises(ProofError, match="192 bytes"):
        verify(key, inputs, proof + b"\0")
    with pytest.raises(InputError, match="public inputs"):
        verify(key, inputs[:-1], proof)
