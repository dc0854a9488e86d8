"""Input past each stated limit. A test holds these to a memory cap, and a benchmark to a second."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fuzz.caps import memory_cap
from fuzz.targets import MOST_BYTES, idle_engine

from engine.config import load_settings
from engine.errors import InputError
from engine.files import read_at_most
from engine.jobs.payload import task_of
from engine.jobs.requests import MAX_DOCUMENT_BYTES, MAX_INPUT_BYTES, MAX_INPUTS, read_request
from engine.service.batch_folder import MAX_PROOF_BYTES
from engine.service.batch_list import MAX_LINE_BYTES, read_jobs
from engine.service.damocles.pipes import LineReader
from engine.service.damocles.tasks import UpdateTask
from engine.service.lotus.api_info import parse_api_info
from engine.service.lotus.miner import parse_response
from engine.service.lotus.protocol import parse_request
from engine.service.mqtt.protocol import MAX_MESSAGE_BYTES
from engine.service.mqtt.responder import Responder

FLOOD = 2**24
"""Bytes of one thing repeated. A few copies fit under the cap, and an object for each repeat does not."""


@dataclass(frozen=True)
class Excess:
    make: Callable[[Path], object]
    """Writes or builds it, given a path in an empty folder."""
    read: Callable[[object], object]
    cause: str

    def refuse(self, folder):
        """The error, and the seconds that it took."""
        made = self.make(folder / "excess")
        idle_engine()
        with memory_cap(MOST_BYTES):
            start = time.perf_counter()
            try:
                self.read(made)
            except InputError as error:
                return str(error), time.perf_counter() - start
        raise AssertionError("it was not refused")


def sparse(size):
    def make(path):
        path.touch()
        os.truncate(path, size)
        return path

    return make


def text(start, repeated="", end="", times=None):
    def make(path):
        path.write_text(start + repeated * (times or FLOOD // len(repeated)) + end)
        return path

    return make


def job_of_files(*sizes):
    def make(path):
        names = [f'"{sparse(size)(path.with_name(str(number))).name}"' for number, size in enumerate(sizes)]
        path.write_text(f'{{"kind": "porep", "inputs": [{", ".join(names)}]}}')
        return path

    return make


def read_task(path):
    return task_of(read_request(path))


def answered_by(method, *arguments):
    def read(message):
        (engine, loop, _), sent = idle_engine(), []
        loop.run_until_complete(method(Responder(engine, sent.append), message, *arguments))
        raise InputError(sent[0].error)

    return read


def read_update(path):
    with path.open("rb") as file:
        UpdateTask.parse(LineReader(file, UpdateTask.max_line_bytes).read())


_JOB = '{"kind": "porep", "inputs": ["a"'
_C1 = '{"vanilla_proofs": {"StackedDrg2KiBV1": ['
_SECTOR = '{"sector": 1, "ticket": "", "comm_d": "", "comm_r": ""}'
_SECTORS = '{"kind": "aggregate", "registered_proof": 5, "miner": 1, "sectors": ['
EXCESSES = {
    "job file": Excess(
        sparse(MAX_DOCUMENT_BYTES + 1), read_request, "larger than the limit of 1,073,741,824"
    ),
    "batch line": Excess(
        sparse(MAX_LINE_BYTES + 1), lambda path: list(read_jobs(path)), "line 1 is longer than the limit"
    ),
    "one input": Excess(job_of_files(MAX_INPUT_BYTES + 1), read_task, "inputs larger than the limit"),
    "inputs together": Excess(job_of_files(MAX_INPUT_BYTES, 1), read_task, "inputs larger than the limit"),
    "one input too many": Excess(text(_JOB, ',"a"', "]}", MAX_INPUTS), read_request, "from 1 to 10,000"),
    "millions of inputs": Excess(text(_JOB, ',"ab"', "]}"), read_request, "more than the limit of 10,000"),
    "path": Excess(text(_JOB + ',"', "a", '"]}'), read_request, "not a path"),
    "id": Excess(text(_JOB + '], "id": "', "a", '"}', 129), read_request, "up to 128 letters"),
    "field": Excess(
        text(_JOB + '], "miner": [', "[],", "0]}"), read_request, "longer than the limit of 4,096"
    ),
    "nesting": Excess(text(_JOB + ",", "["), read_request, "nested too deeply"),
    "millions of fields": Excess(text("{", '"a":0,', '"b":0}'), read_request, "limit of 100 fields"),
    "millions of partitions": Excess(text(_C1, "[],", "[]]}}"), read_task, "at most length 256"),
    "millions of challenges": Excess(text(_C1 + "[", "0,", "0]]}}"), read_task, "at most length 64"),
    "list of sectors": Excess(text(_SECTORS, " ", "]}"), read_task, "sectors larger than the limit"),
    "sectors": Excess(
        text(_SECTORS, _SECTOR + ",", _SECTOR + "]}", 200_000), read_task, "at most 16,384 sectors"
    ),
    "millions of empty sectors": Excess(
        text(_SECTORS, "{},", "{}]}", FLOOD // 4), read_task, "missing required field"
    ),
    "MQTT job": Excess(
        lambda _: bytes(MAX_MESSAGE_BYTES + 1), answered_by(Responder.submit, 0), "larger than the limit"
    ),
    "MQTT order": Excess(lambda _: bytes(MAX_MESSAGE_BYTES), answered_by(Responder.control), "at most 4,096"),
    "damocles line": Excess(sparse(2**40), read_update, "longer than the limit of 67,108,864"),
    "millions of vanilla proofs": Excess(
        text('{"task": {"vannilla_proofs": [', "[],", "[]]}}"), read_update, "limit of 64 arrays"
    ),
    "Lotus values": Excess(lambda _: b'{"params": [' + b"0," * FLOOD, parse_request, "limit of 256 values"),
    "Lotus nesting": Excess(lambda _: b'{"params": ' + b"[" * FLOOD, parse_request, "nested too deeply"),
    "Lotus method": Excess(lambda _: b'{"method": "%s"}' % (b"a" * FLOOD), parse_request, "length <= 128"),
    "Lotus response": Excess(
        lambda _: bytes(FLOOD), lambda body: parse_response("Session", 200, body, str), "limit of 65,536"
    ),
    "MINER_API_INFO": Excess(lambda _: "a" * FLOOD, parse_api_info, "longer than the limit of 4,096"),
    "config file": Excess(sparse(2**40), load_settings, "larger than the limit of 1,048,576"),
    "endless config": Excess(
        lambda _: Path("/dev/zero"), load_settings, "larger than the limit of 1,048,576"
    ),
    "proof file": Excess(
        sparse(2**40), lambda path: read_at_most(path, MAX_PROOF_BYTES), "larger than the limit"
    ),
}
