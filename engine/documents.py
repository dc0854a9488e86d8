"""Reading JSON into typed structures."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from engine.errors import InputError

T = TypeVar("T")

_OFFSET = re.compile(r"\(byte (\d+)\)$")


def parse_json(data: bytes | msgspec.Raw, kind: type[T], hook: Callable[[type, Any], Any] | None = None) -> T:
    """Errors say where the fault is, and quote no value."""
    try:
        text = str(data, "utf-8-sig")
        return msgspec.json.decode(text, type=kind, dec_hook=hook)
    except UnicodeDecodeError as error:
        raise InputError(f"not JSON text in UTF-8 {_place(error.object, error.start)}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except msgspec.DecodeError as error:
        if str(error) == "Input data was truncated":
            raise InputError(
                "the JSON is cut short" + ": there is none" * (not text or text.isspace())
            ) from None
        raise InputError(_OFFSET.sub(lambda at: _place(text.encode(), int(at[1])), str(error))) from None


def _place(data: bytes, offset: int) -> str:
    """As an editor counts. Text with no line break may be one line of a batch, whose reader knows which."""
    line, start = data.count(b"\n", 0, offset) + 1, data.rfind(b"\n", 0, offset) + 1
    column = len(data[start:offset].decode(errors="ignore")) + 1
    return f"(line {line}, column {column})" if b"\n" in data else f"(column {column})"
