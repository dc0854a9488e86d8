"""Every kind of proof, circuit and key that an engine knows. The pipeline sees them only through this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from engine.backends.base import Backend
from engine.config import Settings
from engine.filecoin import circuits as filecoin
from engine.filecoin.kinds import KINDS as FILECOIN_KINDS
from engine.filecoin.parameters import Parameters
from engine.groth16.keys import KeySource, VerifyingKey
from engine.progress import Progress, silent
from engine.r1cs.circuit import Circuit
from engine.tasks import Kind, Source, Task

KINDS: dict[str, type[Kind]] = {**FILECOIN_KINDS}
"""By the `kind` of a job document."""


@dataclass(frozen=True)
class Catalog:
    """It is small, so that every worker process can be given the engine's."""

    parameters: Parameters

    @classmethod
    def of(cls, settings: Settings) -> "Catalog":
        return cls(Parameters.at(settings.params, settings.dev))

    @property
    def names(self) -> list[str]:
        return [*filecoin.CIRCUITS]

    def check(self, circuit: str) -> None:
        """Raises an InputError if there is no such circuit."""
        filecoin.find_circuit(circuit)

    def task(self, kind: str, fields: Mapping[str, Any], inputs: Sequence[Source]) -> Task:
        return msgspec.convert(fields, KINDS[kind]).task(inputs)

    def circuit(self, name: str) -> Circuit:
        return filecoin.load_circuit(name)

    def key_id(self, circuit: str | None) -> str | None:
        """Changes when the operator gives the circuit another key. None where the name says which key."""
        return None

    def verifying_key(self, circuit: str) -> VerifyingKey:
        return self.parameters.verifying_key(circuit)

    def proving_key(self, circuit: str, backend: Backend, progress: Progress = silent) -> KeySource:
        """Makes a missing development key."""
        self.parameters.make_missing(circuit, backend, progress)
        return self.parameters.proving_key(circuit, progress)
