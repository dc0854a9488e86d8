"""Filecoin's circuits by name."""

import difflib
import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import engine
from engine.cache import cached
from engine.errors import InputError
from engine.filecoin.porep_circuit import build_porep, porep_inputs
from engine.filecoin.post_circuit import PostShape, build_post
from engine.filecoin.sectors import SECTOR_SIZES, SectorSize
from engine.filecoin.snap_circuit import SNAP_INPUTS, SnapShape, build_snap
from engine.r1cs.circuit import Circuit


@dataclass(frozen=True)
class NamedCircuit:
    size: SectorSize
    inputs: int
    """Known without building the circuit, which a verifier need not do."""
    build: Callable[[], Circuit]


def _porep(size: SectorSize) -> NamedCircuit:
    return NamedCircuit(size, porep_inputs(size), lambda: build_porep(size))


def _post(shape: PostShape) -> NamedCircuit:
    return NamedCircuit(shape.size, shape.inputs, lambda: build_post(shape))


def _snap(shape: SnapShape) -> NamedCircuit:
    return NamedCircuit(shape.size, SNAP_INPUTS, lambda: build_snap(shape))


CIRCUITS = {
    **{f"porep-{size.name}": _porep(size) for size in SECTOR_SIZES},
    **{shape.circuit_name: _post(shape) for shape in map(PostShape.winning, SECTOR_SIZES)},
    **{shape.circuit_name: _post(shape) for shape in map(PostShape.window, SECTOR_SIZES)},
    **{shape.circuit_name: _snap(shape) for shape in map(SnapShape.of, SECTOR_SIZES)},
}


def find_circuit(name: str) -> NamedCircuit:
    if name not in CIRCUITS:
        nearest = "".join(
            f" Did you mean {n}?" for n in difflib.get_close_matches(name.lower(), CIRCUITS, n=1)
        )
        raise InputError(f"no circuit is called {name[:60]!r}.{nearest} There are {', '.join(CIRCUITS)}")
    return CIRCUITS[name]


def _hash_sources() -> bytes:
    root = Path(engine.__file__).parent
    paths = sorted([root / "curves.py", *root.glob("r1cs/**/*.py"), *root.glob("filecoin/*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


# Read along with the code itself. An upgrade may replace the files while this process still runs.
_SOURCES = _hash_sources()


@functools.cache
def load_circuit(name: str) -> Circuit:
    """Compiled once for each version of the code that describes it."""
    return cached("circuits", [name.encode(), _SOURCES], find_circuit(name).build)
