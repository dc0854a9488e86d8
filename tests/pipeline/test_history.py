"""The stored results, running a failed job again, and the names by which a person gives a job."""

import errno
import time
from contextlib import AsyncExitStack

import pytest
from support.engines import running, spooled
from support.fakes import FAKE, fake_proof, scripted
from support.stores import add, kept_names, opened, spool_names

from engine.errors import InputError, UnknownJobError
from engine.jobs.database import StoreError
from engine.jobs.history import search_folder
from engine.jobs.ids import id_for_request
from engine.jobs.messages import JobReport, Priority, State
from engine.jobs.orders import Control, HistoryFilter
from engine.jobs.requests import Inline, Request
from engine.pipeline.results import Results
from engine.scheduling.queue import JobQueue
from engine.service.orders import obey
from engine.telemetry.events import EventBus


async def test_filters_narrow_the_history_together(tmp_path):
    async with opened(tmp_path) as store:
        for id, kind, state, finished, late in (
            ("a", "porep", State.DONE, 100.0, None),
            ("b", "window-post", State.DONE, 200.0, 5.0),
            ("c", "window-post", State.FAILED, 300.0, None),
            ("d", "porep", State.FAILED, 400.0, 7.0),
            ("e", "porep", State.CANCELLED, 500.0, None),
        ):
            await store.finish(
                JobReport(id=id, kind=kind, state=state, finished=finished, late=late, proof=b"p")
            )
    async with opened(tmp_path) as store:
        for given, ids in (
            ({}, "edcba"),
            ({"failed": True}, "dc"),
            ({"late": True}, "db"),
            ({"failed": True, "late": True}, "d"),
            ({"kind": "window-post"}, "cb"),
            ({"since": 300, "kind": "porep"}, "ed"),
            ({"limit": 2}, "ed"),
        ):
            found = await store.history(HistoryFilter(**given))
            assert [(report.id, report.proof) for report in found] == [(id, None) for id in ids]
            assert search_folder(tmp_path, HistoryFilter(**given)) == found
        with pytest.raises(InputError, match="Did you mean window-post"):
            await store.history(HistoryFilter(kind="windowpost"))


async def fail(store, request):
    await add(store, request)
    await store.finish(JobReport(id=request.id, state=State.FAILED))


def sized(id, size, kind="porep"):
    return Request(kind, [Inline(bytes(size))], {"circuit": "c"} if kind == "circom" else {}, id)


async def test_kept_inputs_are_bounded_in_size_and_time(tmp_path, monkeypatch):
    async with opened(tmp_path, retry_size=25_000) as store:
        for id, size in (("a", 10_000), ("b", 10_000), ("c", 10_000), ("huge", 30_000), ("c", 10_000)):
            await fail(store, sized(id, size))
        assert [id for id in ("a", "b", "c", "huge") if await store.kept(id)] == ["b", "c"]
        assert len(spool_names(tmp_path)) == 2
    now = time.time()
    for hours, left in ((71, 2), (73, 0)):
        monkeypatch.setattr(time, "time", lambda hours=hours: now + 3600 * hours)
        async with opened(tmp_path) as store:
            await store._run(store._drop_expired)
            assert (len(spool_names(tmp_path)), store.said) == (left, [])
    async with opened(tmp_path, retry_hours=0) as store:
        await fail(store, sized("a", 10))
        assert not spool_names(tmp_path)


async def test_kept_inputs_make_way_for_a_new_job_on_a_full_disk(tmp_path, monkeypatch):
    def sync_with_room_for_one(folder):
        if len(spool_names(tmp_path)) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("engine.jobs.spool.sync_path", sync_with_room_for_one)
    async with opened(tmp_path) as store:
        await fail(store, sized("old", 10))
        await add(store, sized("new", 10))
        assert (await store.kept("old"), "The disk is full" in store.said[0]) == (None, True)
        with pytest.raises(StoreError, match="No space left"):
            await add(store, sized("more", 10))
        assert len(spool_names(tmp_path)) == 1


@pytest.mark.parametrize("restarts", [False, True])
async def test_inputs_that_made_way_are_forgotten_though_the_disk_stayed_full(
    tmp_path, monkeypatch, restarts
):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(opened(tmp_path))
        await fail(store, sized("old", 10))
        with monkeypatch.context() as full, pytest.raises(StoreError, match="No space left"):
            full.setattr("engine.jobs.database.transaction", no_room)
            await add(store, sized("new", 10))
        assert (spool_names(tmp_path), len(kept_names(tmp_path))) == (set(), 1)
        if restarts:
            await stack.aclose()
            store = await stack.enter_async_context(opened(tmp_path))
        await fail(store, sized("later", 10))
        assert spool_names(tmp_path) == kept_names(tmp_path)
        assert await store.kept("later")


async def test_a_private_input_does_not_outlast_its_job(tmp_path):
    async with opened(tmp_path) as store:
        await fail(store, sized("secret", 100, "circom"))
        assert (await store.kept("secret"), spool_names(tmp_path)) == (None, set())


@pytest.mark.heavy
async def test_a_failed_job_runs_again_after_a_restart(tmp_path, stage):
    stage.set("raise in synthesis", "KeyError")
    async with running(tmp_path, FAKE, backend="cpu") as engine:
        failed = await engine.result((await engine.submit(scripted("flaky", priority=Priority.HIGH))).id)
        await engine.result((await engine.submit(sized("secret", 9, "circom"))).id)
    stage.clear("raise in synthesis")
    async with opened(tmp_path / "state") as store:
        await add(store, scripted("left"))
    async with running(tmp_path, FAKE, backend="cpu") as engine:
        await engine.result("left")
        status = engine.status()
        assert (failed in status.jobs, failed.state, status.failed) == (True, State.FAILED, 0)
        stage.set("hold compute")
        for _ in range(2):
            (again,) = await obey(engine, Control("retry", match="fla"))
            assert (again.id, again.priority, again.state.is_final) == ("flaky", Priority.HIGH, False)
        stage.clear("hold compute")
        assert (await engine.result("flaky")).proof == fake_proof("flaky")
        assert (engine.status().done, spooled(engine)) == (2, [])
        assert [job.state for job in engine.status().jobs if job.id == "flaky"][-1] == State.DONE
        for id, cause in (
            ("flaky", "has not failed"),
            ("secret", "are private"),
            ("other", "there is no job"),
        ):
            with pytest.raises(InputError, match=cause):
                await engine.retry(id)
        # A program's id is taken as it is, or one that is not yet known could cancel another job.
        with pytest.raises(UnknownJobError):
            await obey(engine, Control("cancel", "fla"))


async def test_a_job_is_named_by_its_id_a_prefix_or_curio_s_request_id(tmp_path):
    window = "wdpost-1000-0-[1 22 3 4 5 6 7 8]"
    async with opened(tmp_path) as store:
        results = Results(store, queue := JobQueue(1, 1, 0), EventBus(), False)

        async def ended(id, digest="d"):
            await store.finish(JobReport(id=id, state=State.FAILED, digest=digest))
            return id

        for id in ("job-1", "job-10", "job-11", "other"):
            await ended(id)
        await ended(id_for_request(window, "first"), "first")
        latest = await ended(id_for_request(window, "second"), "second")
        await ended(id_for_request(window.replace(" ", "_"), "alike"), "alike")
        sector = await ended(id_for_request("porep-1000-1", "d"))
        await ended(id_for_request("porep-1000-12", "d"))
        for text, id in (("job-1", "job-1"), ("o", "other"), (window, latest), ("porep-1000-1", sector)):
            assert await results.resolve(text) == id
        for text, cause in (
            ("job-", "more than one job: job-11, job-10, job-1"),
            ("%", "no job"),
            ("j_b", "no job"),
        ):
            with pytest.raises(InputError, match=cause):
                await results.resolve(text)

        await add(store, scripted("running"))
        entry = (await store._run(lambda: store._job("running"))).entry()
        entry.id = id_for_request(window, entry.digest)
        queue.add(entry)
        assert await results.resolve(window) == entry.id
