"""What is the same however a job comes: its default priority, and that a refusal is counted once."""

import asyncio
import json

import grpc
import pytest
from support.command import cuzk as command
from support.curio import sample_submit, serving
from support.engines import sample_bytes, sample_request, until
from support.fakes import FAKE, scripted
from support.full_size import PARSING

import cuzk
from engine.errors import UnavailableError
from engine.jobs.requests import Inline, Request
from engine.service.batch import Batch
from engine.service.batch_list import read_jobs
from engine.service.mqtt.client import connect
from engine.service.mqtt.protocol import QOS, topic


async def publish(node, document):
    async with node.broker.connect() as client:
        await client.publish(topic(node.engine.settings.node_name, "submit"), json.dumps(document), QOS)


@pytest.mark.heavy
@pytest.mark.parametrize(("circuit", "usual"), [("winning-2k", "critical"), ("wpost-2k", "high")])
async def test_a_priority_is_the_kinds_unless_one_is_given(tmp_path, stage, circuit, usual):
    document, sample = json.loads(sample_bytes(circuit, 0)), sample_request(circuit)
    assert "priority" not in document
    async with serving(tmp_path, PARSING) as (node, client):
        engine, seen = node.engine, {}
        engine.listen(
            lambda event: isinstance(event, cuzk.JobReport) and seen.update({event.id: event.priority})
        )
        await node.mqtt.connected.wait()
        for given, expected in (({}, usual), ({"priority": "low"}, "low")):
            await publish(node, document | given | {"id": f"mqtt-{expected}"})
            await engine.submit(cuzk.read_job(document | given | {"id": f"python-{expected}"}))
            await engine.submit(
                Request(sample.kind, sample.inputs, sample.fields, f"own-{expected}", **given)
            )
            (tmp_path / "jobs").write_text(json.dumps(document | given | {"id": f"batch-{expected}"}))
            await Batch(engine, tmp_path, print).run(read_jobs(tmp_path / "jobs"))
            submit = sample_submit(circuit) | {"request_id": f"grpc-{expected}", "priority": len(given)}
            await client.submit(submit)
        (tmp_path / "job.json").write_text(json.dumps(document))
        sent = await asyncio.to_thread(command, "submit", tmp_path / "job.json", "--id", f"submit-{usual}")
        assert sent.returncode == 0, sent.stderr
        await until(lambda: len(seen) == 11)
    assert seen == {id: id.split(".")[0].split("-")[1] for id in seen}


async def test_each_refusal_is_counted_once_and_logged_with_its_id(tmp_path, stage):
    async with (
        serving(tmp_path, FAKE, jobs__max_queued=1) as (node, curio),
        connect(node.engine.settings) as mqtt,
    ):
        engine = node.engine
        stage.set("hold compute")
        await engine.submit(scripted("first", priority=cuzk.Priority.HIGH))
        with pytest.raises(UnavailableError):
            await engine.submit(scripted("by-python"))
        for request in (
            sample_request(id="by-mqtt"),
            Request("snap", [Inline(b"x")], id="no-fields"),
            scripted("first", partitions=2),
        ):
            assert (await mqtt.submit(request)).state == "refused"
        await publish(node, {"kind": "no such kind", "id": "odd"})
        winning = sample_submit("winning-2k")
        for submit in (
            winning | {"request_id": "by-grpc"},
            winning | {"request_id": "short", "randomness": b"1"},
        ):
            with pytest.raises(grpc.aio.AioRpcError):
                await curio.prove(submit)
        with pytest.raises(grpc.aio.AioRpcError):
            await curio.send("Prove", b"\xff\xff")
        await until(lambda: engine.losses().total() >= 8)
        metrics = (await curio.call("GetMetrics")).prometheus_text.splitlines()
        refusals = [notice.text for notice in engine.status().notices if notice.text.startswith("Refused")]
    assert {
        line for line in metrics if line.startswith("cuzk_jobs_refused") and not line.endswith(" 0.0")
    } == {
        f'cuzk_jobs_refused_total{{kind="{kind}",reason="{reason}"}} {count}.0'
        for kind, reason, count in (
            ("porep", "unavailable", 1),
            ("porep", "input", 1),
            ("window-post", "unavailable", 1),
            ("snap", "input", 1),
            ("winning-post", "unavailable", 1),
            ("winning-post", "input", 1),
            ("unknown", "input", 2),
        )
    }
    named = sorted(text.removeprefix("Refused ").split(" (")[0].split(".")[0] for text in refusals)
    assert named == ["a job", "by-grpc", "by-mqtt", "by-python", "first", "no-fields", "odd", "short"]
