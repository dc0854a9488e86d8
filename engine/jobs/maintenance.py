"""What an operator can do to the store of a service that is stopped: repair it, or take it back a format."""

import os
import pwd
import shlex
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.catalog import KINDS
from engine.errors import InputError, about
from engine.files import sync_path
from engine.jobs import migration
from engine.jobs.database import StateFolder, check_whole, connect, transaction
from engine.jobs.digests import Digests
from engine.jobs.ids import is_id
from engine.jobs.records import (
    VERSION,
    JobRow,
    checked_result,
    create_tables,
    lost_job,
    read_digest_key,
    write_job,
    write_kept,
    write_result,
)
from engine.jobs.requests import default_priority


@dataclass
class Repaired:
    """What a repair kept, and where it put the rest."""

    jobs: int = 0
    results: int = 0
    lost_jobs: int = 0
    """Unfinished jobs whose record or inputs were unusable. Each now has a failure as its result."""
    unknown_inputs: int = 0
    """Spool files of no job that is left."""
    set_aside: str = ""
    """The folder that has those, and the database as it was."""


def repair(path: Path) -> Repaired:
    """Makes a new database from all that can be read of the old one. It deletes nothing."""
    folder, outcome = _existing(path), Repaired()
    with folder.locked(), folder.explaining_errors():
        (rebuilt := path / "jobs.rebuilt").unlink(missing_ok=True)
        rebuilt.touch(mode=0o600)
        with closing(_readable_copy(folder)) as old, closing(connect(str(rebuilt))) as new, transaction(new):
            unknown = folder.spool.names() - _salvage(old, new, folder.spool.names(), outcome)
        aside = folder.set_aside(folder.spool.folder / name for name in unknown)
        # The count goes last, so that a repair which is cut short still leaves a store that is refused.
        folder.set_aside(filter(Path.exists, folder.sqlite_files), aside)
        rebuilt.replace(folder.database)
        folder.set_aside(filter(Path.exists, [folder.commits]), aside)
        sync_path(path)
    outcome.unknown_inputs, outcome.set_aside = len(unknown), os.fsdecode(aside)
    return outcome


def downgrade(path: Path) -> None:
    """Gives the store format 1, which release 0.1.0 reads."""
    folder = _existing(path)
    with folder.locked(), folder.explaining_errors(), ExitStack() as stack:
        # Release 0.1.0 deletes the spool files that it does not know, so it must not get a damaged store.
        if check_whole(folder) < VERSION:
            return
        db = stack.enter_context(closing(connect(str(folder.database))))
        if not all(map(JobRow.checked, db.execute("SELECT * FROM jobs"))):
            raise folder.damaged("the record of a job is unreadable")
        for row in map(JobRow.unchecked, db.execute("SELECT * FROM jobs")):
            if (payload := row.decoded_payload()) and "aggregate" in (payload.kind, *payload.fields):
                raise InputError(f"release 0.1.0 cannot read the job {row.id}. Let it finish, or cancel it")
        kept = [name for (name,) in db.execute("SELECT spool FROM kept")]
        # Format 1 counts no commits, so a count that stayed would look like a loss to a later upgrade.
        folder.commits.unlink(missing_ok=True)
        sync_path(path)
        with transaction(db):
            migration.downgrade(db)
        for name in kept:
            folder.spool.discard(name)


def _existing(path: Path) -> StateFolder:
    folder = StateFolder(path)
    with about(path):
        if not (parts := list(filter(_is_there, (folder.spool.folder, folder.database, folder.commits)))):
            raise InputError("holds no job store")
        # The files that are made here are private to their maker, so the service could not open another's.
        if (owner := parts[0].stat().st_uid if parts[0].exists() else os.geteuid()) != os.geteuid():
            name = _user_name(owner)
            raise InputError(
                f"the job store belongs to the user {name}. Run this under `sudo -u {shlex.quote(name)}`"
            )
    return folder


def _is_there(path: Path) -> bool:
    """Unlike `os.path.lexists`, this raises if the folder may not be read."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return bool(path.lstat())
    return False


def _user_name(uid: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return f"#{uid}"


def _readable_copy(folder: StateFolder) -> sqlite3.Connection:
    """The database in memory, in today's format. It has no tables if it cannot be read at all."""
    copy = connect(":memory:")
    with suppress(sqlite3.DatabaseError):
        if folder.has_data:
            with closing(folder.read_only()) as db:
                db.backup(copy)
        if 0 < folder.format_of(copy) < VERSION:
            migration.upgrade(copy)
    return copy


def _salvage(
    old: sqlite3.Connection, new: sqlite3.Connection, spooled: set[str], outcome: Repaired
) -> set[str]:
    """Copies what is usable, and gives the names of the spool files that it refers to."""
    digests = Digests()
    with suppress(sqlite3.DatabaseError):
        digests = Digests(read_digest_key(old) or digests.key)
    create_tables(new, digests.key)
    for is_delivered, *stored in _rows(old, "SELECT delivered, id, report, checksum FROM results"):
        if is_id(stored[0]):
            write_result(new, checked_result(*stored), bool(is_delivered))
            outcome.results += 1
    for stored in _rows(old, "SELECT * FROM kept"):
        if (row := JobRow.checked(stored)) and (not row.spool or row.spool in spooled):
            write_kept(new, row, stored[-1])
    for stored in _rows(old, "SELECT * FROM jobs"):
        row = JobRow.checked(stored) or _mended(JobRow.unchecked(stored), digests)
        if row and (not row.spool or row.spool in spooled):
            write_job(new, row)
            outcome.jobs += 1
        elif is_id(stored[0]):
            report = lost_job(stored[0], "it was lost when the job store was damaged")
            report.finished = time.time()
            write_result(new, report)
            outcome.lost_jobs += 1
    return {name for (name,) in new.execute("SELECT spool FROM jobs UNION SELECT spool FROM kept")}


def _mended(row: JobRow, digests: Digests) -> JobRow | None:
    """A damaged row whose payload still matches its digest, with defaults for what cannot be trusted."""
    payload = row.decoded_payload()
    if not (payload and is_id(row.id) and payload.kind in KINDS and digests.of(payload) == row.digest):
        return None
    kind, priority = payload.kind, default_priority(payload.kind)
    return JobRow(
        row.id, kind, row.digest, priority, None, time.time(), payload.size, payload.spool, row.payload
    )


def _rows(db: sqlite3.Connection, query: str) -> Iterator[list[Any]]:
    """A table's rows in their order. If a page is unreadable, the rest are read from the other end."""
    seen: dict[int, list[Any]] = {}
    numbered = query.replace("SELECT", "SELECT rowid,")
    for order in ("ASC", "DESC"):
        with suppress(sqlite3.DatabaseError):
            for number, *row in db.execute(f"{numbered} ORDER BY rowid {order}"):
                seen[number] = row
            break
    return (seen[number] for number in sorted(seen))
