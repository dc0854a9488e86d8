"""Where a circuit's keys are, and which keys are accepted.

published.json has the names, content ids and digests of Filecoin's parameters.json. Those of the SRS
are from its srs-inner-product.json.
"""

import fcntl
import hashlib
import os
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import msgspec

from engine.backends.base import Backend
from engine.cache import cached
from engine.config import Settings
from engine.errors import UnusableKeyError, about_key
from engine.filecoin.circuits import find_circuit, load_circuit
from engine.filecoin.folders import USUAL_FOLDER, development_folder, production_folder
from engine.filecoin.key_files import (
    ParamsFile,
    open_proving_key,
    proving_key_bytes,
    read_verifying_key,
    write_parameters,
)
from engine.files import is_same_file, write_atomically
from engine.groth16.keys import VerifyingKey
from engine.groth16.snarkpack.srs import Srs, write_srs
from engine.progress import Progress, silent, waiting_for_another_process


class _File(msgspec.Struct):
    """A published file's IPFS content id and its digest."""

    cid: str
    digest: str


class _Published(msgspec.Struct):
    """A circuit's two published files, and their common name without its suffix."""

    stem: str
    params: _File
    vk: _File


PUBLISHED = msgspec.json.decode(
    (files(__package__) / "published.json").read_bytes(), type=dict[str, _Published]
)


SRS = "srs"
"""The name by which commands know the inner-product SRS, which aggregation needs for every sector size."""
PUBLISHED_SRS = _File("Qmdq44DjcQnFfU3PJcdX7J49GCqcUYszr1TxMbHtAkvQ3g", "ae20310138f5ba81451d723f858e3797")
_SRS_FILE = "v28-fil-inner-product-v1.srs"


def published_file(circuit: str, suffix: str) -> _File:
    return PUBLISHED_SRS if circuit == SRS else getattr(PUBLISHED[circuit], suffix)


@dataclass(frozen=True)
class Parameters:
    """A folder of keys. Unless `dev`, only Filecoin's published ones are accepted."""

    folder: Path
    dev: bool
    production: Path | None = None
    """The `params` setting. A development run never writes there."""
    reads_production: bool = False
    """Whether a development run takes a circuit's keys from `production`, if both files are there."""

    @classmethod
    def at(cls, folder: Path | None, dev: bool) -> "Parameters":
        return cls(folder or (development_folder() if dev else production_folder()), dev)

    @classmethod
    def of(cls, settings: Settings) -> "Parameters":
        if not settings.dev:
            return cls.at(settings.params, dev=False)
        folder = cls.at(settings.dev_params, dev=True).folder
        return cls(folder, True, settings.params, reads_production=not settings.dev_params)

    def path(self, circuit: str, suffix: str) -> Path:
        """The SRS goes by its name for both."""
        if circuit != SRS:
            find_circuit(circuit)
        folder = self.folder
        if self.reads_production and self.production and Parameters(self.production, False).has_both(circuit):
            folder = self.production
        return folder / (_SRS_FILE if circuit == SRS else f"{PUBLISHED[circuit].stem}.{suffix}")

    def has_both(self, circuit: str) -> bool:
        return all(os.path.lexists(self.path(circuit, suffix)) for suffix in ("params", "vk"))

    def survey(self) -> dict[str, bool]:
        """For each circuit whose verifying key can be read here, whether that is the published one."""
        found = {}
        for circuit, published in PUBLISHED.items():
            with suppress(UnusableKeyError):
                found[circuit] = file_digest(self.path(circuit, "vk")) == published.vk.digest
        return found

    def verifying_key(self, circuit: str) -> VerifyingKey:
        key = read_verifying_key(self._existing(circuit, "vk"), find_circuit(circuit).inputs)
        self._check_digest(circuit, "vk", silent)
        return key

    def proving_key(self, circuit: str, progress: Progress = silent) -> ParamsFile:
        path = self._existing(circuit, "params")
        key = open_proving_key(path, load_circuit(circuit))
        if key.verifying_key.encoded != self.verifying_key(circuit).encoded:
            raise UnusableKeyError(f"{path}: is from another setup than the .vk beside it")
        self._check_digest(circuit, "params", progress)
        return key

    def srs(self, proofs: int) -> Srs:
        srs = Srs.open(self._existing(SRS, SRS), proofs)
        self._check_digest(SRS, SRS, silent)
        return srs

    def make_missing_srs(self) -> bool:
        """Makes a development SRS unless one is there, and says whether it did."""
        if not self.dev or os.path.lexists(path := self.path(SRS, SRS)):
            return False
        self.refuse_production_folder()
        with locked(self.folder), about_key(path):
            if is_missing := not os.path.lexists(path):
                with write_atomically(path) as file:
                    write_srs(file)
        return is_missing

    def make_missing(self, circuit: str, backend: Backend, progress: Progress = silent) -> bool:
        """Makes development keys unless both files are there, and says whether it wrote anything."""
        params, vk = self.path(circuit, "params"), self.path(circuit, "vk")
        if not self.dev or self.has_both(circuit):
            return False
        self.refuse_production_folder()
        with locked(self.folder):
            if not os.path.lexists(params):
                if os.path.lexists(vk):
                    raise UnusableKeyError(
                        f"{params}: missing, and a new one would not match the .vk. Restore or remove it"
                    )
                self._write_parameters(circuit, backend, progress)
            if not os.path.lexists(vk):
                encoded = open_proving_key(params, load_circuit(circuit)).verifying_key.encoded
                with about_key(vk), write_atomically(vk) as file:
                    file.write(encoded)
        return True

    def refuse_production_folder(self) -> None:
        """Refuses a folder of published keys, which development keys would displace by having their names."""
        known = filter(None, (USUAL_FOLDER, production_folder(), self.production))
        is_known = any(is_same_file(self.folder, folder) for folder in known)
        if is_known or any(Parameters(self.folder, False).survey().values()):
            raise UnusableKeyError(
                f"{self.folder}: development keys never go into a folder for Filecoin's published ones. "
                "Name another"
            )

    def _write_parameters(self, circuit: str, backend: Backend, progress: Progress) -> None:
        path, compiled = self.path(circuit, "params"), load_circuit(circuit)
        # Only the holder of the lock writes here, so any partial file was left by a killed run.
        partial = path.with_suffix(".partial")
        with about_key(path):
            partial.unlink(missing_ok=True)
            needed, free = proving_key_bytes(compiled), shutil.disk_usage(self.folder).free
            if needed > free:
                raise UnusableKeyError(f"needs {needed:,} bytes, and the disk has {free:,} free")
            with write_atomically(path, partial) as file:
                write_parameters(backend, compiled, file, progress)

    def _existing(self, circuit: str, suffix: str) -> Path:
        path = self.path(circuit, suffix)
        if os.path.lexists(path):
            return path
        if self.dev:
            raise UnusableKeyError(
                f"{path}: missing. Name the folder of the keys that made the proof with --params"
            )
        option = " --vk-only" if suffix == "vk" else ""
        raise UnusableKeyError(f"{path}: missing. Fetch it with {self._fetch_command(circuit + option)}")

    def _check_digest(self, circuit: str, suffix: str, progress: Progress) -> None:
        path = self.path(circuit, suffix)
        if not self.dev and file_digest(path, progress) != published_file(circuit, suffix).digest:
            raise UnusableKeyError(
                f"{path}: not Filecoin's published key, so the chain would reject its proofs. It is damaged, "
                f"or a development key. Replace it with {self._fetch_command(f'{circuit} --replace')}"
            )

    def _fetch_command(self, arguments: str) -> str:
        folder = "" if self.folder == production_folder() else f" --params {shlex.quote(str(self.folder))}"
        return f"`cuzk params fetch {arguments}{folder}`"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Locks the folder itself, so no lock file can be left behind."""
    with about_key(folder):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        with about_key(folder), waiting_for_another_process():
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def file_digest(path: Path, progress: Progress = silent) -> str:
    """The digest that parameters.json uses. It is cached until the file changes, as hashing is slow."""

    def compute() -> str:
        digest = hashlib.blake2b()
        while chunk := file.read(2**24):
            digest.update(chunk)
            progress("Checking parameters", file.tell(), status.st_size)
        return digest.hexdigest()[:32]

    with about_key(path), path.open("rb") as file:
        status = os.fstat(file.fileno())
        return _remembered(path, status, compute)


def move_with_digest(source: Path, path: Path, digest: str) -> None:
    """Renames a file whose digest is known, so that it is not hashed again under its new name."""
    with about_key(path), source.open("rb") as file:
        source.replace(path)
        _remembered(path, os.fstat(file.fileno()), lambda: digest)


def _remembered(path: Path, status: os.stat_result, compute: Callable[[], str]) -> str:
    identity = (path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return cached("digests", [repr(identity).encode()], compute)
