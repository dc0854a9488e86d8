"""The circom circuits that the config registers, as one of the catalog's families."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from engine.backends.base import Backend
from engine.circom.job import CircomJob, CircomTask, Registered
from engine.circom.zkey import zkey_layout
from engine.config import Settings, did_you_mean
from engine.errors import InputError, UnknownCircuitError, UnusableKeyError
from engine.groth16.keys import KeySource, VerifyingKey
from engine.groth16.layout import KeyLayout
from engine.progress import Progress, Warn
from engine.r1cs.circuit import Circuit
from engine.specs import JobSpec, Source, Task


@dataclass(frozen=True)
class CircomFamily:
    """Each circuit comes from its .zkey, and a job names the one that it needs."""

    kinds: ClassVar[Mapping[str, type[JobSpec]]] = {"circom": CircomJob}
    registered: Mapping[str, Registered]

    @classmethod
    def of(cls, settings: Settings) -> Self:
        circuits = settings.circuits.items()
        return cls(
            {name: Registered.of(name, files, settings.circom, settings.dev) for name, files in circuits}
        )

    @property
    def names(self) -> Collection[str]:
        return self.registered.keys()

    def refreshed(self) -> Self:
        registered = {name: circuit.refreshed() for name, circuit in self.registered.items()}
        return self if registered == self.registered else replace(self, registered=registered)

    def critical_circuits(self) -> list[str]:
        return []

    def unusable_circuits(self) -> dict[str, str]:
        return {name: why for name, circuit in self.registered.items() if (why := circuit.fault())}

    def check_job(self, job: JobSpec) -> None:
        self._circuit_of(job, UnknownCircuitError)

    def task(self, job: JobSpec, inputs: Sequence[Source]) -> Task:
        return CircomTask(self._circuit_of(job, UnusableKeyError), inputs)

    def circuit(self, name: str) -> Circuit:
        return self.registered[name].circuit()

    def layouts(self, name: str) -> list[KeyLayout]:
        return [zkey_layout(self.circuit(name))]

    def prepare(self, name: str) -> None:
        self.registered[name].prepare()

    def synthesis_bytes(self, name: str) -> int:
        return self.registered[name].synthesis_bytes

    def changed_since(self, old: Self) -> list[str]:
        """The circuits that are new, or have other files or other versions of them than in `old`."""

        def files(circuit: Registered | None) -> object:
            return circuit and (circuit.zkey, circuit.key_version, circuit.wasm, circuit.generator)

        return [
            name for name, each in self.registered.items() if files(each) != files(old.registered.get(name))
        ]

    def replaced_since(self, old: Self) -> list[str]:
        """The circuits that had a key in `old`, and now have another copy of it, another key or none."""
        versions = {name: each.key_version for name, each in self.registered.items()}
        return [
            name
            for name, each in old.registered.items()
            if each.key_version not in (None, versions.get(name))
        ]

    def key_id(self, name: str) -> str | None:
        return self.registered[name].key_id

    def has_dev_key(self, name: str) -> bool:
        return self.registered[name].warning is not None

    def verifying_key(self, name: str) -> VerifyingKey:
        return self.registered[name].verifying_key()

    def proving_key(self, name: str, backend: Backend, progress: Progress, warn: Warn) -> KeySource:
        return self.registered[name].proving_key()

    def _circuit_of(self, job: JobSpec, error: type[InputError]) -> Registered:
        assert isinstance(job, CircomJob)
        if job.circuit not in self.registered:
            hint = (
                did_you_mean(job.circuit, self.registered) if self.registered else "The config registers none"
            )
            raise error(f"no circom circuit is called {job.circuit[:70]!r}. {hint}")
        return self.registered[job.circuit]
