"""A long base64 string is lifted out of a document only where msgspec would give the same bytes."""

import base64
import json
import random

import msgspec
import pytest
from support.paths import SECTOR_2K

from engine.base64_text import LIFTED_FROM_BYTES, lift_base64
from engine.errors import InputError
from engine.filecoin.c1 import parse_c1
from engine.jobs.requests import Inline, Request, split_document, to_document, to_request
from engine.service.lotus.protocol import Commit2, Method, parse_call, parse_task

DATA = random.Random(0).randbytes(LIFTED_FROM_BYTES)
TEXT = base64.b64encode(DATA)
SECTOR = {"ID": {"Miner": 1000, "Number": 7}, "ProofType": 8}


@pytest.mark.parametrize("extra", [b"", b"a", b"ab"])
def test_the_rest_has_the_stand_in_where_the_value_was(extra):
    lifted = lift_base64(msgspec.json.encode([b"before", DATA + extra, b"after"]))
    assert msgspec.json.decode(lifted.rest, type=list[bytes]) == [b"before", lifted.stand_in, b"after"]
    assert lifted.value == DATA + extra


@pytest.mark.parametrize("at", [2**16, 2**17 - 4, len(TEXT) - 4])
@pytest.mark.parametrize("fault", [b"AA==AAAA", b"AAA*", b"A===", b"====", b"AA\nA", b"    ", b"AA-_", b"A"])
def test_text_that_is_not_strict_base64_is_left(at, fault):
    assert lift_base64(b'["' + TEXT[:at] + fault + TEXT[at + 4 :] + b'"]') is None


def test_two_long_strings_are_left():
    assert lift_base64(msgspec.json.encode([DATA, DATA])) is None


def test_a_job_document_gives_its_input_and_is_still_checked():
    def parse(document):
        return to_request(split_document(document), SECTOR_2K.parent)

    for inputs in ([Inline(DATA, "name")], [Inline(b"a"), Inline(DATA)]):
        assert parse(to_document(request := Request("porep", inputs))) == request
    with pytest.raises(InputError, match="length <= 4096"):
        parse(to_document(Request("porep", [Inline(b"a", TEXT.decode())])))


def test_a_wrapper_gives_its_c1_output_and_not_another_fields_text():
    c1 = SECTOR_2K.read_bytes()
    for fields in ({"Phase1Out": c1.ljust(LIFTED_FROM_BYTES)}, {"Other": DATA, "Phase1Out": c1}):
        found, size = parse_c1(msgspec.json.encode(fields | {"SectorSize": 2048}))
        assert (found.comm_r, size) == (json.loads(c1)["comm_r"], 2048)


def test_a_call_from_lotus_gives_the_same_task_either_way():
    call = {"id": 1, "method": "Filecoin.SealCommit2", "params": [SECTOR, DATA]}
    task = parse_task(Method.COMMIT_2, msgspec.Raw(msgspec.json.encode(call["params"])))
    assert parse_call(msgspec.json.encode(call))[1] == task == Commit2(task.sector, DATA)
    for change in (
        {"params": [SECTOR, b"c1"], "meta": DATA},
        {"method": "Filecoin.Other"},
        {"params": [0, DATA]},
    ):
        assert parse_call(msgspec.json.encode(call | change))[1] is None
