"""One short test that launches every CUDA kernel of both curves, for compute-sanitizer to watch."""

import numpy as np
import pytest
from support.variants import add_in_affine_coordinates

from engine.backends.nvrtc import kernel_names
from engine.curves import BLS12_381, CURVES, to_scalars
from engine.filecoin.key_files import params_layout
from engine.groth16.assemble import assemble
from engine.groth16.prove import Prover
from engine.groth16.setup import NewKey
from engine.groth16.verify import verify
from engine.r1cs.builder import PUBLIC, Builder
from engine.r1cs.gadgets.numbers import assert_bits, assert_equal, pack
from engine.r1cs.witness import solve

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


@pytest.mark.parametrize("curve", CURVES, ids=lambda curve: curve.name)
@pytest.mark.parametrize("card", [pytest.param("emulated", marks=pytest.mark.heavy), "gpu"])
def test_proofs_launch_every_kernel(request, monkeypatch, card, curve):
    backend, launched = request.getfixturevalue(card).over(curve.scalars), set()
    backend.load_kernels(kernel_names(curve))
    launch = backend.device.launch
    monkeypatch.setattr(
        backend.device, "launch", lambda name, *rest: launched.add(name) or launch(name, *rest)
    )

    key = NewKey(backend, params_layout(packing_circuit(curve.scalars)))
    assert_proves(backend, key, 3**125)
    add_in_affine_coordinates(backend, monkeypatch)
    assert_proves(backend, key.prepared(witness_of(5**85)), 3**125)
    for group in (curve.g1, curve.g2):
        points = backend.points(group, 1)
        assert backend.decode_points(group, np.frombuffer(group.generator, np.uint8), points) is None
        assert backend.check_points(group, points) is None

    assert launched == set(kernel_names(curve))
