"""Where inline inputs wait for their job's turn: on disk for a service, and in memory for a command."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from engine.files import sync_path
from engine.huge_pages import MappedFile, joined_file
from engine.jobs.payload import JobInputs, Payload

INPUT_FILE_NAME = "cuzk-input"
_NAME_BYTES = 16
_MOST_SENT_BYTES = 2**15


class DiskSpool:
    """A file for each job's inline inputs, which only this user can read and which outlasts a power cut."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write(self, parts: list[bytes]) -> str:
        path = self.folder / secrets.token_hex(_NAME_BYTES)
        try:
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.writelines(parts)
                file.flush()
                os.fsync(file.fileno())
            sync_path(self.folder)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        return path.name

    def discard(self, name: str | None) -> None:
        # A file that cannot be deleted now is deleted or set aside at the next start.
        with suppress(OSError):
            if name:
                (self.folder / name).unlink()

    def names(self) -> set[str]:
        return {file.name for file in self.folder.glob("[0-9a-f]" * 2 * _NAME_BYTES)}


@contextmanager
def in_memory(payload: Payload, parts: Sequence[bytes | MappedFile]) -> Iterator[JobInputs]:
    """Lets workers read inline inputs that are on no disk. Small ones go to a worker with each call.

    Only an open job has a file, since a long queue would use up the process's descriptors.
    """

    def in_file(file: MappedFile) -> JobInputs:
        return JobInputs(replace(payload, spool=str(file.descriptor)), Path(f"/proc/{os.getpid()}/fd"))

    if sum(map(len, parts)) <= _MOST_SENT_BYTES:
        yield JobInputs(payload, b"".join(map(bytes, parts)))
    elif len(parts) == 1 and isinstance(parts[0], MappedFile):
        yield in_file(parts[0])
    else:
        # The file lasts only as long as this name does.
        file = joined_file(INPUT_FILE_NAME, parts)
        yield in_file(file)
