"""Every kind of proof, circuit and key that an engine knows. The pipeline sees them only through this.

Filecoin's family is imported when it is first needed, so that no process of a circom proof waits for it.
"""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import msgspec

from engine.backends.base import Backend
from engine.circom.family import CircomFamily
from engine.circom.job import CircomTask
from engine.config import Settings
from engine.errors import InputError, UnusableKeyError
from engine.filecoin.names import CIRCUIT_NAMES, unknown_circuit
from engine.groth16.keys import KeySource, VerifyingKey
from engine.groth16.layout import KeyLayout
from engine.groth16.verify import verify_partitions
from engine.progress import Progress, Warn, silent, unheard
from engine.r1cs.circuit import Circuit
from engine.specs import Aggregation, JobSpec, Source, Task

if TYPE_CHECKING:
    from engine.filecoin.family import FilecoinFamily


@functools.cache
def _filecoin_family() -> type["FilecoinFamily"]:
    from engine.filecoin.family import FilecoinFamily

    return FilecoinFamily


class _Kinds(Mapping[str, type[JobSpec]]):
    """Imports Filecoin's kinds only when one is asked for, since a circom command has no use for them."""

    def __getitem__(self, kind: str) -> type[JobSpec]:
        return CircomFamily.kinds.get(kind) or _filecoin_family().kinds[kind]

    def __iter__(self) -> Iterator[str]:
        return iter([*_filecoin_family().kinds, *CircomFamily.kinds])

    def __len__(self) -> int:
        return len(_filecoin_family().kinds) + len(CircomFamily.kinds)


KINDS: Mapping[str, type[JobSpec]] = _Kinds()
"""By the `kind` of a job document."""


def uses_dev_keys(kind: str | None, dev: bool) -> bool:
    """What a job's kind alone tells. `Catalog.has_dev_key` is exact, once the circuit is known."""
    return dev and KINDS.get(kind or "", JobSpec).has_dev_keys


class Family(Protocol):
    """Circuits that share their kinds of job and the format of their keys.

    Any fault of a circuit's own files is an UnusableKeyError, whichever call meets it. A fault of a
    job's input is a plain InputError.
    """

    kinds: ClassVar[Mapping[str, type[JobSpec]]]

    @property
    def names(self) -> Collection[str]: ...

    def critical_circuits(self) -> list[str]:
        """The circuits whose jobs have no time to wait for a key, and whose keys are present."""

    def unusable_circuits(self) -> dict[str, str]:
        """The fault of each circuit that the operator has registered, as far as a quick look shows one."""

    def check_job(self, job: JobSpec) -> None:
        """Raises an InputError if a new job names a circuit that the family does not have."""

    def task(self, job: JobSpec, inputs: Sequence[Source]) -> Task: ...

    def circuit(self, name: str) -> Circuit: ...

    def layouts(self, name: str) -> list[KeyLayout]:
        """Every shape that `proving_key` may give, with that of a setup first. No key need exist yet."""

    def prepare(self, name: str) -> None:
        """Does the work that would otherwise slow the circuit's first witness."""

    def synthesis_bytes(self, name: str) -> int:
        """The host memory that computing one witness takes, beside its slot and its parsed input."""

    def key_id(self, name: str) -> str | None:
        """Changes when the operator gives the circuit another key. None where the name says which key."""

    def has_dev_key(self, name: str) -> bool:
        """Whether the circuit's key is accepted only because `dev` is set."""

    def verifying_key(self, name: str) -> VerifyingKey: ...

    def proving_key(self, name: str, backend: Backend, progress: Progress, warn: Warn) -> KeySource:
        """The quickest key to prove with. The back end is for making a development key that is missing."""


@dataclass(frozen=True)
class Catalog:
    """Passes each call to the right `Family`. It is small, so every worker process is given a copy."""

    circom: CircomFamily
    key_settings: Settings
    """Only the settings that say where Filecoin's keys are."""

    @classmethod
    def of(cls, settings: Settings) -> "Catalog":
        for name in settings.circuits.keys() & CIRCUIT_NAMES.keys():
            raise InputError(f"circuits.{name}: that is the name of a Filecoin circuit")
        key_settings = Settings(
            dev=settings.dev,
            params=settings.params,
            dev_params=settings.dev_params,
            prepared=settings.prepared,
        )
        return cls(CircomFamily.of(settings), key_settings)

    @functools.cached_property
    def filecoin(self) -> "FilecoinFamily":
        return _filecoin_family().of(self.key_settings)

    @property
    def families(self) -> tuple[Family, ...]:
        return self.circom, self.filecoin

    @property
    def names(self) -> list[str]:
        return [*self.circom.names, *CIRCUIT_NAMES]

    def refreshed(self) -> "Catalog":
        """The catalog with the keys that have become usable since it was made, or itself if none have.

        Filecoin's key files are looked for at each use, so only circom's can be new.
        """
        catalog = replace(self, circom=self.circom.refreshed())
        return self if catalog == self else catalog

    def critical_circuits(self) -> list[str]:
        return [name for family in self.families for name in family.critical_circuits()]

    def unusable_circuits(self) -> dict[str, str]:
        return {name: why for family in self.families for name, why in family.unusable_circuits().items()}

    def check(self, circuit: str) -> None:
        """Raises an InputError if there is no such circuit."""
        if circuit not in self.names:
            raise InputError(unknown_circuit(circuit, self.names))

    def check_job(self, kind: str, fields: Mapping[str, Any]) -> None:
        """Raises an UnknownCircuitError if a job that is being submitted names an unknown circuit.

        `task` raises an UnusableKeyError for that, since a stored job's circuit may be registered again.
        """
        self._family_of_kind(kind).check_job(msgspec.convert(fields, KINDS[kind]))

    def task(self, kind: str, fields: Mapping[str, Any], inputs: Sequence[Source]) -> Task:
        return self._family_of_kind(kind).task(msgspec.convert(fields, KINDS[kind]), inputs)

    def aggregation(self, task: Task) -> Aggregation | None:
        """How the task's proofs are joined into one, if they are. Only Filecoin has an SRS for that."""
        return None if isinstance(task, CircomTask) else self.filecoin.aggregation(task)

    def verify(self, kind: str, task: Task, file: bytes) -> None:
        """Raises a ProofError unless the file is a valid result of the task."""
        if aggregation := self.aggregation(task):
            aggregation.verify(file)
        else:
            verify_partitions(self.verifying_key(task.circuit_name), task, KINDS[kind].decode(file))

    def circuit(self, name: str) -> Circuit:
        return self._family_of(name).circuit(name)

    def layouts(self, circuit: str) -> list[KeyLayout]:
        return self._family_of(circuit).layouts(circuit)

    def prepare(self, circuit: str) -> None:
        self._family_of(circuit).prepare(circuit)

    def synthesis_bytes(self, circuit: str) -> int:
        return self._family_of(circuit).synthesis_bytes(circuit)

    def key_id(self, circuit: str | None) -> str | None:
        """As `Family.key_id`, and None for a circuit that is not known."""
        return self._family_of(circuit).key_id(circuit) if circuit in self.names else None

    def has_dev_key(self, circuit: str | None) -> bool:
        return circuit in self.names and self._family_of(circuit).has_dev_key(circuit)

    def verifying_key(self, circuit: str) -> VerifyingKey:
        return self._family_of(circuit).verifying_key(circuit)

    def proving_key(
        self, circuit: str, backend: Backend, progress: Progress = silent, warn: Warn = unheard
    ) -> KeySource:
        return self._family_of(circuit).proving_key(circuit, backend, progress, warn)

    def _family_of(self, circuit: str) -> Family:
        if circuit in self.circom.names:
            return self.circom
        if circuit in CIRCUIT_NAMES:
            return self.filecoin
        raise UnusableKeyError(unknown_circuit(circuit, self.names))

    def _family_of_kind(self, kind: str) -> Family:
        return self.circom if kind in self.circom.kinds else self.filecoin
