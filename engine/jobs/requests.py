"""Reading and writing job documents, which are the same in a file, a line of a batch and a message.

A document is split into raw fields, and each is sized before it is decoded. Decoding it straight into a
tagged msgspec struct would be shorter, but msgspec builds a list whole before it checks its length: 16 MiB of
inputs take 189 MiB. It would also refuse a kind in another case, and lose the id of a job that it refuses.
"""

import itertools
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from engine.base64_text import decode_base64, lift_base64
from engine.catalog import KINDS
from engine.config import did_you_mean
from engine.documents import parse_json, without_spaces
from engine.errors import InputError, about
from engine.files import read_at_most
from engine.jobs.ids import ID_RULE, is_id
from engine.jobs.messages import Priority
from engine.specs import JobSpec

MAX_INPUTS = 10_000
MAX_INPUT_BYTES = 2**30
"""The limit on the size of all a job's inputs together."""
MAX_DOCUMENT_BYTES = 2**30
ABRIDGED_FROM_BYTES = 2**24
"""A smaller file is always read whole, which takes little time."""
END_BYTES = 4096
"""How much of each end of a larger one is read."""
_LONGEST_FIELD = 4096
_MOST_FIELDS = 100
_SCANNED_AT_ONCE = 2**18
_YEAR_3000 = 32_503_680_000
_JSON_OPENINGS = {"object": b"{", "array": b"["}
_NOT_GIVEN: Any = None


class Inline(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """An input whose bytes are in the job document itself, and not in a file."""

    base64: bytes
    name: Annotated[str, Meta(max_length=_LONGEST_FIELD)] | None = None
    """The name by which errors refer to this input."""

    def __repr__(self) -> str:
        return f"Inline({len(self.base64)} bytes)"


class _InlineText(Struct, forbid_unknown_fields=True):
    """An `Inline` as it is written. msgspec's own decoder would refuse base64 that has line breaks."""

    base64: str
    name: Annotated[str, Meta(max_length=_LONGEST_FIELD)] | None = None


@dataclass(frozen=True)
class Request:
    """A job as it was submitted, with its fields checked and its inputs not yet read."""

    kind: str
    inputs: list[Path | Inline]
    fields: dict[str, Any] = field(default_factory=dict)
    """The document's fields that only this kind of job has."""
    id: str | None = None
    priority: Priority = _NOT_GIVEN
    """By default, its kind's."""
    deadline: float | None = None
    is_transient: bool = False
    """Set by `Engine.prove_transient`, and never by a document."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "priority", self.priority or default_priority(self.kind))

    @property
    def inline(self) -> list[bytes]:
        return [item.base64 for item in self.inputs if isinstance(item, Inline)]


def default_priority(kind: str) -> Priority:
    return Priority(KINDS.get(kind, JobSpec).default_priority)


class _Key(str):
    """A field's name. msgspec calls a hook to build an unknown type, and our hook counts the fields."""


def split_document(data: bytes) -> dict[str, Raw]:
    """The document's fields, undecoded, so that nothing large or deep is built before it is checked."""
    numbers = itertools.count(1)

    def counted(kind: type, key: str) -> _Key:
        if next(numbers) > _MOST_FIELDS:
            raise InputError(f"has more than the limit of {_MOST_FIELDS} fields")
        return _Key(key)

    return {str(key): value for key, value in parse_json(data, dict[_Key, Raw], counted).items()}


def id_of(document: dict[str, Raw]) -> str | None:
    """The document's id, if it has a usable one."""
    try:
        return found if is_id(found := _short_field(document, "id", Any)) else None
    except InputError:
        return None


def kind_of(document: dict[str, Raw]) -> str | None:
    """The document's kind, if it names one that there is."""
    try:
        return _choice(document, "kind", list(KINDS))
    except InputError:
        return None


def take_token(document: dict[str, Raw]) -> str | None:
    """Removes and gives `request`, the text by which a message's sender recognises the answer to it."""
    token: str | None = _short_field(document, "request", str | None)
    document.pop("request", None)
    return token


def to_request(document: dict[str, Raw], folder: Path) -> Request:
    """Checks a split document, and makes it a request. Relative paths start from `folder`."""
    name = _choice(document, "kind", list(KINDS))
    if name is None:
        raise InputError(f"a job document needs a kind: one of {', '.join(KINDS)}")
    own = KINDS[name].__struct_encode_fields__
    input_field = KINDS[name].input_field
    known = ["id", "kind", "priority", "deadline", "inputs", *filter(None, [input_field]), *own]
    for key in document:
        if key not in known:
            article = "an" if name[0] in "aeiou" else "a"
            raise InputError(f"{article} {name} job has no field {key[:60]!r}. {did_you_mean(key, known)}")
    if _short_field(document, "id", Any) is not None and not id_of(document):
        raise InputError(f"id: {ID_RULE}")
    fields = {key: _short_field(document, key, Any) for key in own if key in document}
    try:
        msgspec.convert(fields, KINDS[name])
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
    priority = Priority(_choice(document, "priority", list(Priority)) or default_priority(name))
    with about("deadline"):
        deadline = to_deadline(_short_field(document, "deadline", float | str | None))
    return Request(name, _inputs(document, folder, KINDS[name]), fields, id_of(document), priority, deadline)


def read_request(path: Path, no_aggregate: bool = False) -> Request:
    """Reads a file that is a job document, or a C1 output, which stands for a PoRep job."""
    if not no_aggregate:
        return _read_request(path)
    if (request := _read_request(path)).kind != "porep":
        raise InputError(
            f"--no-aggregate is for porep jobs, and {as_text(path)} is of the kind {request.kind}"
        )
    return replace(request, fields=request.fields | {"aggregate": False})


def for_verifying(request: Request) -> Request:
    """A request with the same statement, in which a large file may have lost what only a prover needs."""
    inputs = [
        Inline(short, as_text(item))
        if isinstance(item, Path) and (short := _abridged(request.kind, item))
        else item
        for item in request.inputs
    ]
    return replace(request, inputs=inputs)


def _abridged(kind: str, path: Path) -> bytes | None:
    # Whoever then reads the whole file reports what is wrong with it.
    with suppress(OSError):
        if path.is_file() and ABRIDGED_FROM_BYTES <= (size := path.stat().st_size) <= MAX_INPUT_BYTES:
            with path.open("rb") as file:
                head, tail = (os.pread(file.fileno(), END_BYTES, at) for at in (0, size - END_BYTES))
            return KINDS[kind].abridged(head, tail)
    return None


def _read_request(path: Path) -> Request:
    if _abridged("porep", path):
        return Request("porep", [path])
    with about(path):
        data = read_at_most(path, MAX_DOCUMENT_BYTES)
        document = split_document(data)
        own_fields = {"kind", "inputs", *filter(None, (spec.input_field for spec in KINDS.values()))}
        if not own_fields & {key.lower() for key in document}:
            # A pipe cannot be read a second time, so its bytes go into the request.
            return Request("porep", [path if path.is_file() else Inline(data, as_text(path))])
        request = to_request(document, path.parent)
    for number, item in enumerate(request.inputs):
        if isinstance(item, Inline):
            item.name = item.name or f"{as_text(path)}: inputs[{number}]"
    return request


def as_text(path: Path) -> str:
    return bytes(path).decode(errors="backslashreplace")


def to_document(request: Request, token: str | None = None) -> bytes:
    given = {
        "id": request.id,
        "kind": request.kind,
        "priority": request.priority,
        "deadline": request.deadline,
        "request": token,
    }
    inputs = [str(item) if isinstance(item, Path) else item for item in request.inputs]
    return msgspec.json.encode(
        {k: v for k, v in given.items() if v is not None} | request.fields | {"inputs": inputs}
    )


def to_deadline(given: float | str | None) -> float | None:
    if isinstance(given, str):
        try:
            moment = datetime.fromisoformat(given.strip().upper())
        except ValueError:
            raise InputError("must be seconds since 1970, or a time such as 2030-01-31T12:00:00Z") from None
        if moment.tzinfo is None:
            raise InputError("needs a time zone, such as Z or +02:00")
        given = moment.timestamp()
    if given is not None and not 10**9 <= given < _YEAR_3000:
        raise InputError("is not a time in seconds since 1970")
    return given


def _short_field(document: dict[str, Raw], key: str, kind: Any) -> Any:
    """Decodes one field that must be short. It gives None if the document lacks the field."""
    if key not in document:
        return None
    if len(document[key]) > _LONGEST_FIELD:
        raise InputError(f"{key}: longer than the limit of {_LONGEST_FIELD:,} bytes")
    with about(key):
        return parse_json(document[key], kind)


def _choice(document: dict[str, Raw], key: str, choices: list[str]) -> str | None:
    given: str | None = _short_field(document, key, str | None)
    if given is not None and (given := given.strip().lower()) not in choices:
        raise InputError(f"{key}: there is no {given[:60]!r}. {did_you_mean(given, choices)}")
    return given


def _count_commas(raw: Raw) -> int:
    """NumPy counts ten times as fast as `bytes.count`, and needs no copy of the text."""
    text, starts = np.frombuffer(raw, np.uint8), range(0, len(raw), _SCANNED_AT_ONCE)
    return sum(int(np.count_nonzero(text[at : at + _SCANNED_AT_ONCE] == ord(","))) for at in starts)


def _lone_long_input(inputs: Raw) -> Inline | None:
    if lifted := lift_base64(inputs):
        with suppress(InputError):
            (item,) = parse_json(lifted.rest, tuple[Inline])
            return Inline(lifted.value, item.name) if item.base64 == lifted.stand_in else None
    return None


def _inputs(document: dict[str, Raw], folder: Path, spec: type[JobSpec]) -> list[Path | Inline]:
    if (input_field := spec.input_field) and input_field in document:
        if "inputs" in document:
            raise InputError(f"a job document has inputs or {input_field}, and not both")
        raw = document[input_field]
        # A job that is sent again may have been through another JSON writer, and must keep its digest. Text
        # past its limit stays as it is, for its parser to refuse.
        data = without_spaces(raw) if len(raw) <= spec.input_field_limit else bytes(raw)
        if not data.startswith(_JSON_OPENINGS[spec.input_field_type]):
            raise InputError(f"{input_field}: must be a JSON {spec.input_field_type}")
        return [Inline(data, input_field)]
    if "inputs" not in document:
        raise InputError("a job document needs inputs" + (f" or {input_field}" if input_field else ""))
    if lone := _lone_long_input(document["inputs"]):
        return [lone]
    # The commas bound the number of items before any is built. Commas within names only make this stricter.
    if _count_commas(document["inputs"]) > 4 * MAX_INPUTS:
        raise InputError(f"inputs: more than the limit of {MAX_INPUTS:,}")
    with about("inputs"):
        given = parse_json(document["inputs"], list[str | _InlineText])
        if not 0 < len(given) <= MAX_INPUTS:
            raise InputError(f"must have from 1 to {MAX_INPUTS:,} items")
        if any(
            isinstance(item, str) and (not item or "\0" in item or len(item) > _LONGEST_FIELD)
            for item in given
        ):
            raise InputError("has an item that is not a path")
        return [
            folder / item if isinstance(item, str) else Inline(decode_base64(item.base64), item.name)
            for item in given
        ]
