"""A large C1 output is known by its ends, and anything else is read whole."""

import pytest
from support.damocles import request_line, seal_task
from support.paths import SECTOR_2K

from engine.errors import InputError
from engine.jobs import requests
from engine.jobs.payload import task_of
from engine.jobs.requests import Request, for_verifying, read_request
from engine.service.damocles import tasks
from engine.service.damocles.tasks import SealTask

C1 = SECTOR_2K.read_bytes().strip()
WITH_BAD_PATHS = C1.replace(b'"encoding_proof"', b"not JSON")


@pytest.fixture(autouse=True)
def every_input_is_large(monkeypatch):
    monkeypatch.setattr(requests, "ABRIDGED_FROM_BYTES", 2**13)
    monkeypatch.setattr(tasks, "LONG_LINE_BYTES", 2**13)


def test_verifying_has_the_same_statement_and_only_proving_reads_the_paths(tmp_path):
    (path := tmp_path / "c1").write_bytes(WITH_BAD_PATHS + b"\n")
    request = read_request(path)
    assert request == Request("porep", [path])
    assert task_of(for_verifying(request)).seal == task_of(read_request(SECTOR_2K)).seal
    with pytest.raises(InputError, match="malformed"):
        task_of(request)


def test_the_statement_is_still_checked():
    with pytest.raises(InputError, match="replica_id is not that of miner 1"):
        task_of(for_verifying(Request("porep", [SECTOR_2K], {"miner": 1, "sector": 1})))


@pytest.mark.parametrize(
    ("data", "cause"),
    [(C1[:-1], "cut short"), (C1[:50_000], "cut short"), (C1 + b"}", "trailing")],
    ids=range(3),
)
def test_a_file_with_another_end_is_refused(tmp_path, data, cause):
    (path := tmp_path / "c1").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_request(path)
    assert for_verifying(request := Request("porep", [path])) == request


def test_damocles_passes_it_on_unread_and_checks_what_surrounds_it():
    line = request_line(3, task := seal_task(WITH_BAD_PATHS, sector=7))
    assert SealTask.parse(line) == (3, SealTask(5, 1000, 7, WITH_BAD_PATHS))
    assert SealTask.parse(request_line(3, seal_task(C1) | {"more": {}}))[1].c1 == C1
    with pytest.raises(InputError, match="sector_id"):
        SealTask.parse(request_line(3, seal_task(C1) | {"sector_id": -1}))
    with pytest.raises(InputError):
        SealTask.parse(request_line(3, task)[:-2])
