"""The parsers that we wrote. Whatever its bytes, each must return or raise an InputError."""

import asyncio
import functools
import io
import json
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from fuzz import lotus
from fuzz.circom import PARSERS
from support.circuits import small_circuit
from support.damocles import request_line, seal_task, update_task
from support.engines import settings_for
from support.paths import SECTOR_2K
from support.sectors import aggregate_job, write_keys
from support.tasks import SNAP, WINDOW, WINNING, job_task, read_job, synthesise

from engine.backends.choice import open_backend
from engine.config import BackendName
from engine.curves import BLS12_381
from engine.errors import InputError, ProofError
from engine.filecoin.aggregation import SealAggregation
from engine.filecoin.circuits import load_circuit
from engine.filecoin.key_files import open_proving_key, read_verifying_key, write_parameters
from engine.filecoin.parameters import Parameters
from engine.groth16.snarkpack.srs import Srs, write_srs
from engine.jobs.payload import hash_inputs
from engine.jobs.requests import split_document, to_document, to_request
from engine.pipeline.engine import Engine
from engine.service.batch_list import read_jobs
from engine.service.damocles.tasks import SealTask, UpdateTask, id_of, response_line
from engine.service.mqtt.protocol import Reply
from engine.service.mqtt.responder import Responder

MOST_BYTES = 2**27
"""What parsing any input made from the seeds may allocate. It is less than any false length."""


@dataclass(frozen=True)
class Target:
    parse: Callable[[bytes], object]
    seeds: Callable[[], list[bytes]]
    """Inputs that it takes, from which the others are made."""


@contextmanager
def as_file(data):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        yield Path(file.name)


def c1(data):
    task = job_task({"kind": "porep"}, [data])
    task.public_inputs(0)
    # Naming a larger sector is no false length: the engine would first find the memory for it.
    if task.circuit_name == "porep-2k":
        task.witness(load_circuit(task.circuit_name), 0)


def c1_seeds():
    bare = SECTOR_2K.read_bytes()
    return [bare, msgspec.json.encode({"SectorSize": 2048, "Phase1Out": bare})]


def vanilla(example):
    fields, inputs = read_job(example.read_bytes())
    return Target(lambda data: synthesise(fields, [data]), lambda: inputs)


@functools.cache
def small_key():
    """A circuit, a back end and the circuit's .params."""
    circuit, backend = small_circuit(), open_backend(BackendName.CPU, BLS12_381)
    with tempfile.TemporaryFile() as file:
        write_parameters(backend, circuit, file)
        file.seek(0)
        return circuit, backend, file.read()


def params(data):
    circuit, backend, _ = small_key()
    with as_file(data) as path:
        key = open_proving_key(path, circuit)
        for name, encoded in key.queries.items():
            key.reader(backend, name)(0, backend.points(key.layout.queries[name].group, len(encoded)))
        return key


def vk(data):
    with as_file(data) as path:
        read_verifying_key(path, small_key()[0].inputs)


@functools.cache
def two_sectors():
    """A job, the folder of its keys, and its aggregate."""
    document, folder = aggregate_job(2), tempfile.TemporaryDirectory()
    keys = write_keys(Path(folder.name), 2)
    return document, folder, _aggregation(keys, document, json.dumps(document["sectors"]).encode()).make(b"")


def _aggregation(keys, document, sectors):
    task = job_task({name: value for name, value in document.items() if name != "sectors"}, [sectors])
    return SealAggregation(Parameters.at(keys, dev=True), task.seals, task.version, task.proofs)


def sectors(data):
    document, folder, _ = two_sectors()
    (aggregation := _aggregation(Path(folder.name), document, data)).prepare()
    aggregation.make(b"")


def aggregate(data):
    """Only the seed itself may verify."""
    document, folder, seed = two_sectors()
    try:
        _aggregation(Path(folder.name), document, json.dumps(document["sectors"]).encode()).verify(data)
    except ProofError as error:
        raise InputError(error) from None
    assert data == seed


def srs(data):
    with as_file(data) as path:
        for group in (BLS12_381.g1, BLS12_381.g2):
            Srs.open(path, 2).powers(group, 4)


def srs_seeds():
    write_srs(file := io.BytesIO(), 2)
    return [file.getvalue()]


def job(data):
    request = to_request(split_document(data), Path("/jobs"))
    assert to_request(split_document(to_document(request)), Path("/jobs")) == request
    # As from the network with no input folders, so that no path is opened.
    hash_inputs(request, []).digest()


def job_seeds():
    common = {"id": "s-1", "priority": "high", "inputs": [{"base64": "AAE=", "name": "a"}]}
    documents = [json.loads(example.read_bytes()) | {"deadline": 2e9} for example in (WINDOW, WINNING, SNAP)]
    documents += [{"kind": "porep", "miner": 1000, "sector": 1, "deadline": "2030-01-31T12:00:00Z"}]
    return [json.dumps(document | common).encode() for document in documents]


def batch(data):
    with as_file(data) as path:
        for _, request in read_jobs(path):
            if isinstance(request, InputError):
                raise request


@functools.cache
def idle_engine():
    """One with its store and no workers, its loop, and the folder that must outlive them."""
    folder, loop = tempfile.TemporaryDirectory(), asyncio.new_event_loop()
    engine = Engine(settings_for(Path(folder.name), backend="cpu"))
    loop.run_until_complete(engine._store.open())
    return engine, loop, folder


def control(data):
    """It answers instead of raising. Only a preload, which waits for a device, may go unanswered."""
    (engine, loop, _), sent = idle_engine(), []

    async def obey():
        await Responder(engine, sent.append).control(data)
        await asyncio.sleep(0)
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    loop.run_until_complete(obey())
    assert len(sent) == 1 or json.loads(data.decode("utf-8-sig"))["action"] == "preload"
    for reply in sent:
        assert msgspec.json.decode(msgspec.json.encode(reply), type=Reply) == reply


def control_seeds():
    orders = [{"action": action} for action in ("list", "pause", "resume", "drain")]
    orders += [
        {"action": action, "id": "s-1", "priority": "low"} for action in ("result", "cancel", "priority")
    ]
    orders += [{"action": action, "circuit": "wpost-2k"} for action in ("preload", "evict")]
    return [json.dumps(order | {"request": "mine"}).encode() for order in orders]


def damocles(kind, task):
    def parse(line):
        try:
            kind.parse(line)
        except InputError as error:
            assert response_line(id_of(line) or 0, error=str(error)).count(b"\n") == 1
            raise

    return Target(parse, lambda: [request_line(1, task())])


TARGETS = {
    "c1": Target(c1, c1_seeds),
    "window-post": vanilla(WINDOW),
    "winning-post": vanilla(WINNING),
    "snap": vanilla(SNAP),
    "params": Target(params, lambda: [small_key()[2]]),
    "vk": Target(vk, lambda: [params(small_key()[2]).verifying_key.encoded]),
    "sectors": Target(sectors, lambda: [json.dumps(two_sectors()[0]["sectors"]).encode()]),
    "aggregate": Target(aggregate, lambda: [two_sectors()[2]]),
    "srs": Target(srs, srs_seeds),
    "job": Target(job, job_seeds),
    "batch": Target(batch, lambda: [b"\n".join(job_seeds())]),
    "control": Target(control, control_seeds),
    "damocles-c2": damocles(SealTask, seal_task),
    "damocles-snap": damocles(UpdateTask, update_task),
    **{name: Target(*parts) for name, parts in PARSERS.items()},
    **{name: Target(*parts) for name, parts in lotus.PARSERS.items()},
}
