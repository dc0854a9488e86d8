"""Job documents as people write them, and where a job from the network may read."""

import base64
import json
import os
import re
from pathlib import Path

import pytest

from engine.errors import InputError
from engine.jobs.messages import Priority
from engine.jobs.payload import hash_inputs
from engine.jobs.requests import Inline, Request, split_document, to_document, to_request

JOB = {"kind": "porep", "inputs": ["c1.json"]}


def parse(**fields):
    return to_request(split_document(json.dumps(JOB | fields).encode()), Path("/jobs"))


def test_a_document_reads_as_it_is_meant():
    request = parse(
        id="s-1.2_x",
        kind="PoRep",
        priority=" High",
        deadline="2033-05-18t05:33:20+02:00",
        inputs=["a b", "/c", {"base64": "AAE="}],
    )
    assert request == Request(
        "porep", [Path("/jobs/a b"), Path("/c"), Inline(b"\0\1")], {}, "s-1.2_x", Priority.HIGH, 2e9
    )
    assert to_request(split_document(to_document(request)), Path()) == request


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        *(
            ({"id": id}, "id: must be")
            for id in ("../x", "a/b", "a#", "+", "a\n", "", ".hidden", "é", "x" * 129, 7)
        ),
        ({"kind": None}, "needs a kind"),
        ({"kind": "windowpost"}, "Did you mean window-post?"),
        ({"kind": "window-post"}, "missing required field"),
        ({"remarks": "x"}, "has no field 'remarks'. The choices are id, kind, priority, deadline, inputs"),
        ({"priority": "hihg"}, "Did you mean high?"),
        ({"Priority": "high"}, "has no field 'Priority'. Did you mean priority?"),
        ({"deadline": "2030-01-01T00:00:00"}, "deadline: needs a time zone"),
        ({"deadline": 30}, "deadline: is not a time"),
        ({"deadline": 1.9e12}, "deadline: is not a time"),
        ({"inputs": []}, "inputs: must have from 1"),
        ({"inputs": "c1.json"}, "inputs: Expected `array`"),
        ({"inputs": ["a\0"]}, "not a path"),
        ({"inputs": [{"base64": "!"}]}, "Invalid base64"),
        ({"inputs": ["a"] * 10_001}, "10,000"),
        ({"inputs": ["a"] * 10**6}, "more than the limit"),
        ({"priority": [[0] * 10**4]}, "longer than the limit"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_fault_is_named(fields, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        parse(**fields)


def test_base64_may_have_the_line_breaks_of_its_command():
    data = bytes(range(200))
    assert parse(inputs=[{"base64": base64.encodebytes(data).decode()}]).inputs == [Inline(data)]


@pytest.mark.parametrize("style", [{}, {"indent": "\t"}, {"separators": (",\r\n", " : ")}])
def test_signals_keep_their_text_but_for_white_space(style):
    job = {"kind": "circom", "circuit": "c", "signals": {"a b": [10**80 + 1, " 1", 1.0]}}
    request = to_request(split_document(json.dumps(job, **style).encode()), Path())
    assert request.inline == [b'{"a b":[%d," 1",1.0]}' % (10**80 + 1)]


def test_deep_nesting_is_refused():
    with pytest.raises(InputError, match="nested too deeply"):
        split_document(b'{"inputs":' + b"[" * 10**6)


def test_paths_from_the_network_stay_in_their_folders(tmp_path):
    inside, secret = tmp_path / "in", tmp_path / "in-secret"
    inside.mkdir()
    secret.write_text("secret")
    (inside / "c1").write_text("c1")
    (inside / "out").symlink_to(secret)
    (inside / "up").symlink_to(tmp_path)
    (tmp_path / "alias").symlink_to(inside)
    os.mkfifo(inside / "pipe")

    def digest(item, folders=(tmp_path / "alias",)):
        return hash_inputs(Request("porep", [item]), folders).digest()

    assert digest(inside / "c1") == digest(inside / "up" / "in" / "c1") == digest(Inline(b"c1"), [])
    for path in (
        secret,
        inside / "out",
        inside / ".." / "in-secret",
        inside / "up" / "in-secret",
        tmp_path / "none",
    ):
        with pytest.raises(InputError, match="is outside the folders"):
            digest(path)
    with pytest.raises(InputError, match="is outside the folders"):
        digest(inside / "c1", [])
    with pytest.raises(InputError, match="not a regular file"):
        digest(inside / "pipe")
    os.truncate(inside / "c1", 2**40)
    with pytest.raises(InputError, match="larger than the limit"):
        digest(inside / "c1")
