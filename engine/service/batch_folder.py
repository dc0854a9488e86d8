"""A batch's output folder: a proof for each job, and results.jsonl."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from engine.errors import InputError, about
from engine.file_group import FileGroup
from engine.files import locked_folder, read_at_most, write_atomically
from engine.jobs.digests import Digests, default_id
from engine.jobs.messages import JobReport, State
from engine.jobs.outputs import PROOF, PUBLIC_SIGNALS, OutputFormat

RESULTS = "results.jsonl"
PUBLIC_SUFFIX = ".public.json"
MAX_PROOF_BYTES = 2**20


class BatchFolder:
    """Reads and writes the folder. People hand it on, so it holds no input and no plain hash of one."""

    def __init__(self, path: Path) -> None:
        self._path, self._results = path, path / RESULTS
        self.earlier: dict[str, JobReport] = {}
        """The results of earlier runs, by id."""

    @contextmanager
    def opened(self, digests: Digests) -> Iterator[None]:
        """Keeps other batches out of the folder until the block ends."""
        with ExitStack() as stack:
            with about(self._path):
                stack.enter_context(locked_folder(self._path))
                self._upgrade(digests)
            self.earlier = self._read_results()
            yield

    def read_proof(self, id: str) -> bytes | None:
        """Raises an InputError if the job's files may not be replaced, since they can be any job's inputs."""
        if not any(map(os.path.lexists, files := self._files(id))):
            return None
        for path, output in files.items():
            output.check_replaceable(path)
        with suppress(OSError, InputError):
            return read_at_most(self._path / f"{id}.proof", MAX_PROOF_BYTES)
        return None

    def set_aside(self, id: str) -> None:
        for path, output in self._files(id).items():
            _set_aside(path, output)

    def write_files(self, reports: list[JobReport]) -> list[JobReport]:
        """Gives the reports again, with each whose files cannot be written as a failure."""
        files: dict[str, dict[Path, bytes]] = {}
        errors: dict[str, InputError] = {}

        def add(report: JobReport) -> None:
            proof, public = self._files(report.id)
            files[report.id] = contents = {public: data} if (data := report.public_file) else {}
            if not contents:
                # An earlier job of another kind may have had this id.
                _set_aside(public, PUBLIC_SIGNALS)
            # A seal's circuit proofs took long and have other uses, so its aggregate must not overwrite them.
            if report.timings and report.timings["aggregation"]:
                _set_aside(proof, PROOF)
            contents[proof] = report.proof_file
            for path, data in contents.items():
                with about(path):
                    group.add(path, data)

        def place(report: JobReport) -> None:
            for path in files[report.id]:
                with about(path):
                    group.place(path)

        def for_each_proof(step: Callable[[JobReport], None]) -> None:
            for report in reports:
                try:
                    if report.proof and report.id not in errors:
                        step(report)
                except InputError as error:
                    errors[report.id] = error

        with closing(FileGroup(self._path)) as group:
            for_each_proof(add)
            with about(self._path):
                group.sync()
            for_each_proof(place)
        return [
            replace(each, state=State.FAILED, error=str(errors[each.id])) if each.id in errors else each
            for each in reports
        ]

    def write_public(self, report: JobReport) -> None:
        path = self._path / f"{report.id}{PUBLIC_SUFFIX}"
        if not (public := report.public_file):
            # An earlier job of another kind may have had this id.
            _set_aside(path, PUBLIC_SIGNALS)
        elif not _holds(path, public):
            with about(path), write_atomically(path) as file:
                file.write(public)

    def append(self, *reports: JobReport) -> None:
        with about(self._results), self._results.open("a+b") as file:
            # A run that was killed may have left half a line.
            is_cut = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
            file.writelines([b"\n" if is_cut else b"", *map(_line, reports)])

    def compact(self, is_wanted: Callable[[JobReport], bool]) -> None:
        """Leaves only the latest result of each id, and only if that is wanted."""
        if self._results.exists():
            self._write_results(list(filter(is_wanted, self._read_results().values())))

    def _upgrade(self, digests: Digests) -> None:
        """Release 0.1.0 could leave inputs here, and named private jobs by a plain hash of theirs."""
        if (spool := self._path / ".cuzk-state" / "spool").is_dir():
            with locked_folder(spool):
                shutil.rmtree(spool.parent)
        reports, is_changed = list(self._read_results().values()), False
        for report in reports:
            if report.digest and (digest := digests.protect(report.kind, report.digest)) != report.digest:
                if report.id == default_id(report.digest):
                    for file in filter(Path.exists, self._files_with_old(report.id)):
                        file.replace(file.with_name(default_id(digest) + file.name.removeprefix(report.id)))
                    report.id = default_id(digest)
                report.digest, is_changed = digest, True
        if is_changed:
            self._write_results(reports)

    def _files(self, id: str) -> dict[Path, OutputFormat]:
        return {self._path / f"{id}.proof": PROOF, self._path / f"{id}{PUBLIC_SUFFIX}": PUBLIC_SIGNALS}

    def _files_with_old(self, id: str) -> list[Path]:
        return [path.with_name(path.name + end) for path in self._files(id) for end in ("", ".old")]

    def _read_results(self) -> dict[str, JobReport]:
        results = {}
        with suppress(FileNotFoundError), self._results.open("rb") as file:
            for line in file:
                with suppress(msgspec.DecodeError, UnicodeDecodeError):
                    report = msgspec.json.decode(line, type=JobReport)
                    results[report.id] = report
        return results

    def _write_results(self, reports: list[JobReport]) -> None:
        with about(self._results), write_atomically(self._results) as file:
            file.writelines(map(_line, reports))


def _line(report: JobReport) -> bytes:
    return msgspec.json.encode(report) + b"\n"


def _holds(path: Path, data: bytes) -> bool:
    with suppress(OSError, InputError):
        return path.is_file() and read_at_most(path, len(data)) == data
    return False


def _set_aside(path: Path, output: OutputFormat) -> None:
    if os.path.lexists(path):
        output.check_replaceable(old := path.with_name(f"{path.name}.old"))
        with about(path):
            path.replace(old)
