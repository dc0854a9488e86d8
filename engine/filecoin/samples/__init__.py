"""Provable inputs of the true shape, made without sealing a sector. No chain would accept them."""

from random import Random

from engine.filecoin.circuits import find_circuit
from engine.filecoin.samples.porep import porep_sample
from engine.filecoin.samples.post import window_sample, winning_sample
from engine.filecoin.samples.snap import snap_sample

_MAKERS = {"porep": porep_sample, "winning": winning_sample, "wpost": window_sample, "snap": snap_sample}


def sample(name: str, seed: int = 0) -> bytes:
    """The content of a file that `cuzk prove` takes. The same name and seed give the same one."""
    size, prefix = find_circuit(name).size, name.partition("-")[0]
    return _MAKERS[prefix](size, Random(f"{name} {seed}"))
