"""Downloading a large file over HTTP, from wherever the last attempt stopped."""

import http.client
import os
import re
import shutil
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from io import BufferedIOBase
from pathlib import Path

from engine.errors import CuzkError

PAUSES = (1.0, 2.0, 5.0, 15.0, 30.0)
"""Seconds between attempts. One that gets further than any before it starts these afresh."""
SILENCE_SECONDS = 60.0
_CHUNK_BYTES = 2**20
_WORTH_RETRYING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class DownloadError(CuzkError):
    pass


class _InterruptedError(DownloadError):
    """Another attempt may do better."""


def download(url: str, path: Path, progress: Callable[[int, int], None]) -> None:
    """Adds to `path` what it lacks. After any failure, what has arrived stays there."""
    try:
        # Filecoin's folder is in /var/tmp, where anyone could have left a link.
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW, 0o666)) as file:
            _persist(url, path, file, progress)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise DownloadError(f"{path}: {error.strerror}") from None


def _persist(url: str, path: Path, file: BufferedIOBase, progress: Callable[[int, int], None]) -> None:
    furthest, pauses = file.tell(), iter(PAUSES)
    while True:
        try:
            return _attempt(url, path, file, progress)
        except _InterruptedError as error:
            if file.tell() > furthest:
                furthest, pauses = file.tell(), iter(PAUSES)
            if (pause := next(pauses, None)) is None:
                kept = f". The {file.tell():,} bytes so far are kept for the next try" if file.tell() else ""
                raise DownloadError(f"{url}: {error}{kept}") from None
            time.sleep(pause)


def _attempt(url: str, path: Path, file: BufferedIOBase, progress: Callable[[int, int], None]) -> None:
    if (response := _request(url, file.tell())) is None:
        return
    with response:
        start, total = _extent(url, response, file.tell())
        file.truncate(file.seek(start))
        if total is not None and total - start > (free := shutil.disk_usage(path.parent).free):
            raise DownloadError(f"{path}: needs {total - start:,} more bytes, and the disk has {free:,} free")
        for chunk in _chunks(response):
            file.write(chunk)
            progress(file.tell(), total or 2 * file.tell())
    if total is not None and file.tell() < total:
        raise _InterruptedError("the connection was cut")


def _request(url: str, start: int) -> http.client.HTTPResponse | None:
    """None if the file has nothing from `start` on."""
    request = urllib.request.Request(url, headers={"Range": f"bytes={start}-", "User-Agent": "cuzk"})
    with _on_the_network():
        try:
            response: http.client.HTTPResponse = urllib.request.urlopen(request, timeout=SILENCE_SECONDS)
        except urllib.error.HTTPError as refusal:
            refusal.close()
            if refusal.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return None
            if refusal.code >= HTTPStatus.INTERNAL_SERVER_ERROR or refusal.code in _WORTH_RETRYING:
                raise _InterruptedError(f"the server answered {refusal.code}") from None
            raise DownloadError(f"{url}: the server answered {refusal.code}") from None
    return response


def _extent(url: str, response: http.client.HTTPResponse, held: int) -> tuple[int, int | None]:
    """Where in the file the body starts, and the file's size. A server may ignore the range asked for."""
    if response.status != HTTPStatus.PARTIAL_CONTENT:
        return 0, response.length
    extent = re.fullmatch(r"bytes (\d{1,19})-\d+/(\d{1,19}|\*)", response.headers.get("Content-Range", ""))
    if not extent or int(extent[1]) > held:
        raise DownloadError(f"{url}: the server sent another part of the file than was asked for")
    return int(extent[1]), None if extent[2] == "*" else int(extent[2])


def _chunks(response: http.client.HTTPResponse) -> Iterator[bytes]:
    with _on_the_network():
        while chunk := response.read1(_CHUNK_BYTES):
            yield chunk


@contextmanager
def _on_the_network() -> Iterator[None]:
    """Tells the network's errors from the disk's, which no retry mends."""
    try:
        yield
    except http.client.HTTPException:
        raise _InterruptedError("the connection was cut, or does not speak HTTP") from None
    except OSError as error:
        cause = getattr(error, "reason", error)
        raise _InterruptedError(getattr(cause, "strerror", None) or cause) from None
