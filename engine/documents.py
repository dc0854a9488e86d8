"""Reading JSON. Errors say where the fault is, and never quote a value, since it may be private."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from engine.errors import InputError

T = TypeVar("T")

_OFFSET = re.compile(r"\(byte (\d+)\)$")


def parse_json(data: bytes | msgspec.Raw, kind: type[T], hook: Callable[[type, Any], Any] | None = None) -> T:
    """Decodes JSON into a typed structure. `hook` builds the types that msgspec does not know."""
    with _decoding(data):
        return msgspec.json.decode(_checked(data), type=kind, dec_hook=hook)


def parse_untyped_json(data: bytes, decoder: json.JSONDecoder) -> Any:
    """Decodes JSON with the standard library, whose hooks can see a number's digits and a repeated key."""
    with _decoding(data):
        return decoder.decode(_text(data))


def without_spaces(data: msgspec.Raw) -> bytes:
    """The same JSON with no white space between its tokens, each of which stays as it was written."""
    with _decoding(data):
        return msgspec.json.format(memoryview(data), indent=-1)


def _checked(data: bytes | msgspec.Raw) -> bytes | msgspec.Raw | str:
    """Copying a large document takes longer than parsing it, so what is known to be text stays as it is.

    A Raw is part of a document that has been checked.
    """
    is_text = isinstance(data, msgspec.Raw) or (data[:1] in (b"{", b"[") and data.isascii())
    return data if is_text else _text(data)


def _text(data: bytes | msgspec.Raw) -> str:
    text = str(data, "utf-8-sig")
    if not text or text.isspace():
        raise InputError("the JSON is cut short: there is none")
    return text


@contextmanager
def _decoding(data: bytes | msgspec.Raw) -> Iterator[None]:
    """Turns either decoder's errors into InputErrors with one wording."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"not JSON text in UTF-8 {_place(error.object, error.start)}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except msgspec.DecodeError as error:
        if str(error) == "Input data was truncated":
            raise InputError("the JSON is cut short") from None
        raise InputError(
            _OFFSET.sub(lambda at: _place(_text(data).encode(), int(at[1])), str(error))
        ) from None
    except json.JSONDecodeError as error:
        text = error.doc
        if error.pos == len(text) or error.msg.startswith("Unterminated"):
            raise InputError("the JSON is cut short") from None
        place = _place(text.encode(), len(text[: error.pos].encode()))
        raise InputError(f"JSON is malformed: {error.msg.removesuffix(' at').lower()} {place}") from None


def _place(data: bytes, offset: int) -> str:
    """The line and column of a byte, as an editor counts them.

    Text with no line break gets only a column: it may be one line of a batch, whose reader knows which.
    """
    line, start = data.count(b"\n", 0, offset) + 1, data.rfind(b"\n", 0, offset) + 1
    column = len(data[start:offset].decode(errors="ignore")) + 1
    return f"(line {line}, column {column})" if b"\n" in data else f"(column {column})"
