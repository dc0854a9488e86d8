"""The HTTP API, with real proofs where the answer matters and scripted jobs where the queue does."""

import asyncio
import base64
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import AsyncMock

import httpx
import psutil
import pytest
from msgspec.structs import replace
from support.circom import (
    BLS12381,
    BN128,
    INPUT,
    PUBLIC,
    SIGNALS,
    snarkjs_accepts,
    zkey_with_other_constraints,
)
from support.engines import (
    PATIENCE,
    assert_valid,
    sample_bytes,
    sample_request,
    settings_for,
    spooled,
    until,
)
from support.fakes import FAKE, scripted
from support.http import CIRCUITS, CONFIG, PROVE, TOKEN, failure, script, serving
from support.paths import ROOT
from support.sectors import aggregate_job, write_keys
from support.services import Service, open_files, program
from support.tasks import flip

from cuzk import verify, verify_circom
from engine.addresses import Tcp
from engine.config import CircuitFiles
from engine.errors import HostError
from engine.huge_pages import HUGE_PAGE_BYTES, mapped_file
from engine.jobs.orders import HistoryFilter
from engine.jobs.requests import to_document
from engine.jobs.spool import INPUT_FILE_NAME
from engine.pipeline.engine import Engine
from engine.service.http.api import api_server
from engine.service.metrics import Metrics


async def test_signals_or_a_witness_give_a_fresh_proof_under_the_listed_key(tmp_path):
    async with serving(tmp_path) as (engine, client):
        listed = {circuit["name"]: circuit for circuit in (await client.get("/v1/circuits")).json()}
        proofs = []
        for name, body in [
            *[("solvent", INPUT.read_bytes())] * 2,
            ("solvent", BN128.wtns()),
            ("on-bls", INPUT.read_bytes()),
        ]:
            response = await client.post(f"/v1/circuits/{name}/prove", content=body)
            answer = response.json()
            assert list(answer) == ["proof", "publicSignals"]
            assert answer["publicSignals"] == PUBLIC
            verify_circom(listed[name]["verification_key"], PUBLIC, answer["proof"])
            assert response.headers["Cuzk-Key-Id"] == listed[name]["key_id"]
            assert "Cuzk-Dev" not in response.headers
            proofs.append(answer["proof"]["pi_a"][0])
        assert len(set(proofs)) == 4
        assert (await engine.find(response.headers["Cuzk-Job-Id"])).proof == answer["proof"]

        for body, cause in (
            (json.dumps(SIGNALS | {"trades": [271828]}), "the signal 'trades' has 6 values, and 1 are given"),
            (json.dumps(SIGNALS | {"minimum": 271828}), "an assertion fails in the template 'InRange'"),
            (flip(BN128.wtns(), -32), "does not satisfy"),
            ("", "the JSON is cut short"),
        ):
            status, error = failure(await client.post(PROVE, content=body))
            assert (status, cause in error, "271828" in error) == (400, True, False), error
        assert {each.level for each in engine.status().notices if " failed: " in each.text} == {"info"}
        assert failure(await client.post("/v1/circuits/Solvent/prove", json=SIGNALS)) == (
            404,
            "no circom circuit is called 'Solvent'. Did you mean solvent?",
        )
    for name, fixture in (("solvent", BN128), ("on-bls", BLS12381)):
        theirs = json.loads(fixture.vk.read_text())
        del theirs["vk_alphabeta_12"]
        assert listed[name]["verification_key"] == theirs


async def test_a_large_body_is_read_where_it_was_received_and_goes_with_its_call(tmp_path):
    body = INPUT.read_bytes().rjust(3 * HUGE_PAGE_BYTES + 5)
    async with serving(tmp_path) as (engine, client):
        assert (await client.post(PROVE, content=body)).json()["publicSignals"] == PUBLIC
        assert "damaged" in failure(await client.post(PROVE, content=b"wtns" + bytes(4) + body))[1]
        _, writer = await asyncio.open_connection(client.base_url.host, client.base_url.port)
        head = f"POST {PROVE} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body) + 1}\r\n\r\n"
        writer.write(head.encode() + body)
        await writer.drain()
        await until(lambda: any(INPUT_FILE_NAME in name for name in open_files(os.getpid())))
        writer.close()
        await until(lambda: not any(INPUT_FILE_NAME in name for name in open_files(os.getpid())))
        assert len(await engine.history(HistoryFilter())) == 2


@pytest.mark.parametrize("is_chunked", [False, True])
async def test_no_worker_keeps_a_large_body_after_its_proof(tmp_path, is_chunked):
    body = INPUT.read_bytes().rjust(3 * HUGE_PAGE_BYTES + 5)

    async def chunks():
        yield body[:1000]
        yield body[1000:]

    async with serving(tmp_path) as (_, client):
        answer = await client.post(PROVE, content=chunks() if is_chunked else body)
        assert answer.json()["publicSignals"] == PUBLIC
        workers = psutil.Process().children()
        assert workers
        assert not any(INPUT_FILE_NAME in each.path for worker in workers for each in worker.memory_maps())


async def test_other_calls_are_answered_while_room_is_made_for_a_large_body(tmp_path, monkeypatch):
    begun, may_end = threading.Event(), threading.Event()

    def slowly(name, size):
        begun.set()
        assert may_end.wait(10)
        return mapped_file(name, size)

    monkeypatch.setattr("engine.service.http.bodies.mapped_file", slowly)
    async with serving(tmp_path) as (_, client):
        call = asyncio.create_task(client.post(PROVE, content=INPUT.read_bytes().rjust(2 * HUGE_PAGE_BYTES)))
        await until(begun.is_set)
        assert (await client.get("/v1/live")).status_code == 200
        may_end.set()
        assert (await call).status_code == 200


@pytest.mark.heavy
async def test_a_missing_key_is_not_the_caller_s_fault_and_serves_once_it_is_there(tmp_path):
    circuits = {"solvent": CircuitFiles(tmp_path / "key.zkey", BN128.wasm)}
    async with serving(tmp_path, circuits=circuits) as (_, client):
        response = await client.post(PROVE, json=SIGNALS)
        assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        (listed,) = (await client.get("/v1/circuits")).json()
        assert (listed["verification_key"], "No such file" in listed["error"]) == (None, True)
        shutil.copy(BN128.zkey, tmp_path / "key.zkey")
        (listed,) = (await client.get("/v1/circuits")).json()
        assert (listed["verification_key"]["nPublic"], listed["error"]) == (3, None)
        async with asyncio.timeout(PATIENCE):
            while (response := await client.post(PROVE, json=SIGNALS)).status_code == 503:
                await asyncio.sleep(0.1)
        assert response.json()["publicSignals"] == PUBLIC


@pytest.mark.heavy
async def test_a_wasm_that_does_not_fit_its_key_is_the_operator_s_fault(tmp_path):
    (zkey := tmp_path / "key.zkey").write_bytes(zkey_with_other_constraints())
    circuits = {"solvent": CircuitFiles(zkey, BN128.wasm), "on-bls": CircuitFiles(BLS12381.zkey, BN128.wasm)}
    async with serving(tmp_path, circuits=circuits) as (engine, client):
        for name in circuits:
            status, error = failure(await client.post(f"/v1/circuits/{name}/prove", json=SIGNALS))
            assert (status, f"{BN128.wasm}: is for " in error) == (503, True), error
        assert [each.level for each in engine.status().notices if " failed: " in each.text] == ["error"] * 2
        await engine.readiness.check()
        listed = (await client.get("/v1/circuits")).json()
        assert [f"{BN128.wasm}: is for " in each["error"] for each in listed] == [True, True]
        assert failure(await client.post(PROVE, content=BN128.wtns()))[0] == 400


async def test_a_call_that_fails_is_logged_unless_its_sender_is_at_fault(tmp_path, stage, monkeypatch):
    async with serving(tmp_path, FAKE) as (engine, client):
        assert failure(await client.get("/v1/jobs/absent"))[0] == 404
        monkeypatch.setattr(
            engine, "find", AsyncMock(side_effect=[HostError("no disk"), KeyError("private")])
        )
        assert [failure(await client.get("/v1/jobs/a"))[0] for _ in range(2)] == [503, 500]
        errors = [each.text.partition(" at ")[0] for each in engine.status().notices if each.level == "error"]
        assert errors == ["An HTTP call failed: no disk", "An HTTP call failed: internal error: KeyError"]


async def test_an_input_is_never_on_disk_and_a_dropped_call_cancels_its_job(tmp_path, stage):
    stage.set("hold compute")
    async with serving(tmp_path, FAKE) as (engine, client):
        call = asyncio.create_task(client.post(PROVE, content=script("a private value")))
        await until(lambda: stage.read("batch"))
        stored = b"".join(path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file())
        (job,) = engine.list_jobs(2)
        assert (spooled(engine), b"private" in stored, job.id.encode() in stored) == ([], False, False)
        call.cancel()
        result = await engine.result(job.id)
        assert (result.state, result.error) == ("cancelled", "cancelled because its call ended")
        assert engine.losses() == {("circom", "dropped"): 1}
        assert engine._store._in_memory == {}


@pytest.mark.parametrize("turns", range(1, 5))
async def test_a_call_that_is_dropped_on_its_way_in_leaves_no_job(tmp_path, stage, turns, monkeypatch):
    async def at_once(work, *arguments):
        return work(*arguments)

    stage.set("hold compute")
    async with Engine(settings_for(tmp_path, backend="cpu"), FAKE) as engine:
        with monkeypatch.context() as patch:
            # With no thread on the way, each number of turns stops the call at the same point every time.
            patch.setattr(asyncio, "to_thread", at_once)
            call = asyncio.create_task(engine.prove_transient(scripted("a")))
            for _ in range(turns):
                await asyncio.sleep(0)
            call.cancel()
            await asyncio.wait([call])
        await until(lambda: engine.status().cancelled == 1)
        assert engine.list_jobs(1) == []


async def test_a_pause_answers_the_calls_that_have_not_begun(tmp_path, stage):
    stage.set("hold compute")
    async with serving(tmp_path, FAKE) as (engine, client):
        calls = [asyncio.create_task(client.post(PROVE, content=script("a"))) for _ in range(12)]
        await until(lambda: len(engine.list_jobs(99)) == 12 and stage.read("batch"))
        engine.pause()
        await until(lambda: all(job.state == "running" for job in engine.list_jobs(99)))
        running = len(engine.list_jobs(99))
        await until(lambda: sum(call.done() for call in calls) == 12 - running)
        assert {failure(call.result()) for call in calls if call.done()} == {(503, "the node is paused")}
        assert running > 0
        for call in calls:
            call.cancel()


async def test_every_call_of_a_burst_is_answered(tmp_path, stage):
    stage.set("hold compute")
    request = f"POST {PROVE} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 200\r\n\r\n".encode()
    async with serving(tmp_path, FAKE) as (engine, client):
        address = client.base_url.host, client.base_url.port
        connections = [await asyncio.open_connection(*address) for _ in range(300)]
        for _, writer in connections:
            writer.write(request + script("a").ljust(200))
        answers = [asyncio.create_task(reader.readline()) for reader, _ in connections]
        await until(lambda: sum(answer.done() for answer in answers) + len(engine.list_jobs(300)) == 300)
        assert [each.result().split()[1] for each in answers if each.done()] == [b"429"] * 108
        for _, writer in connections:
            writer.close()
        await asyncio.wait(answers)


@pytest.mark.heavy
async def test_a_busy_circuit_is_replaced_with_no_failed_call(tmp_path):
    async with serving(tmp_path) as (engine, client):
        curves, keys = [], {"bn128": BN128.vk, "bls12381": BLS12381.vk}

        async def keep_calling():
            while curves.count("bls12381") < 10:
                answer = (await client.post(PROVE, json=SIGNALS)).raise_for_status().json()
                curves.append(answer["proof"]["curve"])
                verify_circom(keys[curves[-1]], PUBLIC, answer["proof"])

        async with asyncio.TaskGroup() as callers:
            for _ in range(8):
                callers.create_task(keep_calling())
            await until(lambda: len(curves) > 10)
            engine.reloader.read = lambda: replace(engine.settings, circuits={"solvent": CIRCUITS["on-bls"]})
            assert (await engine.reloader.reload()).new_keys == ["solvent"]
    assert curves[0] == "bn128"


@pytest.mark.heavy
async def test_a_circuit_is_removed_only_once_its_queued_calls_are_proved(tmp_path, monkeypatch):
    monkeypatch.setattr("engine.pipeline.reload.KEY_WAIT_SECONDS", PATIENCE)
    async with serving(tmp_path) as (engine, client):
        engine.reloader.read = lambda: replace(engine.settings, circuits={})
        # This keeps the calls in the queue until the reload has begun to wait for them.
        with engine._dispatcher.opening_only_urgent():
            calls = [asyncio.create_task(client.post(PROVE, json=SIGNALS)) for _ in range(12)]
            await until(lambda: len(engine.list_jobs(99)) == 12)
            reloading = asyncio.create_task(engine.reloader.reload())
            await until(lambda: engine.reloader._being_removed)
            late = asyncio.create_task(client.post(PROVE, json=SIGNALS))
        assert (await reloading).applied == ["circuits"]
        assert [(await call).status_code for call in (*calls, late)] == [200] * 12 + [404]
        assert engine.status().failed == 0


async def test_connections_that_are_closed_for_the_limit_are_counted(tmp_path, stage, monkeypatch):
    monkeypatch.setattr("engine.service.http.api._MOST_CONNECTIONS", 2)
    monkeypatch.setattr("engine.service.connections.IDLE_SECONDS", PATIENCE)
    async with serving(tmp_path, FAKE) as (engine, client):
        address = client.base_url.host, client.base_url.port
        connections = [await asyncio.open_connection(*address) for _ in range(5)]
        assert [await reader.read() for reader, _ in connections[:3]] == [b""] * 3
        assert "\ncuzk_http_connections_shed_total 3.0\n" in Metrics(engine).text()
        assert sum("limit of connections" in each.text for each in engine.status().notices) == 1
        for _, writer in connections:
            writer.close()


async def test_a_waiting_call_is_answered_when_the_service_stops(tmp_path, stage):
    stage.set("hold compute")
    async with (
        Engine(replace(settings_for(tmp_path, backend="cpu"), circuits=CIRCUITS), FAKE) as engine,
        httpx.AsyncClient(timeout=PATIENCE, trust_env=False) as client,
    ):
        async with api_server(engine, Tcp("127.0.0.1", 0)) as address:
            call = asyncio.create_task(client.post(f"http://{address}{PROVE}", content=script("a")))
            await until(lambda: engine.list_jobs(1))
        assert failure(await call) == (503, "the service is stopping")
    async with Engine(settings_for(tmp_path, backend="cpu"), FAKE) as engine:
        assert engine.list_jobs(1) == []


@pytest.mark.heavy
async def test_an_aggregate_job(tmp_path):
    job = aggregate_job(3)
    async with serving(tmp_path, dev_params=write_keys(tmp_path / "keys", 4)) as (engine, client):
        await engine.result(id := (await client.post("/v1/jobs", json=job)).json()["id"])
        verify(job, base64.b64decode((await client.get(f"/v1/jobs/{id}")).json()["proof"]), engine.settings)


@pytest.mark.heavy
async def test_durable_jobs_of_both_families_outlast_a_restart(tmp_path):
    post = json.loads(sample_bytes("wpost-2k", 0)) | {"id": "post"}
    circom = {"id": "circom", "kind": "circom", "circuit": "solvent", "signals": SIGNALS}
    async with serving(tmp_path) as (_, client):
        for document in (post, circom):
            response = await client.post("/v1/jobs", json=document)
            assert (response.status_code, response.headers["Location"]) == (202, f"/v1/jobs/{document['id']}")
    async with serving(tmp_path) as (engine, client):
        await asyncio.gather(engine.result("post"), engine.result("circom"))
        assert_valid(sample_request(), base64.b64decode((await client.get("/v1/jobs/post")).json()["proof"]))
        result = (await client.get("/v1/jobs/circom")).json()
        verify_circom(BN128.vk, result["public"], result["proof"])
        again = await client.post("/v1/jobs", json=circom)
        assert (again.status_code, again.json()) == (200, result)


async def test_jobs_are_refused_found_and_cancelled(tmp_path, stage):
    stage.set("hold compute")
    async with serving(tmp_path, FAKE, jobs__max_queued=1) as (engine, client):

        def submit(request):
            return client.post("/v1/jobs", content=to_document(request))

        assert (await submit(scripted("a"))).status_code == 202
        assert failure(await submit(scripted("a", partitions=2)))[0] == 409
        for full in (await submit(scripted("b")), await client.post(PROVE, content=script("c"))):
            assert (*failure(full), full.headers["Retry-After"]) == (
                429,
                "the queue is at its limit of 1 jobs",
                "1",
            )
        assert failure(await client.post("/v1/jobs", json={"kind": "porep", "inputs": [str(INPUT)]})) == (
            400,
            f"{INPUT}: is outside the folders in jobs.input_folders",
        )
        assert failure(await client.post("/v1/jobs", json={"kind": "porp"}))[0] == 400
        for fields, status in (({"circuit": "none"}, 404), ({"signals": json.dumps(SIGNALS)}, 400)):
            document = {"kind": "circom", "circuit": "solvent", "signals": SIGNALS} | fields
            assert failure(await client.post("/v1/jobs", json=document))[0] == status
        assert (await client.get("/v1/jobs/a")).json()["state"] in ("accepted", "running")
        for method in ("DELETE", "DELETE", "GET"):
            assert (await client.request(method, "/v1/jobs/a")).json()["state"] == "cancelled"
            assert failure(await client.request(method, "/v1/jobs/b")) == (404, "there is no job 'b'")
        assert sum(engine.losses().values()) == 7
        assert [each.id for each in await engine.history(HistoryFilter())] == ["a"]

        await engine.ready()
        assert (await client.get("/v1/ready")).json() == {"state": "ready"}
        engine.pause()
        assert [(await client.get(f"/v1/{probe}")).status_code for probe in ("live", "ready")] == [200, 503]
        assert failure(await client.post(PROVE, content=script("d")))[0] == 503


@pytest.fixture
def url(tmp_path):
    with Service(tmp_path, f'{CONFIG}http.listen = "127.0.0.1:0"\nhttp.token = "{TOKEN}"') as service:
        yield re.search(r"http://\S+(?=/v1)", service.log)[0]
        assert ("ERROR An HTTP" in service.log, "Traceback" in service.log, TOKEN in service.log) == (
            False,
        ) * 3


@pytest.mark.heavy
@pytest.mark.parametrize("language", ["sh", "js"])
def test_the_manual_s_examples_give_a_proof_that_snarkjs_accepts(url, language, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "circom.md").read_text().partition("## Behind a web back end")[2]
    example = re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1].replace("http://127.0.0.1:9822", url)
    monkeypatch.setenv("CUZK_HTTP_TOKEN", TOKEN)
    shutil.copy(INPUT, tmp_path)
    program("curl" if language == "sh" else "node")
    command = ["sh", "-ec"] if language == "sh" else ["node", "--input-type=module", "-e"]
    answer = json.loads(subprocess.check_output([*command, example], cwd=tmp_path))
    assert answer["publicSignals"] == PUBLIC
    for name, value in answer.items():
        (tmp_path / name).write_text(json.dumps(value))
    keys = httpx.get(f"{url}/v1/circuits", headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False)
    (tmp_path / "key").write_text(json.dumps(keys.json()[0]["verification_key"]))
    assert snarkjs_accepts(tmp_path / "key", tmp_path / "publicSignals", tmp_path / "proof")


@pytest.mark.heavy
def test_the_answers_are_as_the_description_says(url, tmp_path):
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "solvent"\n')
    result = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            *("run", f"{url}/v1/openapi.json", "--header", f"Authorization: Bearer {TOKEN}"),
            *("--seed", "1", "--max-examples", "25", "--suppress-health-check", "all"),
            # No schema can say which signals satisfy a circuit, and a cancelled job keeps its result.
            *("--exclude-checks", "positive_data_acceptance,use_after_free"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
