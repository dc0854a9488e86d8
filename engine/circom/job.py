"""The `circom` kind of job, and the circuits that the operator has registered for it.

engine.circom.witness is imported only where a .wasm is run, because it loads wasmtime.
"""

import functools
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from engine.cache import cached, hash_sources
from engine.circom import signals, wtns
from engine.circom.ceremony import refuse_forgeable
from engine.circom.documents import proof_document, read_proof_document
from engine.circom.generator import Generator
from engine.circom.zkey import Zkey, ZkeySource
from engine.config import Circom, CircuitFiles
from engine.curves import SCALAR_BYTES, curve_of
from engine.errors import InputError, UnusableKeyError, about, about_key
from engine.groth16.keys import VerifyingKey
from engine.huge_pages import copy_on_all_cores
from engine.r1cs.circuit import Circuit
from engine.r1cs.witness import Witness
from engine.scalars import Scalars, to_integers
from engine.specs import Encoded, JobSpec, Source

_SOURCES = hash_sources("curves.py", "scalars.py", "r1cs/*.py", "circom/rows.py", "circom/zkey.py")


class CircomJob(JobSpec, frozen=True):
    """A proof for one of the registered circuits."""

    circuit: Annotated[str, Meta(max_length=255)]

    has_dev_keys: ClassVar[bool] = False
    has_shape_in_inputs: ClassVar[bool] = False
    has_public_file: ClassVar[bool] = True
    input_field: ClassVar[str | None] = "signals"
    input_field_limit: ClassVar[int] = signals.MAX_BYTES

    @staticmethod
    def encode(proof: bytes, public_inputs: list[int]) -> Encoded:
        return Encoded(proof_document(proof), [str(value) for value in public_inputs])

    @staticmethod
    def decode(file: bytes) -> bytes:
        return read_proof_document(file)


@dataclass(frozen=True)
class Registered:
    """A circuit of the config, with its files."""

    name: str
    zkey: Path
    wasm: Path | None
    limits: Circom
    dev: bool
    """Whether a key under which anyone can forge is usable."""
    key_id: str | None = None
    """Identifies the first usable key found in the file, if any. Workers refuse a file that has changed."""
    key_version: tuple[int, ...] | None = None
    """Which copy of that key it was. A damaged copy can have the same `key_id` as a sound one."""
    warning: str | None = None
    """What results must say of that key if it is forgeable, and otherwise None."""
    wires: int = 0
    """How many signals that key has."""
    generator: Generator | None = None
    """The first usable version found of the .wasm, if any."""

    @classmethod
    def of(cls, name: str, files: CircuitFiles, limits: Circom, dev: bool = False) -> "Registered":
        return cls(name, files.zkey, files.wasm, limits, dev).refreshed()

    def refreshed(self) -> "Registered":
        """Gives a copy that pins each file which has become usable since it was last looked at."""
        circuit = self
        # A circuit with an unusable file holds up its own jobs, and no others.
        if self.key_id is None:
            with suppress(InputError):
                version, zkey = _version_of(self.zkey), Zkey.open(self.zkey)
                key_id, warning = self._id_of(zkey), zkey.forgery_warning()
                circuit = replace(
                    circuit, key_id=key_id, key_version=version, warning=warning, wires=zkey.wires
                )
        if self.wasm and self.generator is None:
            with suppress(InputError):
                circuit = replace(circuit, generator=Generator.at(self.wasm))
        return circuit

    @property
    def synthesis_bytes(self) -> int:
        """The memory that the .wasm takes for one witness, with the copy that is read out of it."""
        if not self.generator:
            return 0
        return min(self.generator.memory, self.limits.memory) + self.wires * SCALAR_BYTES

    def circuit(self) -> Circuit:
        return _load_circuit(self)

    def pinned_generator(self) -> Generator | None:
        """None if the circuit has no .wasm. Raises an UnusableKeyError if it has none that is usable."""
        if self.wasm and not self.generator:
            Generator.at(self.wasm)
            raise UnusableKeyError(f"{self.wasm}: has only just become usable")
        return self.generator

    def prepare(self) -> None:
        """Loads the circuit and starts its .wasm, which raises an InputError if the two do not fit."""
        circuit = self.circuit()
        if generator := self.pinned_generator():
            from engine.circom.witness import started

            with started(generator, curve_of(circuit.field), circuit.wires, self.limits):
                pass

    def check(self) -> None:
        """Reads the files whole, and raises an InputError for any fault that shows without a proof."""
        self.verifying_key()
        self.prepare()
        zkey = self.open()
        with about_key(self.zkey):
            zkey.check_points()

    def fault(self) -> str | None:
        """What a quick look at the files shows to be wrong. Good ones are not read again unless changed."""
        try:
            _check_key(self, _version_of(self.zkey))
            if self.wasm:
                _check_generator(self, _version_of(self.wasm))
        except InputError as error:
            return str(error)
        return None

    def verifying_key(self) -> VerifyingKey:
        zkey = self.open()
        with about_key(self.zkey):
            return zkey.verifying_key()

    def proving_key(self) -> ZkeySource:
        return ZkeySource(self.zkey, self.open(), self.circuit())

    def open(self) -> Zkey:
        zkey = Zkey.open(self.zkey)
        with about_key(self.zkey):
            if self._id_of(zkey) != self.key_id:
                raise InputError(
                    "has changed since cuzk read it. Use `cuzk reload`, or start again, to take the new key"
                    if self.key_id
                    else "has only just become usable"
                )
        return zkey

    def _id_of(self, zkey: Zkey) -> str:
        """Raises an InputError for an unusable key, so that its later repair does not count as a change."""
        zkey.encoded_verifying_key()
        refuse_forgeable(zkey.forgery_warning(), self.dev)
        return hashlib.sha256(zkey.head).hexdigest()[:16]


@dataclass
class CircomTask:
    """A circom job's one partition. Its input is read only when the witness or a public signal is wanted."""

    registered: Registered
    inputs: Sequence[Source] = field(repr=False)
    partitions: int = 1

    def __post_init__(self) -> None:
        if len(self.inputs) != 1:
            raise InputError("a circom job has one input: a .wtns file or an input.json")

    @property
    def circuit_name(self) -> str:
        return self.registered.name

    @property
    def note(self) -> str | None:
        return self.registered.warning

    def public_inputs(self, partition: int) -> list[int]:
        return to_integers(self._values[1 : self.registered.circuit().inputs])

    def witness(self, circuit: Circuit, partition: int, out: Witness | None = None) -> Witness:
        if out is None:
            return Witness(np.zeros(len(circuit.wide), np.uint32), self._values.copy())
        out.bits[:] = 0
        copy_on_all_cores(out.numbers, self._values)
        return out

    @property
    def generator_name(self) -> str | None:
        return None if self._is_wtns else str(self.registered.wasm)

    @property
    def _is_wtns(self) -> bool:
        source = self.inputs[0]
        return source.buffer[: len(wtns.MAGIC)] == wtns.MAGIC.encode() or source.name.lower().endswith(
            ".wtns"
        )

    @functools.cached_property
    def _values(self) -> Scalars:
        source, registered, circuit = self.inputs[0], self.registered, self.registered.circuit()
        curve = curve_of(circuit.field)
        with about(source.name):
            if self._is_wtns:
                return wtns.read_wtns(source.buffer, curve, circuit.wires)
            if not (generator := registered.pinned_generator()):
                raise InputError("not a .wtns file. To prove from an input.json, give the circuit's wasm too")
            from engine.circom.witness import compute_witness

            return compute_witness(generator, source.data, curve, circuit.wires, registered.limits)


def _version_of(path: Path) -> tuple[int, ...]:
    with about_key(path):
        status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.lru_cache(1024)
def _check_key(registered: Registered, version: tuple[int, ...]) -> None:
    """Only a success is remembered, and only for this version of the file."""
    registered.refreshed().open()


@functools.lru_cache(1024)
def _check_generator(registered: Registered, version: tuple[int, ...]) -> None:
    if generator := registered.refreshed().pinned_generator():
        with about_key(generator.path):
            generator.code()


@functools.lru_cache(64)
def _load_circuit(registered: Registered) -> Circuit:
    zkey = registered.open()
    version = (registered.key_id, *_version_of(registered.zkey))
    with about_key(registered.zkey):
        return cached("circuits", [repr(version).encode(), _SOURCES], zkey.circuit)
