"""The service that interfaces.py times, and the commands that it runs beside it."""

import asyncio
import json
import os
import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import aiohttp
import msgspec
from interfaces_inputs import CIRCOM

import cuzk

CUZK = [sys.executable, "-P", "-m", "cuzk_tui"]
_WITH_STAND_INS = f"""
import sys
sys.path.append({str(Path(__file__).absolute().parent)!r})
import interfaces_stand_ins
interfaces_stand_ins.run()
"""
CUZK_WITH_STAND_INS = [sys.executable, "-P", "-c", _WITH_STAND_INS]
_CONFIG = """dev = true
node = "interfaces"
state = "state"
preload_winning = false
{keys}
[jobs]
input_folders = ["."]
[grpc]
listen = "unix://{folder}/service.sock"
allow_dev_proofs = true
max_message = "1GiB"
[http]
listen = "127.0.0.1:0"
[lotus]
listen = "127.0.0.1:0"
[circuits.solvent]
zkey = {zkey}
wasm = {wasm}
"""
_LONGEST_LINE = 2**20
_STOP_SECONDS = 5


class RowError(Exception):
    """A row has no time to show."""


def configure(folder: Path, has_stand_ins: bool) -> None:
    """Points this process and its children at the run's own settings, and at no other service."""
    files = {name: json.dumps(str(CIRCOM / f"solvent.{name}")) for name in ("zkey", "wasm")}
    # The stand-in writes a .vk with no .params, which must not displace one of the user's.
    keys = 'dev_params = "keys"' if has_stand_ins else ""
    (folder / "keys").mkdir()
    (config := folder / "config.toml").write_text(_CONFIG.format(folder=folder, keys=keys, **files))
    for name in [name for name in os.environ if name.startswith("CUZK_") and name != "CUZK_BACKEND"]:
        del os.environ[name]
    os.environ.update(CUZK_CONFIG=str(config), XDG_STATE_HOME=str(folder))


@asynccontextmanager
async def started(*command: str | Path, **options: Any) -> AsyncIterator[Any]:
    pipes = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE}
    process = await asyncio.create_subprocess_exec(*command, limit=_LONGEST_LINE, **pipes | options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), _STOP_SECONDS)


async def output_of(*command: str | Path) -> bytes:
    async with started(*command) as process:
        output, errors = await process.communicate()
    if process.returncode:
        raise RowError(errors.decode().strip()[-400:])
    return output


@dataclass(frozen=True)
class Service:
    """A running service, with the connections by which the benchmark steers it and reads its reports."""

    folder: Path
    client: cuzk.Client
    http: aiohttp.ClientSession

    @property
    def grpc(self) -> str:
        return f"unix://{self.folder}/service.sock"

    async def call(self, method: str, path: str, body: bytes | None = None) -> cuzk.JobReport:
        async with self.http.request(method, f"/v1/{path}", data=body) as response:
            if not response.ok:
                raise RowError(f"{response.status} {await response.text()}")
            return msgspec.json.decode(await response.read(), type=cuzk.JobReport)

    async def cancel_all(self) -> None:
        for job in await self.client.control(cuzk.Control("list")):
            await self.call("DELETE", f"jobs/{job.id}")


@asynccontextmanager
async def open_service(folder: Path, command: list[str], seconds: float) -> AsyncIterator[Service]:
    with (log := folder / "service.log").open("w") as errors:
        async with started(*command, "serve", stdout=errors, stderr=errors) as process:
            try:
                async with asyncio.timeout(seconds):
                    while " Ready" not in (text := log.read_text()):
                        if process.returncode is not None:
                            raise RowError(text)
                        await asyncio.sleep(0.05)
                url = re.findall(r"(http://\S+)/v1", text)[0]
                async with cuzk.connect(cuzk.load_settings()) as client, aiohttp.ClientSession(url) as http:
                    yield Service(folder, client, http)
            finally:
                with suppress(ProcessLookupError, TimeoutError):
                    process.terminate()
                    await asyncio.wait_for(process.wait(), _STOP_SECONDS)
                for line in re.findall(r"(?:WARNING|ERROR) .*", log.read_text())[:10]:
                    print(f"The service's log: {line[:300]}", flush=True)
