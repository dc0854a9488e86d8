"""Short tests that launch every CUDA kernel of both curves, for compute-sanitizer to watch."""

import numpy as np
import pytest
from support.oracle import multiple
from support.variants import add_in_affine_coordinates

from engine.backends.nvrtc import kernel_names
from engine.backends.point_vectors import PointVectors, point_kernel_names
from engine.curves import BLS12_381, CURVES
from engine.filecoin.key_files import params_layout
from engine.groth16.assemble import assemble
from engine.groth16.prove import Prover
from engine.groth16.setup import NewKey
from engine.groth16.verify import verify
from engine.r1cs.builder import PUBLIC, Builder
from engine.r1cs.gadgets.numbers import assert_bits, assert_equal, pack
from engine.r1cs.witness import solve
from engine.scalars import to_scalars

# A row of so many terms is shared by a warp.
BITS = 200


def packing_circuit(field):
    c = Builder(field, inputs=2)
    assert_bits(c, bits := c.bits("bits", BITS))
    assert_equal(c, pack(c, bits), c.public())
    return c.finish()


def witness_of(number):
    """Only BLS12-381 has a solver, but numbers this small are the same in both fields."""
    bits = {"bits": [number >> i & 1 for i in range(BITS)]}
    return solve(packing_circuit(BLS12_381.scalars), bits, {PUBLIC: to_scalars([number])})


def assert_proves(backend, key, number):
    prover = Prover(backend, key)
    wires = prover.upload(witness_of(number))
    verify(key.verifying_key, [number], assemble(key.verifying_key, prover.sums(wires)))
    assert prover.first_unsatisfied_row(wires) is None


@pytest.fixture(params=[pytest.param("emulated", marks=pytest.mark.heavy), "gpu"])
def card(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def launched(card, monkeypatch):
    names, launch = set(), card.device.launch
    monkeypatch.setattr(card.device, "launch", lambda name, *rest: names.add(name) or launch(name, *rest))
    return names


@pytest.mark.parametrize("curve", CURVES, ids=lambda curve: curve.name)
def test_proofs_launch_every_kernel(card, launched, monkeypatch, curve):
    backend = card.over(curve.scalars)
    backend.load_kernels(kernel_names(curve))
    key = NewKey(backend, params_layout(packing_circuit(curve.scalars)))
    assert_proves(backend, key, 3**125)
    add_in_affine_coordinates(backend, monkeypatch)
    assert_proves(backend, key.prepared(witness_of(5**85)), 3**125)
    for group in (curve.g1, curve.g2):
        points = backend.points(group, 1)
        assert backend.decode_points(group, np.frombuffer(group.generator, np.uint8), points) is None
        assert backend.check_points(group, points) is None

    assert launched == set(kernel_names(curve))


def test_the_kernels_that_only_prepare_a_key(card, launched):
    vectors, group, factors = PointVectors(card), BLS12_381.g1, [3**150, 5**100, 0]
    points = vectors.lift(card.multiply_base(card.tabulate_generator(group, 1), card.powers(7, 3)))
    others = points.copy()
    vectors.multiply(points, card.put(to_scalars(factors)))
    vectors.add_subtract(points, others)
    total = vectors.sum_groups(points, np.array([0, 3]), np.arange(3), 1)
    expected = multiple(group, sum(7**i * (k + 1) for i, k in enumerate(factors)))
    assert card.encode_points(group, card.normalise(group, total)).tobytes() == expected
    assert launched >= set(point_kernel_names(BLS12_381))
