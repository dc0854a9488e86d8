"""Filecoin's circuits by name."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from engine.cache import cached
from engine.errors import InputError
from engine.filecoin.names import CIRCUIT_NAMES, SOURCES, unknown_circuit
from engine.filecoin.porep_circuit import build_porep, porep_inputs
from engine.filecoin.post_circuit import PostShape, build_post
from engine.filecoin.sectors import SectorSize
from engine.filecoin.snap_circuit import SNAP_INPUTS, SnapShape, build_snap
from engine.r1cs.circuit import Circuit


@dataclass(frozen=True)
class NamedCircuit:
    """What is known of a circuit from its name, and how to build it."""

    size: SectorSize
    inputs: int
    """The number of public inputs. It is stated here, so that a verifier need not build the circuit."""
    build: Callable[[], Circuit]


def _porep(size: SectorSize) -> NamedCircuit:
    return NamedCircuit(size, porep_inputs(size), lambda: build_porep(size))


def _post(shape: PostShape) -> NamedCircuit:
    return NamedCircuit(shape.size, shape.inputs, lambda: build_post(shape))


def _snap(shape: SnapShape) -> NamedCircuit:
    return NamedCircuit(shape.size, SNAP_INPUTS, lambda: build_snap(shape))


_OF_SIZE: dict[str, Callable[[SectorSize], NamedCircuit]] = {
    "porep": _porep,
    "winning": lambda size: _post(PostShape.winning(size)),
    "wpost": lambda size: _post(PostShape.window(size)),
    "snap": lambda size: _snap(SnapShape.of(size)),
}
CIRCUITS = {name: _OF_SIZE[prefix](size) for name, (prefix, size) in CIRCUIT_NAMES.items()}


def find_circuit(name: str) -> NamedCircuit:
    if name not in CIRCUITS:
        raise InputError(unknown_circuit(name, list(CIRCUITS)))
    return CIRCUITS[name]


@functools.cache
def load_circuit(name: str) -> Circuit:
    """Gives the compiled circuit, which is cached on disk until the code that describes it changes."""
    return cached("circuits", [name.encode(), SOURCES], find_circuit(name).build)
