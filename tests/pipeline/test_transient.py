"""Jobs that last only as long as their calls, and what makes them cheap."""

import asyncio
import os

import pytest
from support.engines import running, settings_for, until
from support.fakes import FAKE, fake_proof, scripted

from engine.config import Jobs
from engine.huge_pages import HUGE_PAGE_BYTES
from engine.jobs.messages import JobReport, Notice, State
from engine.jobs.orders import HistoryFilter
from engine.jobs.payload import hash_inputs, read_inputs
from engine.jobs.records import Entry
from engine.jobs.requests import Inline, Request
from engine.jobs.spool import in_memory
from engine.jobs.store import Store
from engine.pipeline.engine import Engine
from engine.scheduling.budget import PROCESS_BYTES


@pytest.mark.parametrize("size", [0, 100, 2**16, 3 * HUGE_PAGE_BYTES + 5])
@pytest.mark.parametrize("is_transient", [False, True])
def test_inputs_in_memory_are_read_back_as_they_came(size, is_transient):
    parts = [b"first", os.urandom(size), b"last"]
    request = Request("wpost", [Inline(part) for part in parts], is_transient=is_transient)
    with in_memory(hash_inputs(request, None), parts) as inputs:
        assert [source.data for source in read_inputs(inputs.payload, inputs.spool)] == parts


async def test_a_result_is_announced_once_and_is_stored_though_its_caller_did_not_wait(tmp_path, stage):
    events = []
    async with running(tmp_path, FAKE, backend="cpu") as engine:
        engine.listen(events.append)
        first = await engine.prove_transient(scripted("a"))
        assert (first.proof, first.digest) == (fake_proof("a"), None)
        assert await engine.find(first.id) == first
        last = await engine.prove_transient(scripted("a"))
    assert [event for event in events if isinstance(event, JobReport | Notice)] == [first, last]
    async with Engine(settings_for(tmp_path, backend="cpu"), FAKE) as engine:
        assert [each.id for each in await engine.history(HistoryFilter())] == [last.id, first.id]


async def test_results_that_end_together_share_their_commits(tmp_path):
    store, ids = Store(tmp_path / "state", Jobs()), [f"call-{number}" for number in range(100)]
    await store.open()
    for id in ids:
        entry = Entry(id, "porep", "", scripted(id).priority, None, 0, 0, is_transient=True)
        await store.add(entry, hash_inputs(scripted(id), None), [])
    await asyncio.gather(*(store.finish(JobReport(id=id, state=State.DONE)) for id in ids))
    assert [each.id for each in await store.undelivered(200)] == ids
    await store.close()
    assert int((tmp_path / "state" / "jobs.commits").read_text().split()[0]) == 2


@pytest.mark.heavy
@pytest.mark.parametrize(("configured", "wasm_bytes", "workers"), [(None, 1, 5), (4, 1, 4), (None, 0, 4)])
async def test_a_worker_and_a_slot_are_added_while_work_waits_for_a_wasm(
    tmp_path, stage, monkeypatch, configured, wasm_bytes, workers
):
    monkeypatch.setattr("engine.scheduling.budget.usable_cores", lambda: 8)
    monkeypatch.setattr("engine.catalog.Catalog.synthesis_bytes", lambda *_: wasm_bytes)
    stage.set("hold synthesis of a")
    async with running(tmp_path, FAKE, backend="cuda", pipeline__synthesis_workers=configured) as engine:
        await engine.preload("wpost-2k")
        await engine.submit(scripted("a", partitions=6))
        await until(lambda: len(stage.read("synthesis")) == workers)
        assert (engine._executor.pools.synthesis.size, engine.status().host.slots) == (workers, 5 + workers)
        stage.clear("hold synthesis of a")
        assert (await engine.result("a")).proof == fake_proof("a", 6)


@pytest.mark.heavy
async def test_no_worker_is_added_that_the_budget_has_no_room_for(tmp_path, stage, monkeypatch):
    monkeypatch.setattr("engine.scheduling.budget.usable_cores", lambda: 8)
    monkeypatch.setattr("engine.catalog.Catalog.synthesis_bytes", lambda *_: 1)
    stage.set("hold synthesis of a")
    async with running(tmp_path, FAKE, backend="cuda", pipeline__synthesis_workers=None) as engine:
        await engine.preload("wpost-2k")
        ledger = engine._executor._admission.ledger
        # This stands for other work that has all but filled the budget.
        ledger.host_only_bytes = ledger.host_budget - ledger.on_host() - PROCESS_BYTES // 2
        await engine.submit(scripted("a", partitions=6))
        await until(lambda: len(stage.read("synthesis")) >= 4)
        assert ledger.on_host() <= ledger.host_budget
        assert engine._executor.pools.synthesis.size == 4
        stage.clear("hold synthesis of a")
        assert (await engine.result("a")).proof == fake_proof("a", 6)
