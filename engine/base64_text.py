"""Decoding base64, and above all the one long string that makes up nearly all of some JSON documents.

msgspec passes over such a string once for each level that is parsed, and decodes it a byte at a time.
"""

import secrets
from typing import NamedTuple

import pybase64
from msgspec import Raw

from engine.buffers import large_buffer
from engine.errors import InputError

LIFTED_FROM_BYTES = 2**20
_END_BYTES = 2**13
_DECODED_AT_ONCE = 2**17
_STAND_IN_BYTES = 18


class Lifted(NamedTuple):
    """A document whose long string has been decoded, and replaced by a short random one.

    If `rest` parses, and the wanted field has the value `stand_in`, then `value` is that field's in the whole
    document. In any other case the caller parses the whole, which also gives errors their right places.
    """

    rest: bytes
    stand_in: bytes
    value: bytes


def decode_base64(text: str) -> bytes:
    """Passes over line breaks, which the base64 command writes."""
    try:
        return pybase64.b64decode(text.replace("\r", "").replace("\n", ""), validate=True)
    except ValueError:
        raise InputError("Invalid base64 encoded string") from None


def lift_base64(document: bytes | Raw) -> Lifted | None:
    """Gives None unless the document is large, and all but its two ends is one string of base64."""
    if len(view := memoryview(document)) < LIFTED_FROM_BYTES:
        return None
    start = bytes(view[:_END_BYTES]).rfind(b'"') + 1
    end = len(view) - _END_BYTES + (closing := bytes(view[-_END_BYTES:]).find(b'"'))
    if not start or closing < 0 or (end - start) % 4:
        return None
    try:
        value = _decoded(view[start:end])
    except ValueError:
        return None
    stand_in = secrets.token_bytes(_STAND_IN_BYTES)
    return Lifted(b"".join([view[:start], pybase64.b64encode(stand_in), view[end:]]), stand_in, value)


def _decoded(text: memoryview) -> bytes:
    value = large_buffer(len(text) // 4 * 3)
    for start in range(0, len(text), _DECODED_AT_ONCE):
        if value.tell() != start // 4 * 3:
            raise ValueError("padding before the end")
        value.write(pybase64.b64decode(text[start : start + _DECODED_AT_ONCE], validate=True))
    value.truncate()
    return value.getvalue()
