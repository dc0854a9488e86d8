"""The digest that is published for a job, and from which its default id is made.

A plain hash of a private input would let anyone who reads it test guesses at that input. So for a kind
whose inputs are private, the payload's hash is hashed again under a secret key.
"""

import hmac
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from engine.catalog import KINDS
from engine.errors import InputError
from engine.files import write_atomically
from engine.jobs.payload import Payload

KEY_FILE_NAME = "digest.key"
_KEY_BYTES = 32
_ID_DIGITS = 16
# A keyed digest is shorter than a plain one, so that what an earlier release wrote can be recognised.
_KEYED_DIGITS, _PLAIN_DIGITS = 32, 64


def has_private_inputs(kind: str | None) -> bool:
    return kind is None or kind not in KINDS or KINDS[kind].has_private_inputs


def user_key_path() -> Path:
    return platformdirs.user_state_path("cuzk") / KEY_FILE_NAME


def default_id(digest: str) -> str:
    return digest[:_ID_DIGITS]


@dataclass(frozen=True)
class Digests:
    """Makes digests under one key, which is a new one unless it is given."""

    key: bytes = field(default_factory=lambda: secrets.token_bytes(_KEY_BYTES), repr=False)

    @classmethod
    def of_user(cls) -> "Digests":
        """With this user's own key, for digests that must outlast a run which has no store on disk.

        Where the key cannot be saved, a new one serves, and only private jobs' default ids differ by run.
        """
        path, new = user_key_path(), cls()
        with suppress(OSError):
            if path.exists():
                if len(key := path.read_bytes()) != _KEY_BYTES:
                    raise InputError(
                        f"{path}: is damaged. Restore it, or remove it, "
                        "after which circom jobs that give no id get new ones and are proved again"
                    )
                return cls(key)
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with write_atomically(path, mode=0o600) as file:
                file.write(new.key)
        return new

    def of(self, payload: Payload) -> str:
        return self.protect(payload.kind, payload.digest())

    def protect(self, kind: str | None, digest: str) -> str:
        """Gives the form that may be published. A digest that has that form already stays as it is."""
        if len(digest) != _PLAIN_DIGITS or not has_private_inputs(kind):
            return digest
        return hmac.digest(self.key, digest.encode(), "sha256").hex()[:_KEYED_DIGITS]
