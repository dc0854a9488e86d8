"""The solver, against Python's integers."""

import random

import pytest
from support.circuits import FIELD, R, every_wire

from engine.curves import to_integers, to_scalars
from engine.r1cs.builder import Builder, block
from engine.r1cs.gadgets.numbers import pack, unpack, wire_for
from engine.r1cs.witness import solve


@block
def weighted_sum(t, numbers, *, weights):
    return wire_for(t, zip(weights, numbers, strict=True))


@pytest.mark.parametrize("count", [1, 2, 300])
def test_a_long_sum_of_the_largest_products_is_reduced(count):
    # The solver multiplies by a weight's Montgomery form, which is largest for the first of these.
    for weight in (-FIELD.inverse(2**256) % R, R - 1, 1):
        c = Builder(FIELD, inputs=1)
        c.watch("sum", weighted_sum(c, c.numbers("terms", count), weights=(weight,) * count))
        circuit = c.finish()
        witness = solve(circuit, {}, {"terms": to_scalars([R - 1] * count)})
        assert to_integers(witness.numbers[circuit.watched["sum"]]) == [-weight * count % R]


def test_threads_whose_instances_share_words_of_bits_lose_none():
    c, rng = Builder(FIELD, inputs=1), random.Random(0)
    values = [rng.randrange(R) for _ in range(1000)]
    for bits in [unpack(c, number) for number in c.numbers("values", len(values))]:
        c.watch("packed", pack(c, bits))
    circuit, given = c.finish(), {"values": to_scalars(values)}
    witness = solve(circuit, {}, given, all_cores=True)
    assert to_integers(witness.numbers[circuit.watched["packed"]]) == values
    assert (every_wire(circuit, witness) == every_wire(circuit, solve(circuit, {}, given))).all()
