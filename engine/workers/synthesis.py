"""The worker that reads jobs' inputs and computes their witnesses."""

import hashlib

from msgspec.structs import replace

from engine.catalog import KINDS, Catalog
from engine.errors import InputError, ProofError
from engine.groth16.keys import VerifyingKey
from engine.groth16.verify import verify, verify_partitions
from engine.jobs.payload import Excerpt, Input, JobInputs, Payload, read_inputs, read_task
from engine.processes.shared_memory import Slot, witness_in
from engine.specs import Divisible, Encoded, Generated, JobShape, Task


class SynthesisWorker:
    """Does all that needs a job's inputs, so that no parser runs in the engine's own process."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._last: tuple[int, Task] | None = None
        self._keys: dict[str, VerifyingKey] = {}
        """The keys that have checked a proof. Reading one takes longer than the check."""

    def use_catalog(self, catalog: Catalog) -> None:
        self._catalog, self._last, self._keys = catalog, None, {}

    def prepare(self, circuit: str) -> None:
        self._catalog.prepare(circuit)

    def check_circuit(self, catalog: Catalog, circuit: str) -> None:
        """Raises an InputError if a circuit's files, in a catalog that is not yet in use, are unusable."""
        catalog.circom.registered[circuit].check()

    def parse(self, inputs: JobInputs) -> JobShape:
        task = self._task(inputs)
        if aggregation := self._catalog.aggregation(task):
            aggregation.prepare()
        if task.partitions:
            # The circuit is compiled here if need be, or else each of the job's partitions would compile it.
            self._catalog.circuit(task.circuit_name)
        return JobShape(task.circuit_name, task.partitions, task.note, aggregation)

    def synthesise(self, inputs: JobInputs, partition: int, slot: Slot) -> list[int]:
        """Writes the witness into the slot, and gives the public inputs, which can cost as much again."""
        task = self._task(inputs)
        if task.partitions == 1:
            # No other call is due, and an idle worker must not hold an input that no budget counts.
            self._last = None
        circuit = self._catalog.circuit(task.circuit_name)
        task.witness(circuit, partition, witness_in(slot.map(), circuit))
        return task.public_inputs(partition)

    def check_proof(
        self, inputs: JobInputs, file: bytes, public: list[int] | None = None
    ) -> tuple[str, Encoded] | None:
        """The job's circuit and result, if the file holds a valid proof of it.

        `public` is the job's public inputs, if it has one partition and they are known. For circom that saves
        computing the witness, which can take as long as the rest of a proof.
        """
        try:
            task, spec = self._task(inputs), KINDS[inputs.payload.kind]
            proof, name = spec.decode(file), task.circuit_name
            if aggregation := self._catalog.aggregation(task):
                aggregation.verify(proof)
                return name, Encoded(proof)
            if name not in self._keys:
                self._keys[name] = self._catalog.verifying_key(name)
            if public is None:
                verify_partitions(self._keys[name], task, proof)
            else:
                verify(self._keys[name], public, proof)
            return name, spec.encode(proof, task.public_inputs(0) if public is None else public)
        except (InputError, ProofError):
            return None

    def verifying_key(self, circuit: str) -> bytes:
        return self._catalog.verifying_key(circuit).packed

    def split(self, inputs: JobInputs, partition: int) -> tuple[Excerpt, list[int]]:
        """What another host needs for one partition, and the public inputs that its proof must satisfy."""
        task, payload = self._task(inputs), inputs.payload
        public_inputs = task.public_inputs(partition)
        if isinstance(task, Divisible):
            pieces = task.excerpt(partition)
            sent = [Input("input", len(piece), hashlib.sha256(piece).hexdigest(), None) for piece in pieces]
        else:
            pieces = [source.data for source in read_inputs(payload, inputs.spool)]
            sent = [replace(item, path=None) for item in payload.inputs]
        return Excerpt(Payload(payload.kind, payload.fields, sent), b"".join(pieces)), public_inputs

    def check_input(self, inputs: JobInputs, partition: int) -> None:
        """Raises the error that synthesis from the whole input gives, which names more than an excerpt's."""
        task = self._task(inputs)
        task.witness(self._catalog.circuit(task.circuit_name), partition)

    def generator_name(self, inputs: JobInputs) -> str | None:
        return task.generator_name if isinstance(task := self._task(inputs), Generated) else None

    def _task(self, inputs: JobInputs) -> Task:
        """Keeps the last job parsed, since the next call is often for it and parsing is slow."""
        if not (last := self._last) or last[0] != inputs.number:
            # The last job is freed first, so that two large inputs are never held together.
            self._last = last = None
            self._last = last = inputs.number, read_task(self._catalog, inputs.payload, inputs.spool)
        return last[1]
