"""An aggregate job's way through the engine: no device, a span of its own, and memory from the budget."""

import base64
import json

import pytest
from msgspec import UNSET
from support.engines import running, sample_request, settings_for, until
from support.fakes import FAKE_DEVICE
from support.sectors import HELD_AGGREGATION, aggregate_job, request_of, write_keys
from support.stores import add, opened

import cuzk
from engine.errors import InputError
from engine.groth16.snarkpack.prove import memory_for
from engine.jobs.maintenance import downgrade
from engine.jobs.messages import Priority, State
from engine.scheduling.budget import PROCESS_BYTES, process_bytes
from engine.service.batch import SKIPPED, Batch
from engine.service.batch_list import read_jobs

JOB, MEMORY = aggregate_job(3), memory_for(3)


@pytest.fixture
def keys(tmp_path):
    return write_keys(tmp_path / "keys", 4)


async def test_it_needs_no_proving_key_and_holds_up_no_other_job(tmp_path, keys, stage):
    stage.set("hold aggregation")
    async with running(tmp_path, HELD_AGGREGATION, dev_params=keys, backend="cpu") as engine:
        idle = engine.status().host.reserved_bytes
        id = (await engine.submit(request_of(JOB))).id
        await until(lambda: engine.status().running)
        assert engine.status().host.reserved_bytes == idle + MEMORY
        assert engine.status().jobs[0].stage == "aggregation"
        await cuzk.prove_on(engine, sample_request("wpost-2k", priority=Priority.LOW))
        stage.clear("hold aggregation")
        report = await engine.result(id)
        assert (report.state, report.circuit, report.partitions, report.dev) == (
            State.DONE,
            "porep-2k",
            [],
            True,
        )
        assert {name for name, seconds in report.timings.items() if seconds} - {"queue", "unaccounted"} == {
            *("parse", "aggregation", "total")
        }
        assert [key.circuit for key in engine.status().devices[0].keys] == ["wpost-2k"]
        cuzk.verify(JOB, report.proof, engine.settings)
        assert report.stage is UNSET
        # The engine, its device and its pools' workers, of which the aggregation's is now idle.
        assert idle == (2 + len(engine._executor.pools.workers)) * PROCESS_BYTES


@pytest.mark.heavy
async def test_a_cancelled_one_gives_its_memory_back_and_the_next_has_its_turn(tmp_path, keys, stage):
    stage.set("hold aggregation")
    given = {"dev_params": keys, "backend": "cpu"}
    room = process_bytes(settings_for(tmp_path, **given), False, 1) + MEMORY * 3 // 2
    async with running(tmp_path, HELD_AGGREGATION, memory__host=f"{room // 2**20}MiB", **given) as engine:
        await engine.submit(request_of(JOB | {"id": "first"}))
        await until(lambda: engine.status().running)
        await engine.submit(request_of(JOB | {"id": "second"}))
        await until(
            lambda: any("waiting for host memory" in (job.waiting or "") for job in engine.list_jobs(2))
        )
        await engine.cancel("first")
        stage.clear("hold aggregation")
        assert (await engine.result("second")).state == State.DONE


@pytest.mark.heavy
async def test_a_budget_that_is_too_small_is_named(tmp_path, keys, stage):
    room = process_bytes(settings_for(tmp_path), False, 1) + MEMORY // 2
    async with running(
        tmp_path, FAKE_DEVICE, dev_params=keys, backend="cpu", memory__host=f"{room // 2**20}MiB"
    ) as engine:
        report = await engine.result((await engine.submit(request_of(JOB))).id)
        assert (report.state, report.fault) == (State.FAILED, "device")
        assert "its aggregation needs at least" in report.error


@pytest.mark.heavy
async def test_a_batch_skips_a_valid_aggregate_and_keeps_what_it_replaces(tmp_path, keys, stage):
    (jobs := tmp_path / "jobs.jsonl").write_text(json.dumps(JOB | {"id": "a"}))
    (out := tmp_path / "out").mkdir()
    (out / "a.proof").write_bytes(earlier := base64.b64decode(JOB["sectors"][0]["proof"]))
    reports = []
    async with running(tmp_path, FAKE_DEVICE, dev_params=keys, backend="cpu") as engine:
        for _ in range(2):
            await Batch(engine, out, reports.append).run(read_jobs(jobs))
        cuzk.verify(JOB, (out / "a.proof").read_bytes(), engine.settings)
    assert [(each.state, each.note) for each in reports] == [(State.DONE, None), (State.DONE, SKIPPED)]
    assert (out / "a.proof.old").read_bytes() == earlier


async def test_a_store_with_one_unfinished_is_not_taken_back_to_format_1(tmp_path):
    async with opened(tmp_path) as store:
        await add(store, request_of(JOB | {"id": "a"}))
    with pytest.raises(InputError, match=r"release 0\.1\.0 cannot read the job a\. Let it finish"):
        downgrade(tmp_path)
    async with opened(tmp_path) as store:
        assert [entry.id for entry in store.entries] == ["a"]
