"""Provable inputs of the true shape, made without sealing a sector. No chain would accept them."""

from random import Random

from engine.errors import InputError
from engine.filecoin.circuits import find_circuit
from engine.filecoin.samples.post import window_sample, winning_sample

_MAKERS = {"wpost": window_sample, "winning": winning_sample}


def sample(name: str, seed: int = 0) -> bytes:
    """The content of a file that `cuzk prove` takes. The same name and seed give the same one."""
    size, prefix = find_circuit(name).size, name.partition("-")[0]
    if prefix not in _MAKERS:
        raise InputError(f"{name} has no sample")
    return _MAKERS[prefix](size, Random(f"{name} {seed}"))
