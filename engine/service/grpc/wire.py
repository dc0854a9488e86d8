"""A long `vanilla_proof` in an encoded request. protobuf would copy it twice, with the GIL held."""

from collections.abc import Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from engine.jobs.hashing import Hashes
from engine.service.grpc.schema import Message, message_classes

DETACHED_FROM_BYTES = 2**20
_SUBMIT, _PROVE = (message_classes(method)[0] for method in ("SubmitProof", "Prove"))
_PROOF_FIELD = _SUBMIT.DESCRIPTOR.fields_by_name["vanilla_proof"].number
_PATHS = {_SUBMIT: [_PROOF_FIELD], _PROVE: [_PROVE.DESCRIPTOR.fields_by_name["submit"].number, _PROOF_FIELD]}
_VARINT, _LENGTH_DELIMITED = 0, 2
_LONGEST_VARINT, _MOST_FIELDS = 10, 32


class Detached:
    """Reads as a SubmitProofRequest. A real one would copy `vanilla_proof` at each use."""

    def __init__(
        self, request: Message, vanilla_proof: bytes | memoryview, hashes: Hashes | None = None
    ) -> None:
        self._request, self.vanilla_proof, self.hashes = request, vanilla_proof, hashes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._request, name)


def decode_request(request_class: Any, data: bytes) -> Message:
    """As the class's `FromString`, but a long `vanilla_proof` is a view of `data`."""
    path = _PATHS.get(request_class) if len(data) >= DETACHED_FROM_BYTES else None
    if not path or not (taken := _take_field(memoryview(data), path)):
        return request_class.FromString(data)
    request, proof = request_class.FromString(taken[0]), taken[1]
    if request_class is _PROVE:
        return SimpleNamespace(submit=Detached(request.submit, proof))
    return Detached(request, proof)


def with_vanilla_proof(submit: bytes, proof: bytes | memoryview) -> bytes:
    """An encoded SubmitProofRequest, with that field added."""
    return b"".join([submit, _field_start(_PROOF_FIELD, len(proof)), proof])


def _take_field(message: memoryview, path: Sequence[int]) -> tuple[bytes, memoryview] | None:
    """The message without a field of bytes, and that field. `path` has the numbers that lead to it.

    Gives None for anything unusual, such as a field that comes twice, so that protobuf judges it.
    """
    with suppress(ValueError):
        ((start, content, end),) = _places(message, path[0])
        rest = bytes(message[:start]) + bytes(message[end:])
        if len(path) == 1:
            return rest, message[content:end]
        if inner := _take_field(message[content:end], path[1:]):
            return rest + _field_start(path[0], len(inner[0])) + inner[0], inner[1]
    return None


def _places(message: memoryview, number: int) -> list[tuple[int, int, int]]:
    """Where each field with this number starts, where its content does, and where it ends."""
    places, end = [], 0
    for _ in range(_MOST_FIELDS):
        tag, after_tag = _varint(message, start := end)
        value, content = _varint(message, after_tag)
        end = content if tag & 7 == _VARINT else content + value
        if tag & 7 not in (_VARINT, _LENGTH_DELIMITED) or end > len(message):
            break
        if tag == number << 3 | _LENGTH_DELIMITED:
            places.append((start, content, end))
        if end == len(message):
            return places
    raise ValueError("not a short list of numbers and strings")


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    """Its value, and the offset after it."""
    value = 0
    for place, byte in enumerate(message[start : start + _LONGEST_VARINT]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise ValueError("not a varint")


def _field_start(number: int, size: int) -> bytes:
    return _encoded(number << 3 | _LENGTH_DELIMITED) + _encoded(size)


def _encoded(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _encoded(value >> 7)
