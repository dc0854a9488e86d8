"""The forms in which a program can give a job."""

import os
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from engine.circom.signals import quoted
from engine.errors import InputError
from engine.jobs.requests import Request, read_request, split_document, to_request

Job = str | os.PathLike[str] | Mapping[str, Any] | Request
"""A file that `cuzk prove` would take, a job document, or what `read_job` made of either."""

_Bytes = bytes | bytearray | memoryview


def read_job(job: Job) -> Request:
    """Checks a job. Its relative paths start from its file's folder, or else from the working folder."""
    if isinstance(job, Request):
        return job
    if not isinstance(job, Mapping):
        return read_request(Path(job))
    # JSON would turn bare bytes into text, which would be taken for a path and quoted in an error.
    if isinstance(inputs := job.get("inputs"), list | tuple) and any(isinstance(i, _Bytes) for i in inputs):
        raise InputError('inputs: give bytes as {"base64": data}')
    # The document goes through JSON, so that it has the same checks and digest as in a file or a message.
    document = split_document(to_json(job))
    if isinstance(signals := job.get("signals"), Mapping):
        for name, value in signals.items():
            _refuse_misread(str(name), value)
    return to_request(document, Path.cwd())


def _refuse_misread(signal: str, value: object) -> None:
    """JSON would give a set some order, and turn bytes into base64, which can spell another number."""
    pending = [value]
    while pending:
        if isinstance(value := pending.pop(), int | str):
            continue
        if isinstance(value, _Bytes):
            raise InputError(f"signals: the signal {quoted(signal)} has bytes. Give numbers")
        if isinstance(value, Set):
            raise InputError(f"signals: the signal {quoted(signal)} has a set. Give a list, in order")
        if isinstance(value, Mapping):
            pending.extend(value.values())
        elif isinstance(value, list | tuple):
            pending.extend(value)
        elif isinstance(value, np.ndarray):
            pending.append(value.tolist())


def to_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=_as_builtin)
    except (ValueError, TypeError, RecursionError) as error:
        # The error's own message could quote a private value.
        raise InputError(f"a value cannot be written as JSON: {type(error).__name__}") from None


def _as_builtin(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise InputError(f"a job document cannot hold a value of type {type(value).__name__}")
