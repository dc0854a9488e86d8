"""Proving a file or folder of jobs into a folder of proofs."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from engine.concurrency.tasks import TaskGroup
from engine.concurrency.waiting import Changes
from engine.errors import CuzkError, InputError, UnavailableError
from engine.jobs.digests import default_id
from engine.jobs.messages import JobReport, State
from engine.jobs.payload import Payload
from engine.jobs.requests import Request
from engine.pipeline.engine import Engine
from engine.service.batch_folder import BatchFolder
from engine.service.batch_list import Hashed, Item, hash_ahead
from engine.specs import Encoded

_MOST_CHECKS = 64
# Inline inputs stay in memory until their jobs end, so a long list is read only as fast as it is proved.
_MOST_HELD_BYTES, _FEWEST_UNFINISHED = 2**28, 4
_LINGER_SECONDS = 0.1
SKIPPED = "An earlier run made this proof, and it verifies."


class Batch:
    """Feeds jobs to an engine, and writes each result to the output folder as it comes."""

    def __init__(self, engine: Engine, out: Path, on_result: Callable[[JobReport], None]) -> None:
        self._engine, self._folder, self._on_result = engine, BatchFolder(out), on_result
        self._digests: dict[str, str | None] = {}
        """For each id in this run, its job's digest, or None if the job could not be read."""
        self._checking: dict[asyncio.Task[None], int] = {}
        self._proving: dict[asyncio.Task[None], int] = {}
        """The tasks that check an earlier proof or wait for a new one, with their jobs' inline bytes."""
        self._held_bytes = 0
        self._unwritten: list[JobReport] = []
        self._changes = Changes()
        self._group = TaskGroup()

    @property
    def jobs(self) -> int:
        """How many have been read so far."""
        return len(self._digests)

    async def run(self, items: Iterator[Item]) -> None:
        """Results are appended as they come, and in the end each id keeps only its latest."""
        with self._folder.opened(self._engine.digests):
            try:
                async with self._group:
                    unreadable = await self._feed(items)
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            finally:
                # An entry for a job that could not be read speaks only of the run that wrote it.
                self._folder.compact(lambda report: bool(report.digest) or report.id in self._digests)
        if unreadable:
            raise unreadable

    async def written(self) -> None:
        """Waits until the jobs that have ended are in the folder."""
        await self._changes.until(
            lambda: all(self._engine.is_unfinished(task.get_name()) for task in self._proving)
        )

    async def _feed(self, items: Iterator[Item]) -> InputError | None:
        """Gives the error that cut the list short, if one did. The jobs before it are still proved."""
        try:
            async with aclosing(hash_ahead(items)) as jobs:
                while not self._engine.is_draining and (item := await anext(jobs, None)):
                    await self._begin(*item)
                    await self._changes.until(self._has_room)
        except InputError as error:
            return error
        return None

    def _has_room(self) -> bool:
        unfinished, limit = len(self._checking) + len(self._proving), self._engine.settings.jobs.max_queued
        fits_in_memory = self._held_bytes < _MOST_HELD_BYTES or unfinished < _FEWEST_UNFINISHED
        return unfinished < limit and len(self._checking) < _MOST_CHECKS and fits_in_memory

    async def _begin(self, name: str, hashed: Hashed) -> None:
        if isinstance(hashed, InputError):
            self._refuse(name, hashed)
            return
        request, payload = hashed
        digest = self._engine.digests.of(payload)
        if (id := request.id or default_id(digest)) in self._digests:
            if self._digests[id] != digest:
                self._refuse(id, InputError(f"the id {id} belongs to an earlier job with another payload"))
            return
        self._digests[id], request = digest, replace(request, id=id)
        with self._failing_alone(id):
            if proof := self._folder.read_proof(id):
                # Earlier proofs are checked by all the synthesis workers at once.
                self._start(self._checking, request, self._skip_or_submit(id, request, payload, proof))
            else:
                await self._submit(id, request, payload)

    async def _skip_or_submit(self, id: str, request: Request, payload: Payload, proof: bytes) -> None:
        with self._failing_alone(id):
            if checked := await self._engine.check_proof(request, payload, proof, self._known_public(id)):
                await self._skip(id, request.kind, *checked)
            else:
                await self._submit(id, request, payload)

    def _known_public(self, id: str) -> list[int] | None:
        """The public inputs that an earlier run recorded for this very payload."""
        earlier = self._folder.earlier.get(id)
        if earlier and earlier.public is not None and earlier.digest == self._digests[id]:
            with suppress(ValueError):
                return [int(value) for value in earlier.public]
        return None

    async def _skip(self, id: str, kind: str, circuit: str, result: Encoded) -> None:
        report = JobReport(
            id=id,
            state=State.DONE,
            proof=result.proof,
            public=result.public,
            kind=kind,
            circuit=circuit,
            key_id=self._engine.catalog.key_id(circuit),
            digest=self._digests[id],
            dev=self._engine.catalog.has_dev_key(circuit),
        )
        await asyncio.to_thread(self._folder.write_public, report)
        earlier = self._folder.earlier.get(id)
        if not earlier or (earlier.proof, earlier.dev) != (report.proof, report.dev):
            self._folder.append(report)
        self._on_result(msgspec.structs.replace(report, note=SKIPPED))

    async def _submit(self, id: str, request: Request, payload: Payload) -> None:
        if (earlier := self._folder.earlier.get(id)) and earlier.digest != self._digests[id]:
            # Its files are for another payload, and must not pass for this one's should this one fail.
            self._folder.set_aside(id)
        await self._engine.take(request, None, hashed=payload)
        self._start(self._proving, request, self._collect(id))

    async def _collect(self, id: str) -> None:
        """Results that end together share a thread and a sync, with the task of the first."""
        report = await self._engine.result(id)
        self._unwritten.append(report)
        if len(self._unwritten) == 1:
            await asyncio.sleep(_LINGER_SECONDS)
            reports, self._unwritten = self._unwritten, []
            self._record(*await asyncio.to_thread(self._folder.write_files, reports))

    def _start(
        self, tasks: dict[asyncio.Task[None], int], request: Request, work: Coroutine[Any, Any, None]
    ) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._held_bytes -= tasks.pop(task)
            self._changes.announce()

        task = self._group.create_task(work, name=request.id)
        tasks[task] = sum(map(len, request.inline))
        self._held_bytes += tasks[task]
        task.add_done_callback(ended)

    @contextmanager
    def _failing_alone(self, id: str) -> Iterator[None]:
        """An error becomes the job's result. A job that a drain refuses is left for the next run."""
        try:
            yield
        except UnavailableError:
            pass
        except CuzkError as error:
            self._record_failure(id, error)

    def _refuse(self, id: str, error: InputError) -> None:
        # A repeated id must not displace the result of the job that has it.
        id = f"{id[:100]}.repeat-{self.jobs + 1}" if id in self._digests else id
        self._digests[id] = None
        self._record_failure(id, error)

    def _record_failure(self, id: str, error: CuzkError) -> None:
        dev = self._engine.settings.dev
        self._record(JobReport(id=id, state=State.FAILED, error=str(error), fault="input", dev=dev))

    def _record(self, *reports: JobReport) -> None:
        self._folder.append(*reports)
        for report in reports:
            self._on_result(report)
