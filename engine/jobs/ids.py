"""What a job's id may be. It goes into topics and file names, so the rule is strict."""

import hashlib
import re
import secrets

ID_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
ID_RULE = "must be text of up to 128 letters, digits, '.', '_' or '-', with a letter or digit first"
READABLE_CHARACTERS = 80
"""How much of a gRPC request's id goes into its job's."""
_CALL_PREFIX, _CALL_BYTES = "call-", 12


def is_id(text: object) -> bool:
    return isinstance(text, str) and ID_PATTERN.fullmatch(text) is not None


def new_call_id() -> str:
    """The id of a transient job."""
    return _CALL_PREFIX + secrets.token_hex(_CALL_BYTES)


def is_call_id(id: str) -> bool:
    return id.startswith(_CALL_PREFIX) and len(id) == len(_CALL_PREFIX) + 2 * _CALL_BYTES


def id_for_request(request_id: str, digest: str) -> str:
    """The id of a job from gRPC. Curio's own have spaces and brackets, and come again with other payloads."""
    return request_prefix(request_id) + hashlib.sha256((digest + request_id).encode()).hexdigest()[:24]


def request_prefix(request_id: str) -> str:
    """How the id of every job with this request id begins."""
    return ("-".join(re.findall("[A-Za-z0-9]+", request_id[:READABLE_CHARACTERS])) or "job") + "."
