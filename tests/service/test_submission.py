"""A job whose files are too large for an MQTT message goes by their paths."""

import asyncio
import json
from dataclasses import replace

import pytest
from support.engines import sample_request, settings_for

from engine.errors import InputError
from engine.jobs.messages import State
from engine.jobs.requests import Request
from engine.service.mqtt import submission
from engine.service.mqtt.client import connect
from engine.service.mqtt.submission import Submission
from engine.service.node import open_node

LIMIT = 2000


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(submission, "MAX_MESSAGE_BYTES", LIMIT)


def job_in(folder, seed=0):
    request = sample_request("wpost-2k", seed)
    folder.mkdir(exist_ok=True)
    for number, data in enumerate(request.inline):
        (folder / str(number)).write_bytes(data)
    return replace(request, inputs=sorted(folder.iterdir()))


@pytest.mark.parametrize(("size", "is_by_path"), [(LIMIT // 4, False), (LIMIT * 3 // 4, True), (LIMIT, True)])
def test_only_what_does_not_fit_goes_by_path(tmp_path, size, is_by_path):
    (file := tmp_path / "c1").write_bytes(bytes(size))
    sent = Submission.of(Request("porep", [file]))
    assert (json.loads(sent.document)["inputs"] == [str(file)]) == is_by_path


def test_a_private_input_never_goes_by_path(tmp_path):
    (tmp_path / "witness").write_bytes(bytes(LIMIT))
    with pytest.raises(InputError, match="the limit is 2,000"):
        Submission.of(Request("circom", [tmp_path / "witness"], {"circuit": "any"}))


@pytest.mark.heavy
async def test_the_node_proves_it_or_says_why_not(tmp_path, monkeypatch):
    (folder := tmp_path / "inputs").mkdir()
    settings = settings_for(tmp_path, jobs__input_folders=str(folder))
    async with open_node(settings) as node, connect(settings) as client:
        await asyncio.wait_for(node.mqtt.connected.wait(), 60)
        accepted = await client.submit(job_in(folder / "job"))
        assert (await client.result(accepted.id)).state == State.DONE

        refused = await client.submit(job_in(tmp_path / "outside"))
        assert refused.state == State.REFUSED
        assert "jobs.input_folders. The inputs are too large for a message" in refused.error

        request, sent = job_in(folder / "ours", seed=2), Submission.of(job_in(folder / "theirs", seed=1))
        monkeypatch.setattr(Submission, "of", lambda _: sent)
        with pytest.raises(InputError, match="found other contents there"):
            await client.submit(request)
