"""Filecoin's published files: which are here, and fetching the rest from an IPFS gateway."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from engine.download import DownloadError, download
from engine.errors import InputError, about
from engine.filecoin.circuits import CIRCUITS, find_circuit
from engine.filecoin.parameters import PUBLISHED, Parameters, file_digest, locked, move_with_digest
from engine.progress import Progress

USUAL_GATEWAY = "https://proofs.filecoin.io/ipfs/"
GATEWAY_VARIABLE = "IPFS_GATEWAY"


@dataclass(frozen=True)
class PublishedFile:
    circuit: str
    suffix: str
    path: Path
    cid: str
    digest: str

    @property
    def label(self) -> str:
        return f"{self.circuit}.{self.suffix}"

    @property
    def partial(self) -> Path:
        """Where it is until it is whole and checked."""
        return self.path.with_name(f"{self.path.name}.partial")

    def is_present(self) -> bool:
        return os.path.lexists(self.path)

    def is_genuine(self, progress: Progress) -> bool:
        return self._digest_of(self.path, progress) == self.digest

    def fetch(self, gateway: str, progress: Progress, replace: bool = False) -> bool:
        """Says whether it had to. Another file of its name stays, unless `replace`."""
        if self._is_here(progress, replace):
            return False
        progress(waiting := "Waiting for other fetches", 0, 1)
        with locked(self.path.parent):
            progress(waiting, 1, 1)
            if self._is_here(progress, replace):
                return False
            # What an earlier run left may be at fault, and then the gateway deserves a second try.
            tries = 2 if os.path.lexists(self.partial) else 1
            if not any(self._download(gateway + self.cid, progress) for _ in range(tries)):
                raise DownloadError(
                    f"{gateway}{self.cid}: not the published {self.label}, so it is discarded"
                )
            move_with_digest(self.partial, self.path, self.digest)
        return True

    def _is_here(self, progress: Progress, replace: bool) -> bool:
        if not self.is_present():
            return False
        if not (is_genuine := self.path.exists() and self.is_genuine(progress)) and not replace:
            raise InputError(f"{self.path}: is not the published file. To fetch over it, give --replace")
        return is_genuine

    def _download(self, url: str, progress: Progress) -> bool:
        download(url, self.partial, lambda done, total: progress(f"Fetching {self.label}", done, total))
        if not (is_genuine := self._digest_of(self.partial, progress) == self.digest):
            with about(self.partial):
                self.partial.unlink()
        return is_genuine

    def _digest_of(self, path: Path, progress: Progress) -> str:
        return file_digest(path, lambda _, done, total: progress(f"Checking {self.label}", done, total))


def published_files(folder: Path | None, names: Iterable[str], vk_only: bool = False) -> list[PublishedFile]:
    """Of the circuits or sector sizes named, or of all. The small verifying keys come first."""
    parameters = Parameters.at(folder, dev=False)
    circuits = dict.fromkeys(circuit for name in names for circuit in _circuits(name)) or CIRCUITS
    return [
        PublishedFile(circuit, suffix, parameters.path(circuit, suffix), file.cid, file.digest)
        for circuit in circuits
        for suffix, file in (("vk", PUBLISHED[circuit].vk), ("params", PUBLISHED[circuit].params))
        if suffix == "vk" or not vk_only
    ]


def choose_gateway(configured: str | None) -> str:
    """A URL to which a content id can be appended."""
    url = configured or os.environ.get(GATEWAY_VARIABLE) or USUAL_GATEWAY
    if not _is_plain_url(url):
        # The URL is not quoted, since it may hold a password.
        raise InputError(
            f"{'gateway' if configured else GATEWAY_VARIABLE}: must be a URL such as {USUAL_GATEWAY}, "
            "with no user or query"
        )
    return url.removesuffix("/") + "/"


def _is_plain_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_server = parts.hostname and parts.hostname.encode("idna") and parts.port != 0
    except ValueError:
        return False
    is_plain = re.fullmatch(r"[!-~]+", url) and not re.search("[@?#]", url)
    return bool(has_server and is_plain and parts.scheme in ("http", "https"))


def _circuits(name: str) -> list[str]:
    sized = [key for key, c in CIRCUITS.items() if name.lower() in (c.size.name, c.size.label.lower())]
    if not sized:
        find_circuit(name)
    return sized or [name]
