"""Filecoin's proofs, by the `kind` of a job document."""

from engine.filecoin.porep import PorepJob
from engine.tasks import Kind

KINDS: dict[str, type[Kind]] = {"porep": PorepJob}
