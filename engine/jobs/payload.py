"""A job's inputs: where they are kept, and the digest that says whether two jobs are the same."""

import hashlib
import itertools
import os
import re
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from io import BufferedReader
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from engine.catalog import KINDS, Catalog
from engine.config import Settings
from engine.errors import InputError, about
from engine.huge_pages import map_whole
from engine.jobs.hashing import (
    Hashes,
    ReadAt,
    file_reader,
    hash_pieces,
    hash_whole,
    memory_reader,
    read_unchanged,
)
from engine.jobs.requests import MAX_INPUT_BYTES, Inline, Request, as_text
from engine.specs import Source, Task

# Neither base64, nor JSON, nor a number ends in a dot and a short word.
_FILE_NAME = re.compile(r'[^"{]*\.[A-Za-z][A-Za-z0-9]{0,7}')
_QUOTED_ENDING = 12
_MOST_HASHED_AT_ONCE, _MOST_INPUTS_AT_ONCE = 2**18, 16

Folders = Sequence[Path] | None
"""Where a job may name paths. None allows any, for jobs that the local user gives."""


class Input(Struct, omit_defaults=True):
    """Where one input is, and the hash by which a change to it is noticed."""

    name: str
    size: int
    sha256: str
    """Empty for a transient job's input, and for a large one whose digest need not last. No store on disk
    holds such a job."""
    path: bytes | None
    """None for an input that came inline. Those lie in the job's spool file, one after another."""
    pieces: list[str] = []
    """The hashes of a large input's pieces, by which the check is quicker."""


class Payload(Struct):
    """What a job asks to have proved. The job store keeps it, so its fields are part of that format."""

    kind: str
    fields: dict[str, Any]
    inputs: list[Input]
    spool: str | None = None

    @property
    def size(self) -> int:
        return sum(item.size for item in self.inputs)

    def digest(self) -> str:
        """Covers the contents alone, so that a job is the same whether its inputs come by path or inline.

        It would let a reader test guesses at a private input, so publish what `Digests` makes of it.
        """
        described = [
            self.kind,
            KINDS[self.kind].canonical(self.fields),
            [item.sha256 or item.pieces for item in self.inputs],
        ]
        return hashlib.sha256(msgspec.json.encode(described, order="sorted")).hexdigest()


@dataclass(frozen=True)
class JobInputs:
    """All that a worker needs to read a job's inputs."""

    payload: Payload
    spool: Path | bytes = field(repr=False)
    """The folder that holds the payload's spool file, or what such a file would hold."""
    number: int = field(default_factory=itertools.count().__next__)
    """Differs for each, so that a worker can tell the job that it has just parsed from another."""


@dataclass(frozen=True)
class Excerpt:
    """The part of a job's inputs that one partition needs, in a form that can be sent to another host."""

    payload: Payload
    data: bytes = field(repr=False)
    """The payload's inputs, one after another."""


def hash_inputs(request: Request, folders: Folders, must_last: bool = True) -> Payload:
    """Checks the inputs' places and sizes and hashes them. It stores nothing.

    Unless it `must_last`, the digest of a large input is quicker to make, and is not the usual one.
    A transient job has no digest, and its inline inputs stay in memory where nothing changes them.
    """
    _check_sizes(request, folders)
    inputs, room = [], MAX_INPUT_BYTES
    for number, item in enumerate(request.inputs):
        name = (item.name or f"inputs[{number}]") if isinstance(item, Inline) else as_text(item)
        with about(name):
            if isinstance(item, Inline):
                _check_room(len(item.base64), room)
                size, sha256, pieces = (
                    Hashes(len(item.base64), "", [])
                    if request.is_transient
                    else _hash(memory_reader(item.base64), len(item.base64), must_last)
                )
                inputs.append(Input(name, size, sha256, None, pieces))
            else:
                inputs.append(_hash_file(name, item, folders, room, must_last))
        room -= inputs[-1].size
    return Payload(request.kind, request.fields, inputs)


def is_quick_to_hash(request: Request) -> bool:
    """Whether `hash_inputs` takes less time than handing it to a thread would."""
    is_few_inline = len(request.inline) == len(request.inputs) <= _MOST_INPUTS_AT_ONCE
    return is_few_inline and (request.is_transient or sum(map(len, request.inline)) <= _MOST_HASHED_AT_ONCE)


def task_of(request: Request, catalog: Catalog | None = None) -> Task:
    """Parses a local request in this process, without queueing it."""
    payload = hash_inputs(request, None)

    def read(number: int) -> bytes:
        given = request.inputs[number]
        return given.base64 if isinstance(given, Inline) else _read(payload.inputs[number], given, 0)

    return (catalog or Catalog.of(Settings())).task(payload.kind, payload.fields, _Sources(payload, read))


def read_task(catalog: Catalog, payload: Payload, spool: Path | bytes) -> Task:
    return catalog.task(payload.kind, payload.fields, read_inputs(payload, spool))


def read_inputs(payload: Payload, spool: Path | bytes) -> Sequence[Source]:
    spooled = [0, *itertools.accumulate(0 if item.path else item.size for item in payload.inputs)]

    def read(number: int) -> bytes | memoryview:
        if (item := payload.inputs[number]).path:
            return _read(item, Path(os.fsdecode(item.path)), 0)
        if isinstance(spool, bytes):
            return spool[spooled[number] : spooled[number + 1]]
        if item.sha256 or item.pieces:
            return _read(item, spool / (payload.spool or ""), spooled[number])
        # With nothing to check, a transient job's input is used where it lies.
        with (spool / (payload.spool or "")).open("r+b", buffering=0) as file:
            return map_whole(file.fileno())[spooled[number] : spooled[number + 1]].data

    return _Sources(payload, read)


class _Sources(Sequence[Source]):
    """Reads each input when it is first wanted, which for some kinds is not until synthesis."""

    def __init__(self, payload: Payload, read: Callable[[int], bytes | memoryview]) -> None:
        self._inputs, self._read = payload.inputs, read
        self._sources: dict[int, Source] = {}

    def __len__(self) -> int:
        return len(self._inputs)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [self[number] for number in range(len(self))[at]]
        if (at := range(len(self))[at]) not in self._sources:
            self._sources[at] = Source(self._inputs[at].name, self._read(at))
        return self._sources[at]


def _read(item: Input, path: Path, offset: int) -> bytes:
    with about(item.name), _open_regular(path) as file:
        if (
            data := read_unchanged(file.fileno(), offset, Hashes(item.size, item.sha256, item.pieces))
        ) is None:
            raise InputError("has changed since the job was submitted")
        return data


def _check_sizes(request: Request, folders: Folders) -> None:
    """Looks at every size first, so that a gigabyte is not hashed before the job is refused."""
    room = MAX_INPUT_BYTES
    for number, path in enumerate(request.inputs):
        if isinstance(path, Path):
            with about(_name_before_found(request.kind, number, path)):
                _check_folder(Path(os.path.realpath(path)), folders)
                size = path.stat().st_size
            with about(as_text(path)):
                _check_room(size, room)
            room -= size


def _name_before_found(kind: str, number: int, path: Path) -> str:
    """Text that names no file may be the input itself, so only what ends as a file name does is quoted."""
    if _FILE_NAME.fullmatch(text := as_text(path)):
        return text
    name = f'inputs[{number}], which is read as a path since it is not {{"base64": …}}'
    return name if KINDS[kind].has_private_inputs else f"{name}, and ends in {path.name[-_QUOTED_ENDING:]}"


def _hash_file(name: str, path: Path, folders: Folders, room: int, must_last: bool) -> Input:
    _check_folder(Path(os.path.realpath(path)), folders)
    with _open_regular(path) as file:
        # The file that was opened is checked too, in case a link changed in between.
        opened = Path(f"/proc/self/fd/{file.fileno()}").readlink()
        _check_folder(opened, folders)
        _check_room(size := os.fstat(file.fileno()).st_size, room)
        size, sha256, pieces = _hash(file_reader(file.fileno()), size, must_last)
        return Input(name, size, sha256, bytes(opened), pieces)


def _hash(read: ReadAt, size: int, must_last: bool) -> Hashes:
    return hash_whole(read, size) if must_last else hash_pieces(read, size)


def _open_regular(path: Path) -> BufferedReader:
    # Without O_NONBLOCK, opening a pipe would wait for a writer.
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise InputError("is not a regular file")
    return file


def _check_folder(path: Path, folders: Folders) -> None:
    if folders is not None and not any(path.is_relative_to(os.path.realpath(folder)) for folder in folders):
        raise InputError("is outside the folders in jobs.input_folders")


def _check_room(size: int, room: int) -> None:
    if size > room:
        raise InputError(f"makes the job's inputs larger than the limit of {MAX_INPUT_BYTES:,} bytes")
