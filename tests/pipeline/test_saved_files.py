"""Config, job and batch files as people save them: the same result as clean ones, or the cause."""

import codecs
import json
import re

import pytest
from support.tasks import WINDOW, read_job

from engine.config import load_settings
from engine.errors import InputError
from engine.jobs.payload import hash_inputs, task_of
from engine.jobs.requests import read_request
from engine.service.batch_list import read_jobs

FIELDS, INPUTS = read_job(WINDOW.read_bytes())
JOB = FIELDS | {"id": "s-1", "priority": "high", "inputs": ["my proofs/sector 12.bin"]}
CONFIG = 'backend = "cpu"\nparams = "my keys"\n[memory]\nhost = "64GiB"\n'

SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \t\n\n")).encode(),
    "indented": lambda text: re.sub(r"(?m)^", "\t ", text).encode(),
    "no last line break": lambda text: text.rstrip().encode(),
}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "my jobs" / "my proofs").mkdir(parents=True)
    (tmp_path / "my jobs" / JOB["inputs"][0]).write_bytes(INPUTS[0])
    return tmp_path / "my jobs" / "a file"


def meaning(request):
    if isinstance(request, InputError):
        raise request
    return (
        request.id,
        request.priority,
        hash_inputs(request, None).digest(),
        task_of(request).public_inputs(0),
    )


def job(path, data):
    path.write_bytes(data)
    return meaning(read_request(path))


def batch(path, data):
    path.write_bytes(data)
    return [meaning(request) for _, request in read_jobs(path)]


def config(path, data):
    path.write_bytes(data)
    return load_settings(path)


CLEAN = {job: json.dumps(JOB, indent=1) + "\n", batch: (json.dumps(JOB) + "\n") * 2, config: CONFIG}


@pytest.mark.parametrize("read", CLEAN)
@pytest.mark.parametrize("way", SAVED)
def test_the_way_of_saving_changes_nothing(path, read, way):
    assert read(path, SAVED[way](CLEAN[read])) == read(path, CLEAN[read].encode())


@pytest.mark.parametrize("read", [job, batch])
@pytest.mark.parametrize(
    "spelling",
    [
        {"kind": "Window-PoSt", "priority": "HIGH"},
        {"randomness": "0x" + JOB["randomness"]},
        {"randomness": JOB["randomness"].upper()},
    ],
)
def test_the_spelling_of_a_job_changes_nothing(path, read, spelling):
    assert read(path, json.dumps(JOB | spelling).encode()) == read(path, json.dumps(JOB).encode())


@pytest.mark.parametrize(
    ("size", "value"), [("64GiB", 2**36), ("64 GiB", 2**36), ("64gib", 2**36), ("64 GB", 64 * 10**9)]
)
def test_sizes_and_paths_in_a_config(path, size, value):
    settings = config(path, CONFIG.replace("64GiB", size).encode())
    assert (settings.memory.host, settings.params) == (value, path.with_name("my keys"))


def test_batches_that_were_joined(path):
    assert batch(path, CLEAN[batch].encode("utf-8-sig") * 2) == batch(path, CLEAN[batch].encode()) * 2


@pytest.mark.parametrize(
    ("read", "data", "cause"),
    [
        *((read, text.encode("utf-16"), "in UTF-8") for read, text in CLEAN.items()),
        (job, b"", "the JSON is cut short: there is none"),
        (job, b'{\r\n "kind": "porep",\r\n}', "trailing comma in object (line 3, column 1)"),
        (job, codecs.BOM_UTF8 + '{"é😀": 1 "b": 2}\n'.encode(), "expected ',' or '}' (line 1, column 10)"),
        (job, '{\n "inputs": ["é"]}'.encode("latin-1"), "not JSON text in UTF-8 (line 2, column 14)"),
        (job, json.dumps({key.title(): JOB[key] for key in JOB}).encode(), "needs a kind"),
        (batch, b'\n\n  {"kind" "porep"}\r\n', "a file, line 3: JSON is malformed: expected ':' (column 11)"),
        (batch, b"\n" + json.dumps([JOB], indent=1).encode(), "must be JSON Lines"),
        (batch, b"\r\n" + CLEAN[job].encode(), "must be JSON Lines"),
        (config, CONFIG.replace("host", "Host").encode(), "Did you mean memory.host?"),
        (config, CONFIG.replace('"64GiB"', "64 GB").encode(), "(at line 4, column 11)"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_the_cause_is_named(path, read, data, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(path, data)
