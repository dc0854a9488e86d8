"""Computing a circuit's wires from the ones that it is given."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from engine import _native
from engine.cores import share_out, usable_cores
from engine.curves import SCALAR_BYTES, SCALAR_WORDS
from engine.r1cs.circuit import Circuit
from engine.r1cs.matrix import FIRST_OWN
from engine.r1cs.wires import Indices
from engine.scalars import Scalars

# The solver computes this many instances of numbers at the price of one.
_LANES = 8
# A piece of up to this many instances stays in the cache from one batch to the next, and a slow or busy core
# holds the others up little.
_MOST_IN_A_PIECE = 64
_NUMBERS_FOR_A_THREAD = 2**16


@dataclass(frozen=True, repr=False)
class Witness:
    """The values of all a circuit's wires, with the bits packed and kept apart from the numbers."""

    bits: Indices
    """A bit for every wire, lowest first. It is zero for the wide ones."""
    numbers: Scalars
    """The wide wires, in order."""


def solve(
    circuit: Circuit,
    bits: Mapping[str, ArrayLike],
    numbers: Mapping[str, Scalars],
    out: Witness | None = None,
    *,
    all_cores: bool = False,
) -> Witness:
    """Computes every wire from those given. Rows that define no wire are not checked: see `Circuit.watched`.

    The witness is written over `out`, whatever that holds. `all_cores` suits a circuit of numbers: bits are
    computed for 64 instances at the price of one, which sharing the instances out would waste.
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
        _place(witness.numbers, positions, numbers[name].reshape(len(positions), SCALAR_WORDS))
    _run_batches(circuit, witness, _cuts_for_all_cores(circuit) if all_cores else circuit.cuts[:1])
    return witness


def _place(numbers: Scalars, positions: Indices, given: Scalars) -> None:
    # NumPy moves a scalar several times faster as one item than as a row of words.
    to, items = (each.view(f"V{SCALAR_BYTES}")[:, 0] for each in (numbers, given))

    def place(part: slice) -> None:
        to[positions[part]] = items[part]

    share_out(place, len(positions), _NUMBERS_FOR_A_THREAD)


def _run_batches(circuit: Circuit, witness: Witness, starts: Indices) -> None:
    """Solves the circuit in pieces, which begin at these of its cuts."""
    templates = [circuit.templates[batch.template] for batch in circuit.batches]
    # Each row is a Batch of kernels/cpu/witness.hpp.
    batches = [
        (batch.blocks.ctypes.data, len(batch.blocks), t.own, t.steps.ctypes.data, len(t.steps))
        for batch, t in zip(circuit.batches, templates, strict=True)
    ]
    getattr(_native, f"solve<{circuit.field.type}>")(
        *(len(starts), np.append(starts, np.uint32(circuit.wires))),
        *(np.array(batches, np.uint64), len(batches)),
        *(circuit.instances.ports, circuit.coefficients, len(circuit.coefficients) // 2),
        *(witness.bits, circuit.wide, witness.numbers),
    )


def _cuts_for_all_cores(circuit: Circuit) -> Indices:
    """Gives the solver a thread for each core, and chooses cuts that fill the lanes of the largest batch."""
    _native.set_threads(cores := usable_cores())
    firsts = max((batch.blocks[:, FIRST_OWN] for batch in circuit.batches), key=len)
    each = min(_LANES * -(-len(firsts) // (_LANES * cores)), _MOST_IN_A_PIECE)
    chosen = np.searchsorted(circuit.cuts, firsts[each::each], side="right") - 1
    return circuit.cuts[sorted({0, *chosen})]
