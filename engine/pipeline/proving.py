"""Proving and verifying a task, one partition after another."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from engine.backends.base import Backend
from engine.errors import InputError, ProofError, about
from engine.filecoin.c1 import MAX_C1_BYTES
from engine.filecoin.circuits import load_circuit
from engine.filecoin.parameters import Parameters
from engine.filecoin.porep import PorepJob
from engine.files import read_at_most
from engine.groth16.keys import ProvingKey, VerifyingKey
from engine.groth16.prove import STAGES, Prover, assemble
from engine.groth16.verify import PROOF_BYTES, verify
from engine.progress import Progress, silent
from engine.r1cs.witness import Witness
from engine.tasks import Source, Task


def read_task(path: Path) -> Task:
    with about(path):
        data = read_at_most(path, MAX_C1_BYTES)
    return PorepJob().task([Source(str(path), data)])


def synthesise(task: Task, progress: Progress = silent) -> list[Witness]:
    progress("Computing witnesses", 0, task.partitions)
    circuit, witnesses = load_circuit(task.circuit_name), []
    for partition in range(task.partitions):
        witnesses.append(task.witness(circuit, partition))
        progress("Computing witnesses", partition + 1, task.partitions)
    return witnesses


def prove(
    task: Task,
    witnesses: list[Witness],
    parameters: Parameters,
    backend: Backend,
    progress: Progress = silent,
) -> bytes:
    """A proof that has passed verification."""
    done, total = 0, len(STAGES) * task.partitions

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        nonlocal done
        progress("Proving", done, total)
        yield
        done += 1
        progress("Proving", done, total)

    with backend.named_errors():
        parameters.make_missing(task.circuit_name, backend, progress)
        key = parameters.proving_key(task.circuit_name, progress)
        prover = Prover(backend, load_circuit(task.circuit_name), key, progress)
        proofs = []
        for partition, witness in enumerate(witnesses):
            sums = prover.sums(prover.upload(witness), stage)
            try:
                proofs.append(assemble(key.verifying_key, sums))
                verify(key.verifying_key, task.public_inputs(partition), proofs[-1])
            except (InputError, ProofError):
                cause = _explain(prover, witness, key, parameters.dev)
                raise ProofError(f"partition {partition}: the proof failed its check: {cause}") from None
    return b"".join(proofs)


def verify_task(task: Task, key: VerifyingKey, proof: bytes) -> None:
    if len(proof) != PROOF_BYTES * task.partitions:
        raise ProofError(
            f"it has {len(proof):,} bytes, and this statement's has {PROOF_BYTES * task.partitions:,}"
        )
    for partition in range(task.partitions):
        try:
            verify(key, task.public_inputs(partition), proof[partition * PROOF_BYTES :][:PROOF_BYTES])
        except ProofError as error:
            raise ProofError(f"partition {partition}: {error}") from None


def _explain(prover: Prover, witness: Witness, key: ProvingKey, dev: bool) -> str:
    if (row := prover.first_unsatisfied_row(prover.upload(witness))) is not None:
        return f"the witness does not satisfy row {row}"
    suspect = f"{prover.backend.name} miscalculated"
    # Any other key has been checked against its published digest.
    return f"the witness is good, so {key.path} is damaged or {suspect}" if dev else f"{suspect}"
