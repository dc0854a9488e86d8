"""Gadgets give the right values, and their rows hold for those values and for no others."""

import hashlib
import itertools
import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.circuits import FIELD, R, every_wire, small_circuit, small_witness, unsatisfied_rows
from support.instructions import INSTRUCTIONS, only
from support.paths import public_data

from engine.r1cs.builder import Builder, block
from engine.r1cs.gadgets import bits
from engine.r1cs.gadgets.numbers import pack, product, select, unpack, wire_for
from engine.r1cs.gadgets.poseidon import poseidon
from engine.r1cs.gadgets.poseidon_constants import FULL_ROUNDS, mds_matrix, round_constants
from engine.r1cs.gadgets.sha256 import sha256
from engine.r1cs.wires import FALSE, NEGATED, ONE, TRUE, negate, place_of
from engine.r1cs.witness import solve
from engine.scalars import to_integers, to_scalars


def read_bits(circuit, witness, wires):
    values = every_wire(circuit, witness)[:, 0]
    return [int(values[place_of(wire)]) ^ wire & NEGATED for wire in wires]


@pytest.fixture(params=INSTRUCTIONS)
def each_solver(request):
    with only(request.param):
        yield


GATES = {
    bits.xor: (2, lambda a, b: a ^ b),
    bits.both: (2, lambda a, b: a & b),
    bits.either: (2, lambda a, b: a | b),
    bits.choose: (3, lambda a, b, c: b if a else c),
    bits.majority: (3, lambda a, b, c: int(a + b + c > 1)),
}


@pytest.mark.parametrize("gate", GATES)
def test_gates_under_every_folding(gate):
    arity, truth = GATES[gate]
    c, placed, cases, given = Builder(FIELD, 1), block(gate), [], []
    for forms in itertools.product(range(6), repeat=arity):
        free = c.bits("in", arity)
        given += [form % 2 for form in forms]
        wires = [[FALSE, TRUE, x, x, negate(x), negate(x)][form] for x, form in zip(free, forms, strict=True)]
        cases.append((placed(c, *wires), truth(*([0, 1, 0, 1, 1, 0][form] for form in forms))))
    circuit = c.finish()
    witness = solve(circuit, {"in": given}, {"public": to_scalars([])})
    assert read_bits(circuit, witness, [wire for wire, _ in cases]) == [value for _, value in cases]
    assert unsatisfied_rows(circuit, witness) == []


@pytest.mark.parametrize(("length", "copies"), [(0, 1), (1, 1), (55, 67), (56, 2)])
def test_sha256_is_hashlibs(length, copies):
    messages = [random.Random(copy).randbytes(length) for copy in range(copies)]
    c = Builder(FIELD, 1)
    digests = [bit for _ in messages for bit in sha256(c, c.bits("message", 8 * length))]
    circuit = c.finish()
    given = np.unpackbits(np.frombuffer(b"".join(messages), np.uint8))
    witness = solve(circuit, {"message": given}, {"public": to_scalars([])})
    computed = np.packbits(read_bits(circuit, witness, digests)).tobytes()
    assert computed == b"".join(hashlib.sha256(message).digest() for message in messages)
    if copies == 1:
        assert unsatisfied_rows(circuit, witness) == []


def test_a_padded_hash_has_bellpersons_row_count():
    c = Builder(FIELD, 1)
    sha256(c, c.bits("message", 512))
    assert c.finish().rows - 1 == 44_874


def test_round_constants_are_the_published_ones():
    text = public_data("poseidon/round_constants-width9.txt").read_text()
    published = [int(value, 16) for value in re.findall(r"'0x([0-9a-f]+)'", text)]
    assert list(itertools.chain(*round_constants(FIELD, 9))) == published


def plain_poseidon(preimage):
    """As the paper states it, with no constants moved."""
    state = [2 ** len(preimage) - 1, *preimage]
    rounds, mds = round_constants(FIELD, len(state)), mds_matrix(FIELD, len(state))
    for number, constants in enumerate(rounds):
        boxes = 1 if FULL_ROUNDS // 2 <= number < len(rounds) - FULL_ROUNDS // 2 else len(state)
        state = [
            pow(x + k, 5 if i < boxes else 1, R)
            for i, (x, k) in enumerate(zip(state, constants, strict=True))
        ]
        state = [sum(map(int.__mul__, row, state)) % R for row in mds]
    return state[1]


@pytest.mark.parametrize(("arity", "rows"), [(2, 311), (4, 377), (8, 505), (11, 598)])
def test_poseidon(arity, rows, each_solver):
    preimage = [R - 1, 0, *(pow(3, 200 + i, R) for i in range(arity - 2))]
    c = Builder(FIELD, 1)
    c.watch("digest", poseidon(c, c.numbers("preimage", arity)))
    circuit = c.finish()
    witness = solve(circuit, {}, {"preimage": to_scalars(preimage), "public": to_scalars([])})
    assert circuit.rows - 1 == rows
    assert to_integers(witness.numbers[circuit.watched["digest"]]) == [plain_poseidon(preimage)]
    assert unsatisfied_rows(circuit, witness) == []


@given(st.lists(st.integers(0, R - 1), min_size=1, max_size=70))
def test_unpacking_and_packing(values):
    c = Builder(FIELD, 1)
    for number in c.numbers("values", len(values)):
        c.watch("low", pack(c, unpack(c, number)[:254]))
    circuit = c.finish()
    witness = solve(circuit, {}, {"values": to_scalars(values), "public": to_scalars([])})
    assert to_integers(witness.numbers[circuit.watched["low"]]) == [value % 2**254 for value in values]


def test_a_changed_wire_breaks_a_row():
    circuit = small_circuit()
    for change in range(2):
        witness, _ = small_witness(circuit, 3**150)
        assert unsatisfied_rows(circuit, witness) == []
        (witness.bits, witness.numbers[:, 0])[change][5] ^= 1
        assert unsatisfied_rows(circuit, witness)


def test_a_row_must_determine_the_wire_that_it_defines():
    @block
    def square_root(t, number):
        root = t.new_number()
        t.define(root, [(1, root)], [(1, root)], [(1, number), (1, root)])

    @block
    def low_bit(t, number):
        bit = t.new_bit()
        t.define(bit, [(1, number)], [(1, ONE)], [(1, bit)])

    for gadget in (square_root, low_bit):
        c = Builder(FIELD, 1)
        with pytest.raises(ValueError, match=r"does not give|only by small multiples"):
            gadget(c, c.number("x"))


@block
def _arithmetic(t, bit, numbers):
    total = wire_for(t, [(R - 1 - i, number) for i, number in enumerate(numbers)] + [(R - 1, bit)])
    return select(t, bit, product(t, [(1, total)], [(1, numbers[0])], plus=R - 1), numbers[1])


@pytest.mark.parametrize("terms", [2, 100, 101])
@given(
    st.lists(
        st.tuples(st.booleans(), *[st.sampled_from([0, 1, R - 1]) | st.integers(0, R - 1)] * 2),
        min_size=1,
        max_size=19,
    )
)
def test_arithmetic_at_its_extremes(each_solver, terms, cases):
    c = Builder(FIELD, 1)
    for _ in cases:
        c.watch("results", _arithmetic(c, c.bits("bits", 1)[0], c.numbers("numbers", terms)))
    circuit, numbers = c.finish(), [[x] + [y] * (terms - 1) for _, x, y in cases]
    given = {"numbers": to_scalars(itertools.chain(*numbers)), "public": to_scalars([])}
    witness = solve(circuit, {"bits": [bit for bit, _, _ in cases]}, given)
    totals = [-1 - sum((i + 1) * value for i, value in enumerate(values)) for values in numbers]
    expected = [(total * x - 1) % R if bit else y for total, (bit, x, y) in zip(totals, cases, strict=True)]
    assert to_integers(witness.numbers[circuit.watched["results"]]) == expected
