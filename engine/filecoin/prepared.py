"""Prepared keys for Filecoin's circuits: where they lie, their bases, and making one."""

import fcntl
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.backends.base import Backend
from engine.config import Settings, format_size
from engine.errors import InputError, ProofError, UnusableKeyError, about_key
from engine.filecoin.circuits import find_circuit, load_circuit
from engine.filecoin.key_files import open_proving_key, params_layout
from engine.filecoin.parameters import PUBLISHED, Parameters
from engine.filecoin.samples import may_be_empty, sample_task
from engine.files import sync_path
from engine.groth16.assemble import assemble
from engine.groth16.keys import KeySource
from engine.groth16.layout import KeyLayout
from engine.groth16.passes import DamagedWorkError
from engine.groth16.plan import Plan
from engine.groth16.prepared_file import Offsets, PreparedKey, open_prepared
from engine.groth16.verify import verify
from engine.progress import Progress, Warn, silent
from engine.r1cs.witness import Witness

# The base's sample has a seed that nobody will pick for a benchmark, whose figures it would flatter.
_BASE_SEED = int.from_bytes(b"the base")
_LARGEST_DOMAIN_ON_CPU = 2**23
_SMALLEST_PRODUCTION_SECTOR = 2**35


def has_base(circuit: str) -> bool:
    """Only a circuit that is mostly bits has rows that two witnesses share. The PoSts take a base of zero."""
    return circuit.startswith(("porep-", "snap-"))


def is_worth_preparing(circuit: str) -> bool:
    return has_base(circuit) and find_circuit(circuit).size.bytes >= _SMALLEST_PRODUCTION_SECTOR


def prepared_layout(circuit: str) -> KeyLayout:
    return params_layout(load_circuit(circuit)).prepared(has_base(circuit))


def base_witness(circuit: str) -> Witness | None:
    """For a PoRep it is an empty sector's, whose paths in tree D every empty sector shares."""
    return sample_task(circuit, _BASE_SEED).witness(load_circuit(circuit), 0) if has_base(circuit) else None


@dataclass(frozen=True)
class PreparedKeys:
    """The prepared keys that belong to one folder of plain keys."""

    parameters: Parameters
    folder: Path
    """Where new ones are written. One that lies beside its plain key is found too."""

    @classmethod
    def of(cls, settings: Settings) -> "PreparedKeys":
        # A development key has the published one's name, so its prepared key must not share their folder.
        parameters = Parameters.of(settings)
        return cls(parameters, (None if settings.dev else settings.prepared) or parameters.folder)

    def path(self, circuit: str) -> Path:
        """Where the circuit's prepared key is, or else where it would be written."""
        return next(iter(self.files(circuit)), self._new_path(circuit))

    def files(self, circuit: str) -> list[Path]:
        """The circuit's prepared keys that exist, in the order in which they are tried."""
        places = self._new_path(circuit), self.parameters.path(circuit, "prepared")
        return list(filter(os.path.lexists, dict.fromkeys(places)))

    def partial(self, circuit: str) -> Path:
        """The file that holds the work until the key is complete and has been tried."""
        return self._new_path(circuit).with_suffix(".prepared.partial")

    def is_present(self, circuit: str) -> bool:
        return os.path.lexists(self.path(circuit))

    def command(self, circuit: str) -> str:
        """It names every folder, since it may be run with other settings than this process has."""
        keys, folder = self.parameters.path(circuit, "params").parent, self.folder
        words = ["cuzk", "params", "prepare", circuit]
        if not self.parameters.dev:
            words += ["--no-dev", "--params", str(keys), "--prepared", str(folder)]
        elif keys == folder:
            words += ["--dev", "--params", str(keys)]
        else:
            # The keys are read from the production folder, which --params would make the one to write to.
            return f"`CUZK_PARAMS={shlex.quote(str(keys))} {shlex.join(words)} --dev`"
        return f"`{shlex.join(words)}`"

    def advice(self, circuit: str) -> str | None:
        """A sentence for the operator, if the circuit has keys that are worth preparing and are not."""
        if self.is_present(circuit) or not (
            is_worth_preparing(circuit) and self.parameters.has_both(circuit)
        ):
            return None
        return f"A prepared key saves {circuit} a quarter of its time or more. Run {self.command(circuit)}"

    def plain_key(self, circuit: str) -> KeySource:
        """The plain key, whether or not it is the published one."""
        return open_proving_key(self.parameters.path(circuit, "params"), load_circuit(circuit))

    def check_header(self, circuit: str) -> None:
        """Raises an UnusableKeyError if the file's header or size is wrong."""
        self._open(self.path(circuit), circuit, self.plain_key(circuit), None)

    def check(self, path: Path, circuit: str, plain: KeySource, progress: Progress) -> PreparedKey:
        """Reads all of a file, and raises an UnusableKeyError unless it is what `prepare` would make."""
        key = self._open(path, circuit, plain, progress)
        if base := base_witness(circuit):
            stored = key.base.witness if key.base else None
            if not (
                stored
                and np.array_equal(stored.bits, base.bits)
                and np.array_equal(stored.numbers, base.numbers)
            ):
                raise UnusableKeyError(f"{path}: does not have the base that this cuzk gives {circuit}")
        return key

    def check_space_for_all(self, circuits: list[str]) -> None:
        """Refuses at once if the disk would fill at a later circuit. `prepare` checks for a single one."""
        from engine.groth16.prepare import working_bytes

        if len(absent := [circuit for circuit in circuits if not self.is_present(circuit)]) < 2:
            return
        kept = needed = 0
        for circuit in absent:
            layout, held = prepared_layout(circuit), 0
            end = Offsets.of(layout).end
            with suppress(OSError):
                status = self.partial(circuit).stat()
                if status.st_size == end:
                    continue
                held = status.st_blocks * 512
            needed = max(needed, kept + working_bytes(layout) - held)
            kept += end - held
        self._require_space(" and ".join(absent), needed)

    def best_key(self, circuit: str, progress: Progress, warn: Warn) -> KeySource:
        """The prepared key if there is a sound one, and otherwise the plain key."""
        plain = self.parameters.proving_key(circuit, progress)
        best: KeySource = plain
        source, errors = "the plain key, which is slower", []
        for path in self.files(circuit):
            try:
                best, source = self._open(path, circuit, plain, progress), str(path)
                break
            except UnusableKeyError as error:
                errors.append(error)
        for each in errors:
            warn(f"{each}. Proving from {source}. Run {self.command(circuit)}")
        return best

    def prepare(
        self, circuit: str, backend: Backend, progress: Progress = silent, warn: Warn = lambda _: None
    ) -> bool:
        """Makes the prepared key unless a sound one is there, and says whether it did."""
        plain = self.parameters.proving_key(circuit, progress)
        with suppress(UnusableKeyError):
            self.check(self.path(circuit), circuit, plain, progress)
            return False
        if not backend.is_gpu and plain.layout.circuit.domain > _LARGEST_DOMAIN_ON_CPU:
            raise InputError(
                f"{circuit} would take a CPU days to prepare. Use a host with a GPU, and copy the file"
            )
        if self.parameters.dev:
            self.parameters.refuse_production_folder()
        partial, path = self.partial(circuit), self._new_path(circuit)
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a folder that may not be searched)
            raise InputError(f"{path}: is a folder, where the prepared key must go. Move it away")
        with self._claimed(partial) as descriptor:
            try:
                self._complete(circuit, plain, descriptor, backend, progress, warn)
            except (DamagedWorkError, ProofError) as error:
                partial.unlink()
                raise ProofError(
                    f"{partial}: {error}, so it is discarded. The plain key, the disk or the device is faulty"
                ) from None
            with about_key(path):
                partial.replace(path)
                sync_path(self.folder)
        return True

    def _new_path(self, circuit: str) -> Path:
        return self.folder / f"{PUBLISHED[circuit].stem}.prepared"

    def _open(self, path: Path, circuit: str, plain: KeySource, progress: Progress | None) -> PreparedKey:
        key = open_prepared(path, plain, progress)
        # Memory was set aside for the layout that this circuit's prepared keys have.
        if key.layout.has_base and not has_base(circuit):
            raise UnusableKeyError(f"{path}: has a base, which no prepared key of {circuit} should")
        return key

    @contextmanager
    def _claimed(self, partial: Path) -> Iterator[int]:
        """Opens the file of the work, which only one process may have."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(partial, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except OSError as error:
            advice = "" if self.parameters.dev else ". The `prepared` setting can name another folder"
            if isinstance(error, FileExistsError | NotADirectoryError):
                raise InputError(f"{self.folder}: is not a folder{advice}") from None
            raise InputError(f"{error.filename}: {error.strerror}{advice}") from None
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The last holder of the lock may have renamed the file since it was opened.
                is_ours = os.path.samestat(os.fstat(descriptor), partial.stat())
            except (BlockingIOError, FileNotFoundError):
                is_ours = False
            if not is_ours:
                raise InputError(f"{partial}: another process is preparing this key")
            yield descriptor
        finally:
            os.close(descriptor)

    def _complete(
        self,
        circuit: str,
        plain: KeySource,
        descriptor: int,
        backend: Backend,
        progress: Progress,
        warn: Warn,
    ) -> None:
        """Finishes the work in the partial file, and proves and verifies a sample with the result."""
        # Every worker imports this module through the catalog, and only a device's needs the prover.
        from engine.groth16.prepare import prepare_from_points, working_bytes
        from engine.groth16.prove import Prover

        partial = self.partial(circuit)
        try:
            # An earlier run may have been killed while it tried the finished key.
            key = self.check(partial, circuit, plain, progress)
        except UnusableKeyError:
            self._check_space(circuit, descriptor, working_bytes(prepared_layout(circuit)))
            try:
                base = base_witness(circuit)
                prepare_from_points(
                    backend, plain, base, descriptor, progress, lambda text: warn(f"{partial}: {text}")
                )
            except OSError as error:
                raise InputError(f"{partial}: {error.strerror}. The same command goes on from here") from None
            key = self._open(partial, circuit, plain, progress)
        progress("Proving a sample", 0, 1)
        task, prover = sample_task(circuit, has_data=may_be_empty(circuit)), Prover(backend, key, Plan(0))
        sums = prover.sums(prover.upload(task.witness(prover.circuit, 0)))
        verify(key.verifying_key, task.public_inputs(0), assemble(key.verifying_key, sums))
        progress("Proving a sample", 1, 1)

    def _check_space(self, circuit: str, descriptor: int, size: int) -> None:
        held = os.fstat(descriptor).st_blocks * 512
        try:
            self._require_space(circuit, size - held)
        except InputError:
            if not held:
                self.partial(circuit).unlink()
            raise

    def _require_space(self, circuits: str, needed: int) -> None:
        existing = next(filter(os.path.exists, (self.folder, *self.folder.absolute().parents)))
        if needed > (free := shutil.disk_usage(existing).free):
            raise InputError(
                f"{self.folder}: preparing {circuits} needs {format_size(needed)} more, "
                f"and the disk has {format_size(free)} free"
            )
