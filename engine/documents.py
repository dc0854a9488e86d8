"""Reading JSON into typed structures."""

from typing import TypeVar

import msgspec

from engine.errors import InputError

T = TypeVar("T")


def parse_json(data: bytes | msgspec.Raw, kind: type[T]) -> T:
    """Errors say where the fault is, and quote no value."""
    try:
        return msgspec.json.decode(str(data, "utf-8-sig"), type=kind)
    except UnicodeDecodeError:
        raise InputError("not JSON text in UTF-8") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except msgspec.DecodeError as error:
        is_cut = "truncated" in str(error)
        raise InputError("the JSON is cut short" if is_cut else str(error)) from None
