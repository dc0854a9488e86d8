"""The solver, against Python's integers."""

import random

import numpy as np
import pytest
from support.circuits import FIELD, R, every_wire

from engine.r1cs.builder import Builder, block
from engine.r1cs.gadgets.numbers import pack, unpack, wire_for
from engine.r1cs.witness import solve
from engine.scalars import to_integers, to_scalars


@block
def weighted_sum(t, numbers, *, weights):
    return wire_for(t, zip(weights, numbers, strict=True))


@pytest.mark.parametrize("count", [1, 2, 32, 33, 100, 300])
def test_a_long_sum_of_the_largest_products_is_reduced(count):
    # The solver multiplies by a weight's Montgomery form, which is largest for one of the first two.
    for weight in (-FIELD.inverse(2**256) % R, -FIELD.inverse(2**260) % R, R - 1, 1):
        c = Builder(FIELD, inputs=1)
        c.watch("sum", weighted_sum(c, c.numbers("terms", count), weights=(weight,) * count))
        circuit = c.finish()
        for term in (R - 1, -FIELD.inverse(2**260) % R):
            witness = solve(circuit, {}, {"terms": to_scalars([term] * count)})
            assert to_integers(witness.numbers[circuit.watched["sum"]]) == [term * weight * count % R]


def test_threads_whose_instances_share_words_of_bits_lose_none():
    c, rng = Builder(FIELD, inputs=1), random.Random(0)
    values = [rng.randrange(R) for _ in range(1000)]
    for number in c.numbers("values", len(values)):
        c.watch("packed", pack(c, unpack(c, number)))
    circuit, given = c.finish(), {"values": to_scalars(values)}
    assert len(circuit.cuts) > len(values)
    witness = solve(circuit, {}, given, all_cores=True)
    assert to_integers(witness.numbers[circuit.watched["packed"]]) == values
    assert (every_wire(circuit, witness) == every_wire(circuit, solve(circuit, {}, given))).all()


def test_no_thread_is_given_a_part_of_a_chain():
    c, lengths = Builder(FIELD, inputs=1), [1 + i % 5 for i in range(300)]
    for length, number in zip(lengths, c.numbers("values", len(lengths)), strict=True):
        chain = [number]
        for _ in range(length):
            chain.append(weighted_sum(c, [chain[0], chain[-1]], weights=(1, 2)))
        c.watch("ends", chain[-1])
    circuit = c.finish()
    assert np.diff(circuit.cuts[1:]).tolist() == lengths[:-1]
    witness = solve(circuit, {}, {"values": to_scalars(range(len(lengths)))}, all_cores=True)
    expected = [value * (2 ** (length + 1) - 1) for value, length in enumerate(lengths)]
    assert to_integers(witness.numbers[circuit.watched["ends"]]) == expected
