"""The calls whose results the miner still waits for, kept on disk through a restart."""

import logging
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

from engine.errors import about
from engine.files import locked_folder, read_head, sync_path, write_atomically
from engine.jobs.ids import is_id
from engine.service.lotus.protocol import CallId, Method, SectorId

_log = logging.getLogger("cuzk")

_NAME = re.compile(
    rf"({'|'.join(Method)})-([0-9]+)-([0-9]+)-([0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}})"
)


@dataclass
class Call:
    """A task that the miner has given, and whose result it has not yet taken."""

    method: Method
    id: CallId
    job: str | None = None
    """The id of its job, once the service has that on disk."""

    def __str__(self) -> str:
        return f"{self.method}-{self.id.sector.miner}-{self.id.sector.number}-{self.id.id}"


class Journal:
    """A folder with a file for each call. It holds no inputs.

    A file's name says all that is needed to answer its call, so a damaged file still leads to an answer. Its
    text is the id of the job.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self) -> list[Call]:
        calls = []
        with about(self._folder):
            for path in sorted(self._folder.iterdir()):
                if match := _NAME.fullmatch(path.name):
                    id = CallId(SectorId(int(match[2]), int(match[3])), UUID(match[4]))
                    job = read_head(path).decode(errors="replace")
                    calls.append(Call(Method(match[1]), id, job if is_id(job) else None))
                elif path.suffix == ".partial":
                    path.unlink()
                else:
                    _log.warning("%s is not the file of a call, and is left alone", path)
        return calls

    def write(self, call: Call) -> None:
        with about(self._folder):
            # The operator may have removed the service's whole state folder, to start afresh.
            if not self._folder.exists():
                _make_folder(self._folder)
            with write_atomically(self._folder / str(call)) as file:
                file.write((call.job or "").encode())
            sync_path(self._folder)

    def remove(self, call: Call) -> None:
        """This is not synced, since a result that is returned twice does no harm."""
        with about(self._folder):
            (self._folder / str(call)).unlink(missing_ok=True)


def _make_folder(folder: Path) -> None:
    lotus, state = folder.parent, folder.parent.parent
    state.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    for parent in (lotus, state):
        sync_path(parent)


@contextmanager
def open_journal(state: Path, actor: str) -> Iterator[Journal]:
    """Each miner has its own, since a miner takes another's results without complaint."""
    folder = state / "lotus" / actor
    with ExitStack() as stack:
        with about(folder):
            _make_folder(folder)
            stack.enter_context(locked_folder(folder))
            # A worker that could record no call must not join, since its tasks would wait.
            tempfile.TemporaryFile(dir=folder).close()
        _log.info("Open calls are recorded in %s", folder)
        yield Journal(folder)
