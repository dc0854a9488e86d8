"""`cuzk damocles` as a process. Real proofs and the real producer are in tests/with_reference."""

import asyncio
import hashlib
import io
import json
import os
import re
import shlex
import tomllib
from contextlib import asynccontextmanager
from subprocess import PIPE

import pytest
from support.command import CUZK, cuzk, refusal
from support.damocles import child, next_json, next_line, request_line, seal_task, update_task
from support.engines import PATIENCE, settings_for, spooled, until
from support.fakes import FAKE, fake_proof
from support.paths import ROOT
from support.tasks import SNAP, read_job

from engine.addresses import Unix
from engine.errors import InputError
from engine.service.damocles import processor
from engine.service.damocles.pipes import CHUNK_BYTES, LineReader, LineTooLongError
from engine.service.damocles.tasks import SealTask, UpdateTask, id_of
from engine.service.grpc.client import UPLOAD_FROM_BYTES
from engine.service.node import open_node


@pytest.fixture
def address(tmp_path_factory):
    return Unix(tmp_path_factory.mktemp("s") / "service.sock")


@pytest.fixture
def service(tmp_path, stage, address):
    return lambda: open_node(settings_for(tmp_path, grpc__listen=address), FAKE)


@asynccontextmanager
async def adapter(address, **given):
    async with child(*CUZK, "damocles", "c2", "--service", address, **given) as process:
        assert await next_line(process) == b"c2 processor ready\n"
        yield process


def scripted_line(id, tag, padding=0):
    """A request for the `FAKE` workers."""
    script = {"tag": tag, "circuit": "wpost-2k", "partitions": 1, "crash": None}
    c1 = json.dumps(script | {"registered_proof": "StackedDrg2KiBV1_1"}).encode()
    return request_line(id, seal_task(c1[:-1] + b" " * padding + b"}"))


def proved(id, tag):
    return {"id": id, "err_msg": None, "output": {"proof": list(fake_proof(tag))}}


def test_the_tasks_give_the_fields_of_their_jobs():
    id, seal = SealTask.parse(request_line(2**64 - 1, task := seal_task(sector=7)))
    assert (id, seal) == (2**64 - 1, SealTask(5, 1000, 7, bytes(task["c1out"])))
    named_first = task | {"c1out": {"registered_proof": "StackedDrg32GiBV1_1", "seed": []}}
    assert SealTask.parse(request_line(1, named_first))[1].registered_proof == 8
    fields, inputs = read_job(SNAP.read_bytes())
    commitments = {name: bytes.fromhex(text) for name, text in fields.items() if "comm" in name}
    assert UpdateTask.parse(request_line(3, update_task())) == (3, UpdateTask(0, inputs, **commitments))
    largest = update_task() | {"registered_proof": "StackedDrg64GiBV1", "vannilla_proofs": [[1]] * 16}
    assert UpdateTask.parse(request_line(3, largest))[1].registered_proof == 4


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        (SealTask, {"c1out": [123456]}, "c1out: Expected `object`"),
        (SealTask, {"c1out": {"registered_proof": "Other"}}, "'Other' is not one of Filecoin's seals"),
        (SealTask, {"sector_id": -123456}, "task.sector_id"),
        (UpdateTask, {"registered_proof": "StackedDrg2KiBV1_1"}, "not one of Filecoin's updates"),
        (UpdateTask, {"vannilla_proofs": [[123456]]}, r"vannilla_proofs\[0\]\[0\]"),
        (UpdateTask, {"comm_d_new": [0] * 31}, "comm_d_new"),
    ],
)
def test_an_error_names_the_field_and_quotes_no_data(kind, change, message):
    with pytest.raises(InputError, match=message) as error:
        kind.parse(request_line(1, (seal_task() if kind is SealTask else update_task()) | change))
    assert "123456" not in str(error.value)


def test_a_seal_is_named_as_the_other_stage_s():
    with pytest.raises(InputError, match="is a task of the stage c2"):
        UpdateTask.parse(request_line(1, seal_task()))


def test_an_id_is_found_wherever_it_can_be():
    lines = [b'{"id":7,"task":{"c1', b'{"task": 0, "id": 7}', b'{"id":7', b'{"id":7.5}', b'{"task":{"id":7}}']
    assert [*map(id_of, lines)] == [7, 7, None, None, None]


def test_a_line_of_several_chunks_is_read_exactly():
    line = b"\n".rjust(2 * CHUNK_BYTES + 1, b"a")
    lines = LineReader(io.BytesIO(line + line[:-1]), 2**24)
    assert [lines.read() for _ in range(3)] == [line, line[:-1], b""]


@pytest.mark.parametrize("length", [11, 3 * CHUNK_BYTES])
def test_a_long_line_is_refused_once_and_the_next_is_read(length):
    lines = LineReader(io.BytesIO(b"123456789\n" + b"\n".rjust(length) + b"last"), 10)
    assert lines.read() == b"123456789\n"
    with pytest.raises(LineTooLongError, match="limit of 10 bytes"):
        lines.read()
    assert (lines.read(), lines.read()) == (b"last", b"")


async def test_requests_wait_in_the_pipe_and_one_that_is_too_long_fails_alone(
    service, address, monkeypatch, caplog
):
    monkeypatch.setattr(processor, "MOST_UNSENT_BYTES", 1)
    monkeypatch.setattr(SealTask, "max_line_bytes", 1000)
    first = scripted_line(1, "a")
    source = io.BytesIO(first + scripted_line(2, "b", padding=1000) + scripted_line(3, "c"))
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as responses:
        with os.fdopen(writing, "wb") as output:
            running = asyncio.create_task(processor.run_processor(SealTask, address, source, output))
            await until(lambda: "No service answers" in caplog.text)
            assert source.tell() == len(first)
            async with service():
                await running
        _, *lines = (responses.readline() for _ in range(4))
    too_long = {"id": 2, "err_msg": "the request is longer than the limit of 1,000 bytes", "output": None}
    assert sorted(map(json.loads, lines), key=lambda r: r["id"]) == [proved(1, "a"), too_long, proved(3, "c")]


@pytest.mark.heavy
async def test_bad_tasks_fail_alone_and_standard_output_has_only_responses(service, address, stage):
    stage.set("hold compute")
    async with service(), adapter(address, stderr=PIPE) as process:
        process.stdin.writelines([scripted_line(1, "a"), b"\n", b"\xff no id\n", b'{"id":2,"task":{"c1\n'])
        process.stdin.write(request_line(3, seal_task(sector=2**64)))
        errors = [await next_json(process) for _ in range(2)]
        process.stdin.write(request_line(5, seal_task() | {"miner_id": 0}))
        assert (await next_json(process))["err_msg"] == "no miner has the number 0"
        assert [(error["id"], error["output"]) for error in errors] == [(2, None), (3, None)]
        assert "JSON" in errors[0]["err_msg"]
        assert "from 0 to 2^64" in errors[1]["err_msg"]
        process.stdin.write(scripted_line(4, "large", padding=UPLOAD_FROM_BYTES))
        process.stdin.close()
        stage.clear("hold compute")
        output, log = await asyncio.wait_for(process.communicate(), PATIENCE)
    responses = sorted(map(json.loads, output.splitlines()), key=lambda response: response["id"])
    assert (responses, process.returncode) == ([proved(1, "a"), proved(4, "large")], 0)
    assert b"A line has no id" in log
    assert all(line[:4].isdigit() for line in log.splitlines()), log


@pytest.mark.heavy
async def test_a_task_outlives_the_service_and_its_job_outlives_the_worker(service, address):
    reading, writing = os.pipe()
    async with service() as node:
        node.engine.pause()
        async with child(*CUZK, "damocles", "c2", "--service", address, stdout=writing) as orphan:
            os.close(writing)
            orphan.stdin.write(scripted_line(1, "a"))
            (job,) = await until(lambda: node.engine.list_jobs(9))
            os.close(reading)
            assert await asyncio.wait_for(orphan.wait(), PATIENCE) == 0
        assert node.engine.is_unfinished(job.id)
    async with adapter(address) as process:
        async with service() as node:
            await node.engine.result(job.id)
            node.engine.pause()
            process.stdin.writelines([scripted_line(8, "a"), scripted_line(9, "b")])
            assert await next_json(process) == proved(8, "a")
            await until(lambda: node.engine.list_jobs(9))
        async with service():
            assert await next_json(process) == proved(9, "b")


@pytest.mark.heavy
async def test_a_c1_output_of_490_mb_reaches_the_service_whole(service, address):
    line = scripted_line(1, "a", padding=490 * 10**6)
    c1 = memoryview(line)[line.index(b'{"tag"') : line.rindex(b',"prover_id"')]
    async with service() as node, adapter(address) as process:
        node.engine.pause()
        process.stdin.write(line)
        await until(lambda: node.engine.list_jobs(1))
        (stored,) = spooled(node.engine)
        with stored.open("rb") as file:
            assert hashlib.file_digest(file, "sha256").digest() == hashlib.sha256(c1).digest()


def test_an_address_is_needed_and_no_other_setting_counts(tmp_path):
    (config := tmp_path / "config.toml").write_text("backend = 'none'")
    result = cuzk("damocles", "c2", "--config", config, input="")
    assert ("--service, or set grpc.listen" in refusal(result), result.stdout) == (True, "")


@pytest.mark.heavy
def test_the_manuals_settings_and_check_start_the_processors(address):
    page = (ROOT / "docs/damocles.md").read_text().replace("unix:///run/cuzk/service.sock", str(address))
    (settings,) = [text for text in re.findall(r"```toml\n(.*?)```", page, re.DOTALL) if "processors" in text]
    stages = tomllib.loads(settings)["processors"]
    assert list(stages) == ["c2", "snap_prove"]
    (check,) = re.findall(r"/opt/cuzk/bin/cuzk (damocles .*) </dev/null", page)
    assert shlex.split(check) == stages["c2"][0]["args"]
    for name, (section,) in stages.items():
        result = cuzk(*section["args"], input="")
        assert (result.returncode, result.stdout) == (0, f"{name} processor ready\n")
