"""What the pools' worker processes do."""

import functools
import time
from pathlib import Path

from engine.catalog import KINDS, Catalog
from engine.errors import InputError, ProofError
from engine.groth16.keys import VerifyingKey
from engine.groth16.prove import Sums, assemble
from engine.groth16.verify import verify, verify_partitions
from engine.pipeline.child import Note
from engine.pipeline.job import Statement
from engine.pipeline.payload import Payload, read_task
from engine.pipeline.slots import Slot, witness_in
from engine.tasks import Encoded, Task


class Synthesiser:
    def __init__(self, note: Note, catalog: Catalog) -> None:
        self._catalog = catalog
        self._last: tuple[int, Task] | None = None

    def prepare(self, circuit: str) -> None:
        self._catalog.prepare(circuit)

    def parse(self, job: int, payload: Payload, spool_folder: Path) -> Statement:
        task = self._task(job, payload, spool_folder)
        # Compiled here if need be, before the job's partitions would each do so.
        self._catalog.circuit(task.circuit_name)
        return Statement(task.circuit_name, task.partitions, task.note)

    def synthesise(
        self, job: int, payload: Payload, spool_folder: Path, partition: int, slot: Slot
    ) -> list[int]:
        """Gives the public inputs too, since for some kinds they cost as much as the witness."""
        task = self._task(job, payload, spool_folder)
        circuit = self._catalog.circuit(task.circuit_name)
        task.witness(circuit, partition, witness_in(slot.map(), circuit))
        return task.public_inputs(partition)

    def check_proof(self, payload: Payload, spool_folder: Path, file: bytes) -> tuple[str, Encoded] | None:
        """The job's circuit and result, if the file holds a valid proof of it."""
        try:
            task, kind = read_task(self._catalog, payload, spool_folder), KINDS[payload.kind]
            proof = kind.decode(file)
            verify_partitions(self._catalog.verifying_key(task.circuit_name), task, proof)
            return task.circuit_name, kind.encode(proof, task.public_inputs(0))
        except (InputError, ProofError):
            return None

    def _task(self, job: int, payload: Payload, spool_folder: Path) -> Task:
        """The next call is often for the same job, and a large input takes a third of a witness's time."""
        if not self._last or self._last[0] != job:
            self._last = None
            self._last = job, read_task(self._catalog, payload, spool_folder)
        return self._last[1]


class Checker:
    """Keys come as `VerifyingKey.packed` gives them."""

    def __init__(self, note: Note) -> None:
        self._key = functools.lru_cache(32)(VerifyingKey.unpack)

    def prepare(self, key: bytes) -> None:
        self._key(key)

    def finish(self, key: bytes, sums: Sums, inputs: list[int]) -> tuple[bytes, float]:
        """A proof that has passed verification, and when its assembly ended."""
        try:
            proof = assemble(self._key(key), sums)
        except InputError as error:
            raise ProofError(f"a sum is {error}") from None
        assembled = time.time()
        verify(self._key(key), inputs, proof)
        return proof, assembled
