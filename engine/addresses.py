"""The addresses at which a service listens: HOST:PORT, or the path of a Unix socket."""

import os
import re
import socket
import stat
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from engine.errors import InputError, about

_LONGEST_SOCKET_PATH = 107


@dataclass(frozen=True)
class Tcp:
    """A host and a TCP port."""

    host: str
    port: int
    """Port 0 asks the system for any free port."""

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def bind(self) -> socket.socket:
        """A socket that is bound to this address, and does not listen yet."""
        with about(self), ExitStack() as on_failure:
            family, address = self._resolve()
            bound = on_failure.enter_context(socket.socket(family))
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.bind(address)
            on_failure.pop_all()
        return bound

    def check_usable(self) -> None:
        """Raises an InputError if a service could not listen here."""
        self.bind().close()

    def check_free(self) -> None:
        self.check_usable()

    def is_loopback(self) -> bool:
        with about(self):
            return ip_address(self._resolve()[1][0]).is_loopback

    def _resolve(self) -> tuple[socket.AddressFamily, Any]:
        family, *_, address = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)[0]
        return family, address


@dataclass(frozen=True)
class Unix:
    """The path of a Unix socket."""

    path: Path

    def __str__(self) -> str:
        return f"unix://{self.path}"

    def check_usable(self) -> None:
        """Raises an InputError if a service could not listen here. It changes nothing."""
        with about(self), socket.socket(socket.AF_UNIX) as probe:
            if os.path.lexists(self.path):
                if not stat.S_ISSOCK(self.path.lstat().st_mode):
                    raise InputError("exists, and is not a socket")
                probe.setblocking(False)
                with suppress(ConnectionRefusedError):
                    probe.connect(str(self.path))
                    raise InputError("another service is listening there")
            folder = next(parent for parent in self.path.parents if os.path.lexists(parent))
            if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
                verb = "written to" if folder == self.path.parent else "made"
                raise InputError(f"its folder cannot be {verb}")

    def check_free(self) -> None:
        """Makes the folder, and removes a socket that a killed service left behind."""
        self.check_usable()
        with about(self):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.unlink(missing_ok=True)


def parse_tcp(text: str) -> Tcp:
    match = re.fullmatch(
        r"(?:\[([0-9A-Fa-f:.]+)\]|((?:[\w-]{1,63}\.)*[\w-]{1,63})):([0-9]{1,5})", text, re.ASCII
    )
    if not match or int(match[3]) >= 2**16:
        port = text if re.fullmatch("[0-9]{1,4}", text) else 9820
        raise InputError(f"{text[:200]!r} is not HOST:PORT, such as 127.0.0.1:{port}")
    return Tcp(match[1] or match[2], int(match[3]))


def parse_address(text: str) -> Tcp | Unix:
    if text.startswith("/"):
        raise InputError("a socket's path needs unix:// before it, as in unix:///run/curio/cuzk.sock")
    if not text.startswith("unix:"):
        return parse_tcp(text)
    path = text.removeprefix("unix:").removeprefix("//")
    if not path.startswith("/") or not path.isprintable():
        raise InputError("a socket needs an absolute path, as in unix:///run/curio/cuzk.sock")
    if len(path.encode()) > _LONGEST_SOCKET_PATH:
        raise InputError(f"a socket's path has at most {_LONGEST_SOCKET_PATH} bytes")
    return Unix(Path(path))
