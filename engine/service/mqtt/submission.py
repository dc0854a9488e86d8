"""The message by which a client submits a job, and how it knows the node's answer."""

import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from msgspec import structs

from engine.documents import parse_json
from engine.errors import InputError, about
from engine.files import read_at_most
from engine.jobs.digests import default_id, has_private_inputs
from engine.jobs.messages import JobReport, State
from engine.jobs.payload import hash_inputs
from engine.jobs.requests import MAX_INPUT_BYTES, Inline, Request, as_text, to_document
from engine.service.mqtt.protocol import MAX_MESSAGE_BYTES, Reply

_BY_PATH = "The inputs are too large for a message, so the node was given their paths"


@dataclass(frozen=True)
class Submission:
    """A job as it is sent."""

    document: bytes = field(repr=False)
    id: str | None
    digest: str | None
    """None for a job with private inputs, whose digest only the node can make, and for one by path."""
    token: str | None
    """Set if the node is asked to answer on `replies`, since its answer could not be told by the digest."""
    is_by_path: bool
    size: int
    """The bytes that the node must read before it answers."""

    @classmethod
    def of(cls, request: Request) -> Self:
        """This reads and hashes the inputs that go inline, so call it on a thread."""
        if (size := _size_of_files(request)) * 4 // 3 > MAX_MESSAGE_BYTES:
            return cls._by_path(request, size)
        payload = hash_inputs(request, None)
        digest = None if has_private_inputs(request.kind) else payload.digest()
        request = replace(request, id=request.id or (default_id(digest) if digest else None))
        token, size = None if digest else secrets.token_hex(8), payload.size * 4 // 3
        if size <= MAX_MESSAGE_BYTES:
            document = to_document(replace(request, inputs=list(map(_inline, request.inputs))), token)
            if (size := len(document)) <= MAX_MESSAGE_BYTES:
                return cls(document, request.id, digest, token, is_by_path=False, size=size)
        # Without a digest, nothing would show that the node had found other files at these paths.
        if digest and not request.inline:
            return cls._by_path(request, payload.size)
        raise InputError(f"the job makes a message of {size:,} bytes, and the limit is {MAX_MESSAGE_BYTES:,}")

    @classmethod
    def _by_path(cls, request: Request, size: int) -> Self:
        paths = [Path(as_text(item.resolve())) for item in request.inputs if isinstance(item, Path)]
        document = to_document(replace(request, inputs=list(paths)), token := secrets.token_hex(8))
        return cls(document, request.id, None, token, is_by_path=True, size=size)

    @property
    def answer_topic(self) -> str:
        return "replies" if self.token else f"jobs/{self.id}"

    def read_answer(self, message: bytes) -> JobReport | None:
        """Gives None for a message that is about another job."""
        if self.token:
            reply = parse_json(message, Reply)
            return next(iter(reply.jobs), None) if reply.request == self.token else None
        report = parse_json(message, JobReport)
        # Others may use the same id, and an earlier run of this job may have failed.
        is_ours = report.digest in (self.digest, None) and report.state not in (State.FAILED, State.CANCELLED)
        return report if is_ours else None


def checked_by_path(answer: JobReport, own_digest: str) -> JobReport:
    """A path may lead to another file on the node's host, whose proof must not pass for this job's."""
    if answer.state == State.REFUSED:
        return structs.replace(answer, error=f"{answer.error}. {_BY_PATH}")
    if answer.digest != own_digest:
        raise InputError(f"{_BY_PATH}. It found other contents there, and made them the job {answer.id}")
    return answer


def digest_of(request: Request) -> str:
    return hash_inputs(request, None).digest()


def _size_of_files(request: Request) -> int:
    """0 unless the inputs are all files that may go by path. Hashing them then says what is wrong."""
    files = [item for item in request.inputs if isinstance(item, Path) and os.access(item, os.R_OK)]
    if has_private_inputs(request.kind) or len(files) < len(request.inputs):
        return 0
    with suppress(OSError):
        if (
            all(map(Path.is_file, files))
            and (size := sum(f.stat().st_size for f in files)) <= MAX_INPUT_BYTES
        ):
            return size
    return 0


def _inline(item: Path | Inline) -> Inline:
    if isinstance(item, Inline):
        return item
    with about(item):
        return Inline(read_at_most(item, MAX_INPUT_BYTES), as_text(item))
