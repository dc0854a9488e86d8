""".zkey and .wtns files, good and bad, taken to a proof without the pipeline."""

import json
import os
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.circom import (
    BLS12381,
    BN128,
    FIXTURES,
    PUBLIC,
    SEGMENT,
    SEGMENT_SIGNALS,
    SIGNALS,
    each_curve,
    join,
    split,
)
from support.tasks import flip, put

from engine.circom.documents import read_verification_key
from engine.circom.rows import _distinct
from engine.circom.zkey import Zkey
from engine.curves import BN254
from engine.errors import InputError, ProofError
from engine.groth16.assemble import assemble
from engine.groth16.plan import Plan
from engine.groth16.prove import Prover
from engine.groth16.verify import verify
from engine.scalars import first_outside, to_scalars

ZKEY = BN128.zkey.read_bytes()
R = BN254.scalars.order


def prover_for(backend, registered, plan=None):
    circuit = registered.circuit()
    backend.over(circuit.field).warm_up()
    return Prover(backend, registered.proving_key(), plan)


def sums_of(prover, task):
    wires = prover.upload(task.witness(prover.circuit, 0))
    return wires, prover.sums(wires)


def saved(tmp_path, data):
    (tmp_path / "key.zkey").write_bytes(data)
    return BN128.registered(zkey=tmp_path / "key.zkey")


@pytest.mark.heavy
@each_curve
@pytest.mark.parametrize("plan", [None, Plan(0), Plan(3000, 6000)], ids=["resident", "streamed", "mixed"])
def test_every_back_end_proves(backend, fixture, plan):
    task = fixture.task(fixture.wtns())
    _, sums = sums_of(prover_for(backend, task.registered, plan), task)
    proof, key = (
        assemble(task.registered.verifying_key(), sums),
        read_verification_key(fixture.vk.read_bytes()),
    )
    assert task.public_inputs(0) == list(map(int, PUBLIC))
    verify(key, task.public_inputs(0), proof)
    with pytest.raises(ProofError, match="pairing"):
        verify(key, [10, *task.public_inputs(0)[1:]], proof)


def test_a_bad_witness_is_told_from_a_miscalculation_and_a_spoiled_key(fast_backend):
    task = BN128.task(flip(BN128.wtns(), -32))
    prover = prover_for(fast_backend, task.registered)
    wires, sums = sums_of(prover, task)
    with pytest.raises(InputError, match="does not satisfy the constraints"):
        prover.check_witness(wires, sums)
    prover.check_witness(wires, sums | {"h": [BN254.g1.generator]})
    prover._h_pieces[0].resident[3, 0] ^= 1
    prover.check_witness(wires, prover.sums(wires))


@pytest.mark.parametrize("number", range(1, 10))
def test_a_missing_section_is_named(tmp_path, number):
    sections = split(ZKEY)
    del sections[number]
    with pytest.raises(InputError, match=rf"^{tmp_path}/key.zkey: section {number} \(.*\) is missing$"):
        saved(tmp_path, join(b"zkey", sections)).circuit()


def changed(number, at, new):
    sections = split(ZKEY)
    return join(b"zkey", sections | {number: put(sections[number], at, new)})


BAD_KEYS = {
    "a key for the PLONK protocol": (FIXTURES / "plonk.zkey").read_bytes(),
    "empty": b"",
    "not a .zkey file": BN128.wasm.read_bytes(),
    "cut short in its section": ZKEY[: len(ZKEY) // 2],
    "cut short in its section 10": ZKEY[:-1],
    "of version 3": put(ZKEY, 4, b"\3"),
    "claims 4,294,967,295 sections": put(ZKEY, 8, b"\xff" * 4),
    "a curve other than": changed(2, 4, b"\0"),
    "has 2,147,483,648 rows, and the limit": changed(2, 80, struct.pack("<I", 2**31)),
    "section 9 .H points. has 4,096 bytes, and 1,048,576 items": changed(2, 80, struct.pack("<I", 2**20)),
    "counts in its header do not fit": changed(2, 76, b"\xff"),
    "a coefficient lies outside the circuit": changed(4, 12, b"\xff\xff"),
    "a coefficient is outside the field": changed(4, 16, b"\xff" * 32),
    "its verifying key is not on the curve": changed(3, 70, b"\0\0\0"),
    "an IC point is the identity, as when the powers of tau": changed(3, 64, bytes(64)),
    "H point 2 is not on the curve": changed(9, 130, b"\0\0\0"),
    "A point 1 is not on the curve": changed(5, 70, b"\0\0\0"),
}


@pytest.mark.parametrize("cause", BAD_KEYS)
def test_a_bad_key_gets_one_line(cpu, tmp_path, cause):
    with pytest.raises(InputError, match=rf"^{tmp_path}/key.zkey: .*{cause}.*$"):
        prover_for(cpu, saved(tmp_path, BAD_KEYS[cause]))


def test_a_key_with_offsets_past_4_gib_proves(cpu, tmp_path):
    sections, hole = split(ZKEY), 5 * 2**30
    with (tmp_path / "sparse.zkey").open("wb") as file:
        file.write(b"zkey" + struct.pack("<IIIQ", 1, len(sections) + 1, 99, hole))
        file.seek(hole, os.SEEK_CUR)
        file.write(join(b"zkey", dict(reversed(sections.items())))[12:])
    task = BN128.task(SIGNALS, zkey=tmp_path / "sparse.zkey")
    proof = assemble(task.registered.verifying_key(), sums_of(prover_for(cpu, task.registered), task)[1])
    verify(read_verification_key(BN128.vk.read_bytes()), task.public_inputs(0), proof)


def test_a_key_that_is_replaced_is_not_mixed_with_the_old(tmp_path):
    registered = saved(tmp_path, ZKEY)
    assert saved(tmp_path, SEGMENT.zkey.read_bytes()).key_id != registered.key_id
    with pytest.raises(InputError, match="has changed since cuzk read it"):
        registered.proving_key()


def test_a_bad_witness_file_gets_one_line():
    good, wires = BN128.wtns(), Zkey(ZKEY).wires
    for data, cause in [
        (SEGMENT.wtns(SEGMENT_SIGNALS), f"is for another circuit: it has 8 signals, and the key has {wires}"),
        (BLS12381.wtns(), "is for bls12381, and the key is for bn128"),
        (good[:-1], "cut short in its section 2"),
        (join(b"wtns", {1: split(good)[1]}), r"section 2 \(values\) is missing"),
        (good[:-32] + R.to_bytes(32, "little"), f"signal {wires - 1} is outside the field"),
        (put(good, len(good) - 32 * wires, b"\2"), "signal 0 is not the constant 1"),
    ]:
        with pytest.raises(InputError, match=f"^input: {cause}$"):
            BN128.task(data).public_inputs(0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"protocol": "plonk"}, "is for the protocol 'plonk'"),
        ({"curve": "secp256k1"}, "a curve other than"),
        ({"nPublic": 2}, "nPublic is not"),
        ({"vk_alpha_1": ["1", "3", "1"]}, "vk_alpha_1: not a point on the curve"),
        ({"vk_gamma_2": [["0", "0"], ["1", "0"], ["0", "0"]]}, "vk_gamma_2: the identity"),
        ({"vk_delta_2": ["1", "2", "1"]}, "vk_delta_2 is not a point as snarkjs writes one"),
    ],
)
def test_a_bad_verification_key_gets_one_line(change, cause):
    with pytest.raises(InputError, match=cause):
        read_verification_key(json.dumps(json.loads(BN128.vk.read_text()) | change).encode())


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2**64 - 1])] * 4), max_size=30))
def test_coefficients_are_told_apart_by_all_their_words(rows):
    values = np.array(rows, np.uint64).reshape(-1, 4)
    numbers, distinct = _distinct(values)
    assert (distinct[numbers] == values).all()
    assert len(distinct) == len(set(rows))


@given(
    st.lists(
        st.sampled_from([0, R - 1, R, R + 1, R - 2**64, R + 2**64 - 2**10, R - 2**130 + 2**64, 2**256 - 1])
    )
)
def test_the_first_value_outside_the_field_is_found(values):
    expected = next((at for at, value in enumerate(values) if value >= R), None)
    assert first_outside(to_scalars(values), BN254.scalars) == expected
