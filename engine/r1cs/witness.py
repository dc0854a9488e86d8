"""Computing a circuit's wires from the ones that it is given."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from engine import _native
from engine.curves import SCALAR_WORDS, Scalars
from engine.r1cs.circuit import Circuit
from engine.r1cs.wires import Indices


@dataclass(frozen=True, repr=False)
class Witness:
    bits: Indices
    """A bit for every wire, lowest first. It is zero for the wide ones."""
    numbers: Scalars
    """The wide wires, in order."""


def solve(
    circuit: Circuit,
    bits: Mapping[str, ArrayLike],
    numbers: Mapping[str, Scalars],
    out: Witness | None = None,
) -> Witness:
    """Runs on one core. Rows that define no wire are not checked: see `Circuit.watched`.

    The witness is written over `out`, whatever that holds.
    """
    shapes = (len(circuit.wide),), (len(circuit.wide_places), SCALAR_WORDS)
    witness = out or Witness(np.empty(shapes[0], np.uint32), np.empty(shapes[1], np.uint64))
    if (witness.bits.shape, witness.numbers.shape) != shapes:
        raise ValueError("the destination does not have the shape of this circuit's witness")
    # Bits are merged into their words, whereas every number is stored whole.
    witness.bits[:] = 0
    witness.bits[0] = 1
    for name, places in circuit.given_bits.items():
        given = np.asarray(bits[name], np.uint32).reshape(len(places))
        np.bitwise_or.at(witness.bits, places >> 5, given << (places & 31))
    for name, positions in circuit.given_numbers.items():
        witness.numbers[positions] = numbers[name].reshape(len(positions), SCALAR_WORDS)
    run_steps = getattr(_native, f"solve<{circuit.field.type}>")
    shared = (circuit.instances.ports, circuit.coefficients, witness.bits, circuit.wide, witness.numbers)
    for batch in circuit.batches:
        template = circuit.templates[batch.template]
        run_steps(len(batch.blocks), batch.blocks, template.own, template.steps, len(template.steps), *shared)
    return witness
