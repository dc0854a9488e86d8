"""Downloading a large file over HTTP, from wherever the last attempt stopped."""

import os
import re
import shutil
import ssl
import time
from collections.abc import Callable
from io import BufferedIOBase
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

import httpx

from engine.errors import CuzkError

PAUSES = (1.0, 2.0, 5.0, 15.0, 30.0)
"""Seconds between attempts. An attempt that gets further than any before it starts this series again."""
SILENCE_SECONDS = 60.0
_WORTH_RETRYING = (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS)


class DownloadError(CuzkError):
    """A file could not be downloaded."""


class ServerError(DownloadError):
    """The server or the network is at fault, and not the disk, so another server may do better."""


class _InterruptedError(Exception):
    """One attempt failed in a way that the next may not."""


def download(url: str, path: Path, progress: Callable[[int, int], None]) -> None:
    """Adds to `path` what it lacks. After any failure, what has arrived stays there."""
    try:
        # Filecoin's folder is in /var/tmp, where anyone could have left a link.
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW, 0o666)) as file:
            try:
                _retry(url, path, file, progress)
            except BaseException:
                # An empty file would be listed as a download that has begun.
                if not file.tell():
                    path.unlink()
                raise
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise DownloadError(f"{path}: {error.strerror}") from None


def _retry(url: str, path: Path, file: BufferedIOBase, progress: Callable[[int, int], None]) -> None:
    furthest, pauses = file.tell(), iter(PAUSES)
    while True:
        try:
            return _attempt(url, path, file, progress)
        except httpx.RemoteProtocolError:
            cause = "the connection was cut, or does not speak HTTP"
        except (_InterruptedError, httpx.RequestError, httpx.InvalidURL) as error:
            cause = str(error) or type(error).__name__
        if file.tell() > furthest:
            furthest, pauses = file.tell(), iter(PAUSES)
        if (pause := next(pauses, None)) is None:
            kept = f". The {file.tell():,} bytes so far are kept for the next try" if file.tell() else ""
            raise ServerError(f"{url}: {cause}{kept}")
        time.sleep(pause)


def _attempt(url: str, path: Path, file: BufferedIOBase, progress: Callable[[int, int], None]) -> None:
    headers = {"Range": f"bytes={file.tell()}-", "Accept-Encoding": "identity", "User-Agent": "cuzk"}
    with _client(httpx.URL(url)) as client, client.stream("GET", url, headers=headers) as response:
        if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            # The file has nothing past what is here already.
            return
        if response.is_server_error or response.status_code in _WORTH_RETRYING:
            raise _InterruptedError(f"the server answered {response.status_code}")
        if not response.is_success:
            raise ServerError(f"{url}: the server answered {response.status_code}")
        start, total = _extent(url, response, file.tell())
        file.truncate(file.seek(start))
        if total is not None and total - start > (free := shutil.disk_usage(path.parent).free):
            raise DownloadError(f"{path}: needs {total - start:,} more bytes, and the disk has {free:,} free")
        for chunk in response.iter_raw():
            file.write(chunk)
            progress(file.tell(), total or 2 * file.tell())
    if total is not None and file.tell() < total:
        raise _InterruptedError("the connection was cut")


def _client(url: httpx.URL) -> httpx.Client:
    """A client that trusts the system's certificates, and uses the environment's proxy for this URL.

    The standard library picks the proxy, because httpx fails on variables that do not concern the URL, such
    as a SOCKS `all_proxy`, or an IPv6 range in `no_proxy`.
    """
    proxy = None if proxy_bypass(url.netloc.decode()) else getproxies().get(url.scheme)
    try:
        return httpx.Client(
            proxy=f"http://{proxy}" if proxy and "://" not in proxy else proxy,
            trust_env=False,
            verify=ssl.create_default_context(),
            timeout=SILENCE_SECONDS,
            follow_redirects=True,
        )
    except (ValueError, ImportError, httpx.InvalidURL):
        # The value is not quoted, since it may hold a password.
        raise DownloadError(f"{url.scheme}_proxy: must be a URL such as http://proxy:3128") from None


def _extent(url: str, response: httpx.Response, held: int) -> tuple[int, int | None]:
    """Where in the file the body starts, and the file's size. A server may ignore the range asked for."""
    if response.status_code != httpx.codes.PARTIAL_CONTENT:
        length = response.headers.get("Content-Length")
        return 0, None if length is None else int(length)
    extent = re.fullmatch(r"bytes (\d{1,19})-\d+/(\d{1,19}|\*)", response.headers.get("Content-Range", ""))
    if not extent or int(extent[1]) > held:
        raise ServerError(f"{url}: the server sent another part of the file than was asked for")
    return int(extent[1]), None if extent[2] == "*" else int(extent[2])
