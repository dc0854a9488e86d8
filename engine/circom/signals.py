"""A circuit's input.json, read as circom's own tools read it, but with no number rounded."""

import json
import re
from collections.abc import Iterator
from typing import Any

from engine.documents import parse_untyped_json
from engine.errors import InputError

MAX_BYTES = 2**24
_LONGEST_NAME = 1000
_NUMBER = re.compile(r"([+-]?)(?:0x([0-9a-f]+)|0o([0-7]+)|0b([01]+)|([0-9]+))", re.IGNORECASE | re.ASCII)
_BASES = (16, 8, 2, 10)
# Python converts a long decimal in quadratic time, and refuses a very long one.
_DIGITS_AT_A_TIME = 500


class _Inexact:
    """Stands for a JSON number with a point or an exponent, which may have been rounded and is refused."""

    def __init__(self, text: str) -> None:
        pass


def parse_exactly(data: bytes) -> Any:
    """Decodes JSON with its integers left as text, so that none is rounded, and refuses a repeated key."""
    if len(data) > MAX_BYTES:
        raise InputError(f"larger than the limit of {MAX_BYTES:,} bytes")
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=_Inexact, parse_constant=str, object_pairs_hook=_to_dict
    )
    return parse_untyped_json(data, decoder)


def read_signals(data: bytes) -> dict[str, list[Any]]:
    """Gives each signal's unparsed values, by index. A bus's fields have names such as `p[0].x`."""
    document = parse_exactly(data)
    if not isinstance(document, dict):
        raise InputError("must be a JSON object with a key for each input signal")
    try:
        return _to_dict([signal for name, value in document.items() for signal in _signals(name, value)])
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None


def to_numbers(name: str, values: list[Any], order: int) -> list[int]:
    return [_to_number(name, at, value, order) for at, value in enumerate(values)]


def quoted(name: str) -> str:
    """No signal or field begins with a digit, so a key that does is data, which may be private."""
    return repr(re.sub(r"(?<![^.])[-+]?\d[^.\[]*", "…", name[:80]))


def _to_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for name, value in pairs:
        if name in found:
            raise InputError(f"{quoted(name)} is given twice")
        found[name] = value
    return found


def _signals(name: str, value: Any) -> Iterator[tuple[str, list[Any]]]:
    if len(name) > _LONGEST_NAME:
        raise InputError(f"the name {quoted(name)}… is longer than the limit of {_LONGEST_NAME:,} characters")
    first = value
    while isinstance(first, list) and first:
        first = first[0]
    if value == {}:
        yield name, []
    elif isinstance(value, dict):
        for field, inner in value.items():
            yield from _signals(f"{name}.{field}", inner)
    elif isinstance(first, dict):
        for index, inner in enumerate(value):
            yield from _signals(f"{name}[{index}]", inner)
    else:
        yield name, _flattened(value, [])


def _flattened(value: Any, into: list[Any]) -> list[Any]:
    if isinstance(value, list):
        for inner in value:
            _flattened(inner, into)
    else:
        into.append(value)
    return into


def _to_number(name: str, at: int, value: Any, order: int) -> int:
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, str) and len(value) <= _DIGITS_AT_A_TIME and value.isascii() and value.isdigit():
        return int(value) % order
    if not (match := isinstance(value, str) and _NUMBER.fullmatch(value.strip())):
        fault = (
            "has a point or an exponent. Write out all its digits"
            if isinstance(value, _Inexact)
            else "is not an integer"
        )
        raise InputError(f"value {at:,} of the signal {quoted(name)} {fault}")
    base, digits = next(
        (base, digits) for base, digits in zip(_BASES, match.groups()[1:], strict=True) if digits
    )
    number = 0
    for start in range(0, len(digits), _DIGITS_AT_A_TIME):
        part = digits[start : start + _DIGITS_AT_A_TIME]
        number = (number * base ** len(part) + int(part, base)) % order
    return -number % order if match[1] == "-" else number
