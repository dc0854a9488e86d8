"""Filecoin's circuits and keys, as one of the catalog's families."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, Self

from engine.backends.base import Backend
from engine.config import Settings
from engine.filecoin.aggregation import SealAggregation
from engine.filecoin.circuits import CIRCUITS, load_circuit
from engine.filecoin.key_files import params_layout
from engine.filecoin.kinds import KINDS
from engine.filecoin.parameters import Parameters
from engine.filecoin.porep import Porep
from engine.filecoin.post_circuit import PostShape
from engine.filecoin.prepared import PreparedKeys, prepared_layout
from engine.filecoin.sealed_sectors import SealedSectors
from engine.filecoin.sectors import SECTOR_SIZES
from engine.files import read_head
from engine.groth16.keys import KeySource, VerifyingKey
from engine.groth16.layout import KeyLayout
from engine.progress import Progress, Warn
from engine.r1cs.circuit import Circuit
from engine.specs import Aggregation, JobSpec, Source, Task

WINNING_CIRCUITS = [PostShape.winning(size).circuit_name for size in SECTOR_SIZES]


@dataclass(frozen=True)
class FilecoinFamily:
    """The circuits are built in, and a job's inputs say which one it needs."""

    kinds: ClassVar[Mapping[str, type[JobSpec]]] = KINDS
    prepared: PreparedKeys

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(PreparedKeys.of(settings))

    @property
    def parameters(self) -> Parameters:
        return self.prepared.parameters

    @property
    def names(self) -> Collection[str]:
        return CIRCUITS.keys()

    def critical_circuits(self) -> list[str]:
        return [name for name in WINNING_CIRCUITS if self.parameters.has_both(name)]

    def unusable_circuits(self) -> dict[str, str]:
        """The operator registers none, and a host need not have every key."""
        return {}

    def check_job(self, job: JobSpec) -> None:
        """A Filecoin job does not name its circuit, so there is nothing to check beyond its own fields."""

    def task(self, job: JobSpec, inputs: Sequence[Source]) -> Task:
        return job.task(inputs)

    def aggregation(self, task: Task) -> Aggregation | None:
        if isinstance(task, SealedSectors):
            return SealAggregation(self.parameters, task.seals, task.version, task.proofs)
        if isinstance(task, Porep) and task.is_aggregated:
            return SealAggregation(self.parameters, [task.seal], version=2)
        return None

    def circuit(self, name: str) -> Circuit:
        return load_circuit(name)

    def layouts(self, name: str) -> list[KeyLayout]:
        return [params_layout(load_circuit(name)), prepared_layout(name)]

    def prepare(self, name: str) -> None:
        load_circuit(name)

    def synthesis_bytes(self, name: str) -> int:
        """Filecoin's witnesses are computed in their slots."""
        return 0

    def key_id(self, name: str) -> str | None:
        """Filecoin has published one key for each circuit, but each development setup gives another."""
        with suppress(OSError):
            if self.parameters.dev and (head := read_head(self.parameters.path(name, "vk"))):
                return hashlib.sha256(head).hexdigest()[:16]
        return None

    def has_dev_key(self, name: str) -> bool:
        return self.parameters.dev

    def verifying_key(self, name: str) -> VerifyingKey:
        return self.parameters.verifying_key(name)

    def proving_key(self, name: str, backend: Backend, progress: Progress, warn: Warn) -> KeySource:
        self.parameters.make_missing(name, backend, progress)
        if backend.is_gpu and (advice := self.prepared.advice(name)):
            warn(advice)
        return self.prepared.best_key(name, progress, warn)
