"""Reading a batch's jobs from its file or folder, and hashing them, ahead of the engine."""

import asyncio
import codecs
import hashlib
import re
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from dataclasses import replace
from pathlib import Path

from engine.errors import InputError, about
from engine.files import read_lines
from engine.jobs.ids import is_id
from engine.jobs.payload import Payload, hash_inputs, is_quick_to_hash
from engine.jobs.requests import Request, as_text, id_of, read_request, split_document, to_request
from engine.service.batch_folder import PUBLIC_SUFFIX

MAX_LINE_BYTES = 2**27
"""A line's length is known only by reading it, and this much is read in a moment."""
_HASHED_AHEAD = 4
_READ_TOGETHER, _BYTES_READ_TOGETHER = 32, 2**20
_PIPE_SECONDS = 0.05
_NOT_JSON_LINES = (b"[", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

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


async def _read_on_thread(items: Iterator[Item]) -> AsyncGenerator[Item, None]:
    """Small jobs are read several at a time, since going to a thread costs more than reading one."""
    read: deque[Item] = deque()

    def read_some() -> bool:
        """Says whether the list may go on."""
        held = 0
        for count, (name, request) in enumerate(items, 1):
            read.append((name, request))
            held += sum(map(len, request.inline)) if isinstance(request, Request) else 0
            if count == _READ_TOGETHER or held > _BYTES_READ_TOGETHER:
                return True
        return False

    goes_on = True
    while goes_on:
        reading, is_done = asyncio.get_running_loop().run_in_executor(None, read_some), False
        try:
            while not is_done:
                # The jobs that a pipe has given must not wait for its next.
                is_done = bool((await asyncio.wait([reading], timeout=_PIPE_SECONDS))[0])
                while read:
                    yield read.popleft()
            goes_on = reading.result()
        finally:
            reading.cancel()


async def hash_ahead(items: Iterator[Item]) -> AsyncGenerator[tuple[str, Hashed], None]:
    """Gives the jobs in order, hashing several at once, since that can take longer than proving them."""
    ahead: deque[tuple[str, asyncio.Future[Hashed]]] = deque()
    failure = None
    try:
        async for name, request in _read_on_thread(items):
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
