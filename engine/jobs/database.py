"""The job store's files: opening them, and noticing that they are damaged or gone.

SQLite takes an empty file for a new database, and a damaged write-ahead log for a shorter one, and says
nothing in either case. So the number of commits is kept both in the database and in a file beside it. The
file is written after each commit, and so can be ahead of the database only if that has lost something.
"""

import errno
import os
import shlex
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from engine.errors import HostError, InputError, about
from engine.files import locked_folder, sync_path
from engine.jobs.digests import Digests
from engine.jobs.migration import upgrade
from engine.jobs.records import VERSION, JobRow, create_tables, read_digest_key
from engine.jobs.spool import DiskSpool

_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class StoreError(HostError):
    """The database or the spool cannot be read or written."""


class FullStoreError(StoreError):
    """The store's disk has no room."""


class DamagedStoreError(StoreError):
    """The store has lost something that it held. Unlike a full disk, this does not pass by itself."""


class StateFolder:
    """The places of a store's files."""

    def __init__(self, path: Path) -> None:
        self.path, self.spool = path, DiskSpool(path / "spool")
        self.database, self.commits = path / "jobs.sqlite", path / "jobs.commits"
        self.wal = path / "jobs.sqlite-wal"
        self.sqlite_files = [self.database, self.wal, path / "jobs.sqlite-shm", path / "jobs.sqlite-journal"]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes the folder if need be, and keeps every other cuzk out of it."""
        with ExitStack() as stack:
            with about(self.path):
                self.path.mkdir(parents=True, exist_ok=True, mode=0o700)
                self.spool.folder.mkdir(exist_ok=True, mode=0o700)
                stack.enter_context(locked_folder(self.spool.folder))
            self.check_writable()
            yield

    def check_writable(self) -> None:
        """SQLite would not say which of its files is in the way."""
        for file in (*self.sqlite_files, self.commits):
            if os.path.lexists(file) and not (file.is_file() and os.access(file, os.R_OK | os.W_OK)):
                raise InputError(f"{file}: is not a file that this user can write")

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if (code := getattr(error, "sqlite_errorcode", 0) & 0xFF) in _DAMAGE_CODES:
                raise self.damaged(str(error)) from None
            cause = error.strerror if isinstance(error, OSError) else error
            is_full = code == sqlite3.SQLITE_FULL or getattr(error, "errno", 0) in (
                errno.ENOSPC,
                errno.EDQUOT,
            )
            raise (FullStoreError if is_full else StoreError)(
                f"the job store in {self.path} failed: {cause}"
            ) from None

    def damaged(self, cause: str) -> DamagedStoreError:
        return DamagedStoreError(
            f"the job store in {self.path} is damaged, so no job is accepted: {cause}. "
            f"To keep what is left and go on, run `cuzk store repair --state {shlex.quote(str(self.path))}`"
        )

    def checked_job(self, stored: Sequence[object]) -> JobRow:
        if row := JobRow.checked(stored):
            return row
        raise self.damaged(f"the record of the job {str(stored[0])[:130]!r} is unreadable")

    def checked_digest_key(self, db: sqlite3.Connection) -> bytes:
        if key := read_digest_key(db):
            return key
        raise self.damaged("the key of its digests is unreadable")

    def check_inputs(self, needed: set[str], present: set[str]) -> None:
        if missing := needed - present:
            raise self.damaged(f"the inputs of {len(missing):,} of its jobs are missing from the spool")

    @property
    def has_data(self) -> bool:
        return self.database.exists() and self.database.stat().st_size > 0

    def read_only(self) -> sqlite3.Connection:
        """Unlike an ordinary connection, it leaves a damaged log in place. Call it only if `has_data`."""
        return connect(f"{self.database.absolute().as_uri()}?mode=ro", uri=True)

    def format_of(self, db: sqlite3.Connection) -> int:
        """Gives 0 for a database with no tables."""
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise InputError(
                f"{self.database}: has format {version}, from a later cuzk. This one reads up to {VERSION}"
            )
        return version

    def recorded_commits(self) -> int:
        """Gives 0 if the file is missing or cut short, as it may be after a power cut."""
        with suppress(FileNotFoundError, ValueError):
            if (line := self.commits.read_bytes()) == _commits_line(count := int(line.partition(b" ")[0])):
                return count
        return 0

    def set_aside(self, files: Iterable[Path], into: Path | None = None) -> Path:
        """Moves files to a folder that cuzk never empties, and gives that folder."""
        into = into or self.new_aside_folder()
        for file in files:
            file.replace(into / file.name)
        sync_path(into)
        return into

    def new_aside_folder(self) -> Path:
        folder = self.path / "set-aside" / f"{time.strftime('%Y%m%dT%H%M%S')}-{os.urandom(2).hex()}"
        folder.parent.mkdir(exist_ok=True, mode=0o700)
        folder.mkdir(mode=0o700)
        return folder


class MemoryDatabase:
    """A database of the store's format that is kept nowhere."""

    def __init__(self, digests: Digests) -> None:
        self.db = connect(":memory:")
        self.db.execute("PRAGMA temp_store = MEMORY")
        create_tables(self.db, digests.key)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with transaction(self.db):
            yield self.db

    def check(self) -> None:
        pass


class DiskDatabase:
    """The database of a locked state folder, in today's format. Opening it checks all of it."""

    def __init__(self, folder: StateFolder, resources: ExitStack) -> None:
        """What must be closed afterwards goes on `resources`."""
        self._folder = folder
        self.found_format = check_whole(folder)
        with about(folder.database):
            folder.database.touch(mode=0o600)
        self.db = resources.enter_context(closing(connect(str(folder.database))))
        self.db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        if self.found_format < VERSION:
            with transaction(self.db):
                upgrade(self.db) if self.found_format else create_tables(self.db, Digests().key)
        self._commits = os.open(folder.commits, os.O_WRONLY | os.O_CREAT, 0o600)
        resources.callback(os.close, self._commits)
        self._record_commits()
        os.fsync(self._commits)
        sync_path(folder.path)
        self._seen = {path: path.stat() for path in (folder.database, folder.wal, folder.spool.folder)}

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction, which raises unless it went into the files that the next start will open."""
        self.check()
        with transaction(self.db):
            yield self.db
            self.db.execute("UPDATE store SET commits = commits + 1")
        # The commit stands even if this fails, and a count that lags is harmless.
        with suppress(OSError):
            self._record_commits()
        self.check()

    def check(self) -> None:
        """Raises a DamagedStoreError if a file was removed, replaced or cut short while it was open."""
        for path, before in self._seen.items():
            try:
                now = path.stat()
            except (FileNotFoundError, NotADirectoryError):
                now = None
            if not now or not os.path.samestat(now, before):
                raise DamagedStoreError(
                    f"the job store in {self._folder.path} has vanished, so no job is accepted: "
                    f"{path.name} was removed or replaced while in use"
                )
            # The store never shrinks its database.
            if path == self._folder.database and now.st_size < before.st_size:
                raise self._folder.damaged(f"{path.name} was cut short while in use")
            self._seen[path] = now

    def _record_commits(self) -> None:
        os.pwrite(self._commits, _commits_line(_commits_in(self.db)), 0)


def connect(name: str, uri: bool = False) -> sqlite3.Connection:
    db = sqlite3.connect(name, uri=uri, isolation_level=None)
    # Damage to one row's text must not make a query over many rows fail.
    db.text_factory = lambda data: data.decode(errors="replace")
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield


def check_whole(folder: StateFolder) -> int:
    """Raises a DamagedStoreError if the database has lost anything, and else gives its format."""
    recorded, version, commits = folder.recorded_commits(), 0, 0
    if folder.has_data:
        with closing(folder.read_only()) as db:
            version = folder.format_of(db)
            if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise folder.damaged(f"SQLite finds: {verdict.splitlines()[-1]}")
            commits = _commits_in(db) if version == VERSION else 0
    # A first start that was cut short can leave a log beside a database, but never a log alone.
    has_only_log = not folder.has_data and folder.wal.exists() and folder.wal.stat().st_size
    if not version and (recorded or has_only_log or folder.spool.names()):
        raise folder.damaged(f"{folder.database.name} is empty or missing, or its log is unreadable")
    if commits < recorded:
        raise folder.damaged(f"the last {recorded - commits:,} of its {recorded:,} changes are missing")
    return version


def _commits_in(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT total(commits) FROM store").fetchone()[0])


def _commits_line(count: int) -> bytes:
    digits = b"%020d" % count
    return b"%s %08x\n" % (digits, zlib.crc32(digits))
