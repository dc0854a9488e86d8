"""Proving a file or folder of jobs into a folder of proofs."""

import asyncio
import codecs
import hashlib
import re
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from engine.concurrency.waiting import Changes
from engine.errors import CuzkError, InputError, UnavailableError, about
from engine.files import read_lines
from engine.jobs.digests import default_id
from engine.jobs.ids import is_id
from engine.jobs.messages import JobReport, State
from engine.jobs.payload import Payload, hash_inputs, is_quick_to_hash
from engine.jobs.requests import (
    Request,
    as_text,
    id_of,
    read_request,
    split_document,
    to_request,
)
from engine.pipeline.engine import Engine
from engine.service.batch_folder import PUBLIC_SUFFIX, BatchFolder
from engine.specs import Encoded

MAX_LINE_BYTES = 2**27
"""A line's length is known only by reading it, and this much is read in a moment."""
_HASHED_AHEAD = 4
_MOST_CHECKS = 64
# Inline inputs stay in memory until their jobs end, so a long list is read only as fast as it is proved.
_MOST_HELD_BYTES, _FEWEST_UNFINISHED = 2**28, 4
_NOT_JSON_LINES = (b"[", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
SKIPPED = "An earlier run made this proof, and it verifies."

Item = tuple[str, Request | InputError]
"""A job or why it cannot be read, under the id that it has if it gives none that can be used."""
Hashed = tuple[Request, Payload] | InputError


def read_jobs(source: Path) -> Iterator[Item]:
    """Reads the jobs one at a time, since inline inputs can be large."""
    with about(source):
        yield from _from_folder(source) if source.is_dir() else _from_lines(source)


def _from_folder(folder: Path) -> Iterator[Item]:
    for path in sorted(folder.iterdir()):
        if (
            path.suffix.lower() == ".json"
            and not path.name.startswith(".")
            and not path.name.endswith(PUBLIC_SUFFIX)
            and (path.is_file() or not path.exists())
        ):
            name = _id_for(path)
            try:
                request = read_request(path)
                yield name, replace(request, id=request.id or name)
            except InputError as error:
                yield name, error


def _id_for(path: Path) -> str:
    if is_id(path.stem):
        return path.stem
    tag = hashlib.sha256(bytes(Path(path.name))).hexdigest()[:8]
    return "-".join([*re.findall(r"[A-Za-z0-9]+", path.stem[:50]), tag])


def _from_lines(path: Path) -> Iterator[Item]:
    is_first = True
    for number, line in read_lines(path, MAX_LINE_BYTES):
        # Files that were joined have a byte-order mark on later lines too.
        if not (text := line.removeprefix(codecs.BOM_UTF8).rstrip()):
            continue
        if is_first and (text.lstrip() == b"{" or text.lstrip().startswith(_NOT_JSON_LINES)):
            raise InputError("must be JSON Lines in UTF-8: one whole job document on each line")
        name, is_first = f"line-{number}", False
        try:
            with about(f"{as_text(path)}, line {number}"):
                document = split_document(text)
                name = id_of(document) or name
                item: Request | InputError = to_request(document, path.parent)
        except InputError as error:
            item = error
        yield name, item


def _hash(request: Request | InputError) -> Hashed:
    try:
        return request if isinstance(request, InputError) else (request, hash_inputs(request, None))
    except InputError as error:
        return error


async def _hash_ahead(items: Iterator[Item]) -> AsyncGenerator[tuple[str, Hashed], None]:
    """Gives the jobs in order, hashing several at once, since that can take longer than proving them."""
    ahead: deque[tuple[str, asyncio.Future[Hashed]]] = deque()
    failure = None
    try:
        while item := await asyncio.to_thread(next, items, None):
            name, request = item
            id = name if isinstance(request, InputError) else request.id or name
            if isinstance(request, Request) and not ahead and is_quick_to_hash(request):
                yield id, _hash(request)
                continue
            ahead.append((id, asyncio.get_running_loop().run_in_executor(None, _hash, request)))
            # An inline input is held in memory, so nothing more is read until there is room for it.
            is_held = isinstance(request, Request) and bool(request.inline)
            while ahead and (is_held or len(ahead) >= _HASHED_AHEAD or ahead[0][1].done()):
                yield ahead[0][0], await ahead.popleft()[1]
    except InputError as error:
        failure = error
    for id, hashed in ahead:
        yield id, await hashed
    if failure:
        raise failure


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
        self._changes = Changes()
        self._group = asyncio.TaskGroup()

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
            async with aclosing(_hash_ahead(items)) as jobs:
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
        report = await self._engine.result(id)
        if report.proof:
            try:
                await asyncio.to_thread(self._folder.write_files, report)
            except InputError as error:
                report = msgspec.structs.replace(report, state=State.FAILED, error=str(error))
        self._record(report)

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

    def _record(self, report: JobReport) -> None:
        self._folder.append(report)
        self._on_result(report)
