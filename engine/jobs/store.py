"""Jobs and results. In a store on disk, what a call wrote survives a power cut once the call returns."""

import asyncio
import itertools
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

from engine.concurrency.tasks import Notify
from engine.config import Jobs
from engine.errors import InputError, UnavailableError
from engine.jobs import history
from engine.jobs.database import (
    DamagedStoreError,
    DiskDatabase,
    FullStoreError,
    MemoryDatabase,
    StateFolder,
    StoreError,
)
from engine.jobs.digests import Digests, has_private_inputs
from engine.jobs.group_commit import GroupCommit
from engine.jobs.messages import JobReport, Priority, State
from engine.jobs.orders import HistoryFilter
from engine.jobs.payload import JobInputs, Payload
from engine.jobs.records import (
    VERSION,
    Entry,
    JobRow,
    placeholders,
    read_results,
    write_job,
    write_kept,
    write_result,
)
from engine.jobs.spool import in_memory

T = TypeVar("T")
_Change = Callable[[sqlite3.Connection], list[str | None]]
"""Changes the database, and gives the names of the spool files that it no longer needs."""

_WATCH_SECONDS, _EXPIRY_SECONDS = 1, 60
_LINGER_SECONDS = 0.05
_MOST_KEPT = 10_000
_HOUR = 3600


class Store:
    """Holds the unfinished jobs, the results, and failed jobs' inputs. One thread does the work, in order."""

    def __init__(
        self,
        folder: Path | None,
        limits: Jobs,
        notify: Notify = lambda level, text: None,
        keeps_undelivered: bool = False,
        digests: Digests | None = None,
    ) -> None:
        """With no folder, all is kept in memory, and `digests` may be given. A folder has its own.

        With `keeps_undelivered`, a result outlasts `keep_results` until it is marked as delivered.
        """
        self._is_on_disk, self._folder = folder is not None, StateFolder(folder or Path("memory"))
        self._spool = self._folder.spool
        self._limits, self._notify, self._keeps_undelivered = limits, notify, keeps_undelivered
        self._thread = ThreadPoolExecutor(1, "store")
        """A store in memory never starts it, since handing work over would cost more than the work."""
        self._commits = GroupCommit[_Change](self._thread, self._commit_group)
        self._resources = ExitStack()
        self._in_memory: dict[str, tuple[Payload, list[bytes]]] = {}
        """The unfinished jobs that need not outlast the process. They have no row and no spool file."""
        self._gone: set[str] = set()
        """Deleted spool files that rows of `kept` still name. The next commit drops those rows."""
        self._is_closed = False
        self._damage: DamagedStoreError | None = None
        self._database: DiskDatabase | MemoryDatabase
        self.digests = digests or Digests()

    async def open(self) -> list[Entry]:
        """Gives the unfinished jobs, in the order in which they came."""
        entries, warnings = await self._run(self._open)
        for text in warnings:
            self._notify("warning", text)
        return entries

    async def close(self) -> None:
        self._is_closed = True
        self._commits.flush()
        await self._on_thread(self._resources.close)
        self._thread.shutdown()

    async def watch(self) -> DamagedStoreError:
        """Drops kept inputs as they expire, and returns only once the store is damaged or gone."""
        ticks = itertools.count()
        while True:
            # Any other error, such as a full disk, is reported by the jobs that meet it.
            with suppress(StoreError):
                await self._run(self._database.check)
                if next(ticks) % (_EXPIRY_SECONDS // _WATCH_SECONDS) == 0:
                    await self._run(self._drop_expired)
            if self._damage:
                return self._damage
            await asyncio.sleep(_WATCH_SECONDS)

    # Unfinished jobs

    async def add(self, entry: Entry, payload: Payload, inline: list[bytes]) -> None:
        """Replaces any result under the same id. A transient job's id is always new."""

        def drop_result(db: sqlite3.Connection) -> list[str | None]:
            db.execute("DELETE FROM results WHERE id = ?", (entry.id,))
            return []

        if entry.is_transient or not self._is_on_disk:
            if not entry.is_transient:
                await self._write(drop_result)
            self._in_memory[entry.id] = payload, inline
            return

        def write() -> None:
            self._database.check()
            payload.spool = self._spool.write(inline)

        def insert(db: sqlite3.Connection) -> list[str | None]:
            drop_result(db)
            write_job(db, JobRow.of(entry, payload))
            return _delete(db, "kept", [entry.id])

        async def attempt() -> None:
            try:
                if inline:
                    # Another thread writes the inputs, so that a large one does not hold up others' results.
                    await asyncio.to_thread(self._guarded, write)
                await self._write(insert)
            except StoreError:
                self._spool.discard(payload.spool)
                raise

        try:
            await attempt()
        except FullStoreError:
            if not await self._run(self._drop_kept_inputs):
                raise
            self._notify("warning", "The disk is full, so the inputs of failed jobs are no longer kept")
            await attempt()

    @asynccontextmanager
    async def inputs(self, id: str) -> AsyncIterator[JobInputs]:
        """Lets workers read the job's inputs until the block ends."""
        if id in self._in_memory:
            with in_memory(*self._in_memory[id]) as inputs:
                yield inputs
        else:
            row = await self._run(lambda: self._job(id))
            if not (payload := row and row.decoded_payload()):
                raise InputError("its record in the job store is damaged. Send the job again")
            yield JobInputs(payload, self._spool.folder)

    async def reschedule(self, id: str, priority: Priority, deadline: float | None) -> None:
        def update(db: sqlite3.Connection) -> list[str | None]:
            if row := self._job(id):
                row = row._replace(priority=priority, deadline=deadline and float(deadline))
                values = priority, row.deadline, row.checksum(), id
                db.execute("UPDATE jobs SET priority = ?, deadline = ?, checksum = ? WHERE id = ?", values)
            return []

        await self._write(update)

    async def finish(self, report: JobReport) -> None:
        """Saves the result. The job's inputs are deleted, unless they may be kept for running it again."""
        was_in_memory = self._in_memory.pop(report.id, None) is not None

        def move(db: sqlite3.Connection) -> list[str | None]:
            db.execute(
                "DELETE FROM results WHERE number <= ? - ? AND (delivered OR NOT ?)",
                (write_result(db, report), self._limits.keep_results, self._keeps_undelivered),
            )
            if was_in_memory:
                return []
            row = self._job(report.id) if report.state == State.FAILED else None
            unused = _delete(db, "jobs", [report.id])
            if not row or not self._may_keep(row):
                return unused
            write_kept(db, row, time.time())
            return _delete(db, "kept", self._expired())

        await self._write(move, may_linger=was_in_memory)

    # Failed jobs

    async def kept(self, id: str) -> Entry | None:
        """The failed job as it was submitted, if its inputs are still kept."""
        row = await self._run(lambda: _kept_row(self._database.db, id))
        is_whole = row and (not row.spool or (self._folder.spool.folder / row.spool).exists())
        return row.entry() if row and is_whole else None

    async def restore(self, entry: Entry) -> None:
        """Makes a kept job unfinished again, in the place of its result."""

        def move(db: sqlite3.Connection) -> list[str | None]:
            row = _kept_row(db, entry.id)
            if not (payload := row and row.decoded_payload()):
                raise InputError(f"the inputs of {entry.id} are no longer kept. Send the job again")
            for table in ("kept", "results"):
                db.execute(f"DELETE FROM {table} WHERE id = ?", (entry.id,))
            write_job(db, JobRow.of(entry, payload))
            return []

        await self._write(move)

    # Results

    async def result(self, id: str) -> JobReport | None:
        return next(iter(await self._results("WHERE id = ?", id)), None)

    async def results_from(self, prefix: str, most: int) -> list[JobReport]:
        """The latest results whose ids begin with the prefix."""
        # No id holds a character above "~".
        chosen = "SELECT number FROM results WHERE id >= ? AND id < ? ORDER BY number DESC LIMIT ?"
        return await self._results(
            f"WHERE number IN ({chosen}) ORDER BY number DESC", prefix, f"{prefix}~", most
        )

    async def history(self, wanted: HistoryFilter) -> list[JobReport]:
        return await self._run(lambda: history.search(self._database.db, wanted))

    async def undelivered(self, most: int) -> list[JobReport]:
        return await self._results("WHERE NOT delivered ORDER BY number LIMIT ?", most)

    async def mark_delivered(self, ids: list[str]) -> None:
        def update(db: sqlite3.Connection) -> list[str | None]:
            db.execute(f"UPDATE results SET delivered = 1 WHERE id IN ({placeholders(ids)})", ids)
            return []

        await self._write(update)

    # Handing work to the store's thread

    async def _results(self, clause: str, *values: object) -> list[JobReport]:
        return await self._run(lambda: read_results(self._database.db, clause, *values))

    async def _write(self, change: _Change, may_linger: bool = False) -> None:
        """A change that lingers waits a moment for others to share its commit, or until the next call."""
        self._check_open()
        if not self._is_on_disk:
            self._commit_group([change])
            return
        committed = self._commits.add(change)
        if not may_linger:
            self._commits.flush()
        elif self._commits.unflushed == 1:
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._commits.flush)
        await asyncio.wrap_future(committed)

    async def _run(self, work: Callable[[], T]) -> T:
        self._check_open()
        self._commits.flush()
        return await self._on_thread(lambda: self._guarded(work))

    def _check_open(self) -> None:
        if self._is_closed:
            raise UnavailableError("the engine has stopped")

    async def _on_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(work)) if self._is_on_disk else work()

    def _guarded(self, work: Callable[[], T]) -> T:
        """Once damage has been found, nothing more is read or written."""
        if self._damage:
            raise DamagedStoreError(str(self._damage))
        try:
            with self._folder.explaining_errors():
                return work()
        except DamagedStoreError as error:
            self._damage = error
            raise

    # On the store's thread

    def _commit_group(self, changes: list[_Change]) -> None:
        self._guarded(lambda: self._commit(*changes))

    def _commit(self, *changes: _Change) -> None:
        """Makes the changes in one transaction, and then deletes the spool files whose names they give."""
        with self._database.writing() as db:
            if self._gone:
                gone = list(self._gone)
                db.execute(f"DELETE FROM kept WHERE spool IN ({placeholders(gone)})", gone)
            if unused := [name for change in changes for name in change(db) if name]:
                db.execute("DELETE FROM discarded")
                db.executemany("INSERT INTO discarded VALUES (?)", [(name,) for name in unused])
        self._gone.clear()
        for name in unused:
            self._spool.discard(name)

    def _job(self, id: str) -> JobRow | None:
        stored = self._database.db.execute("SELECT * FROM jobs WHERE id = ?", (id,)).fetchone()
        return self._folder.checked_job(stored) if stored else None

    def _may_keep(self, row: JobRow) -> bool:
        return not (row.spool and (has_private_inputs(row.kind) or row.size > self._limits.retry_size))

    def _expired(self) -> list[str]:
        """The kept jobs that failed too long ago, and then the oldest of those for which there is no room."""
        query = """
            SELECT id FROM (
                SELECT id, failed, row_number() OVER latest AS place,
                    sum(length(payload) + size * (spool IS NOT NULL)) OVER latest AS total
                FROM kept WINDOW latest AS (ORDER BY rowid DESC)
            ) WHERE failed <= ? OR total > ? OR place > ?
        """
        values = time.time() - _HOUR * self._limits.retry_hours, int(self._limits.retry_size), _MOST_KEPT
        return [id for (id,) in self._database.db.execute(query, values)]

    def _drop_kept_inputs(self) -> bool:
        """Says whether there were any. The files go before their rows, since a commit needs room too."""
        names = _kept_files(self._database.db) - self._gone
        for name in names:
            self._spool.discard(name)
        self._gone |= names
        return bool(names)

    def _drop_expired(self) -> None:
        if (expired := self._expired()) or self._gone:
            self._commit(lambda db: _delete(db, "kept", expired))

    def _open(self) -> tuple[list[Entry], list[str]]:
        """Gives the unfinished jobs, and what the operator must be told."""
        folder, warnings = self._folder, []
        if self._is_on_disk:
            self._resources.enter_context(folder.locked())
            self._database = DiskDatabase(folder, self._resources)
            if 0 < (old := self._database.found_format) < VERSION:
                warnings.append(
                    f"The job store went from format {old} to {VERSION}. "
                    "Run `cuzk store downgrade` before going back to an earlier cuzk"
                )
        else:
            self._database = MemoryDatabase(self.digests)
            self._resources.callback(self._database.db.close)
        db, entries, spooled = self._database.db, [], set()
        self.digests = Digests(folder.checked_digest_key(db))
        for row in map(folder.checked_job, db.execute("SELECT * FROM jobs ORDER BY rowid")):
            entries.append(row.entry())
            spooled |= {row.spool} if row.spool else set()
        return entries, warnings + (self._check_spool(spooled) if self._is_on_disk else [])

    def _check_spool(self, needed: set[str]) -> list[str]:
        """Compares the spool with the database. A file that is not known to be done with is never deleted."""
        folder, db = self._folder, self._database.db
        present = folder.spool.names()
        folder.check_inputs(needed, present)
        known = needed | _kept_files(db)
        self._gone = known - needed - present
        for name in (present - known) & {name for (name,) in db.execute("SELECT spool FROM discarded")}:
            folder.spool.discard(name)
        if not (unknown := folder.spool.names() - known):
            return []
        place = folder.set_aside(folder.spool.folder / name for name in unknown)
        return [f"Spooled inputs that the job store does not know are set aside in {place}: {len(unknown):,}"]


def _kept_row(db: sqlite3.Connection, id: str) -> JobRow | None:
    stored = db.execute("SELECT * FROM kept WHERE id = ?", (id,)).fetchone()
    return JobRow.checked(stored) if stored else None


def _kept_files(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT spool FROM kept WHERE spool IS NOT NULL")}


def _delete(db: sqlite3.Connection, table: str, ids: list[str]) -> list[str | None]:
    """Deletes rows of `jobs` or `kept`, and gives the names of their spool files."""
    names = [name for id in ids for (name,) in db.execute(f"SELECT spool FROM {table} WHERE id = ?", (id,))]
    db.executemany(f"DELETE FROM {table} WHERE id = ?", [(id,) for id in ids])
    return names
