"""An engine behind the HTTP API."""

from contextlib import asynccontextmanager

import httpx
from msgspec.structs import replace

from engine.addresses import Tcp
from engine.config import CircuitFiles
from engine.pipeline.engine import Engine
from engine.service.http.api import api_server
from support.circom import (
    BLS12381,
    BN128,
)
from support.engines import (
    PATIENCE,
    settings_for,
)
from support.fakes import scripted

TOKEN = "0123456789abcdef"
PROVE = "/v1/circuits/solvent/prove"
CIRCUITS = {
    "solvent": CircuitFiles(BN128.zkey, BN128.wasm),
    "on-bls": CircuitFiles(BLS12381.zkey, BLS12381.wasm),
}
CONFIG = f'circuits.solvent.zkey = "{BN128.zkey}"\ncircuits.solvent.wasm = "{BN128.wasm}"\n'


@asynccontextmanager
async def serving(folder, classes=None, circuits=CIRCUITS, **given):
    async with (
        Engine(replace(settings_for(folder, backend="cpu", **given), circuits=circuits), classes) as engine,
        api_server(engine, Tcp("127.0.0.1", 0)) as address,
        httpx.AsyncClient(base_url=f"http://{address}", timeout=PATIENCE, trust_env=False) as client,
    ):
        yield engine, client


def script(tag):
    """A body that the fake workers take."""
    return scripted(tag).inline[0]


def failure(response):
    return response.status_code, response.json()["error"]
