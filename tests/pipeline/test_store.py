import asyncio
import hashlib
import os
import shutil
import sqlite3
import stat
import threading

import pytest
from support.engines import settings_for, until
from support.fakes import FAKE, scripted
from support.paths import DATA
from support.stores import add, task_in

from engine.config import Jobs
from engine.errors import InputError
from engine.jobs.database import StateFolder, StoreError
from engine.jobs.digests import Digests
from engine.jobs.hashing import SMALLEST_PIECE
from engine.jobs.messages import JobReport, Priority, State
from engine.jobs.payload import hash_inputs, read_inputs
from engine.jobs.records import Entry
from engine.jobs.requests import Inline, Request
from engine.jobs.store import Store
from engine.pipeline.engine import Engine


@pytest.fixture
async def store(tmp_path):
    opened = Store(tmp_path / "state", Jobs(keep_results=2), keeps_undelivered=True)
    await opened.open()
    yield opened
    await opened.close()


async def test_inline_inputs_are_private_and_go_with_the_job(store, tmp_path):
    await add(store, scripted("job"))
    (spooled,) = (tmp_path / "state" / "spool").iterdir()
    assert all(
        stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
        for path in [(tmp_path / "state"), *(tmp_path / "state").rglob("*")]
    )
    await store.finish(JobReport(id="job", state=State.DONE))
    assert not spooled.exists()


async def test_a_path_is_recorded_and_a_change_to_it_is_noticed(store, tmp_path):
    (tmp_path / "c1").write_text("one")
    await add(store, Request("porep", [tmp_path / "c1"], id="job"))
    assert list((tmp_path / "state" / "spool").iterdir()) == []
    (tmp_path / "c1").write_text("two")
    with pytest.raises(InputError, match="c1: has changed since"):
        await task_in(store, "job")


@pytest.mark.parametrize("size", [SMALLEST_PIECE - 1, SMALLEST_PIECE, 2 * SMALLEST_PIECE + 1])
@pytest.mark.parametrize("must_last", [True, False])
def test_a_change_to_any_piece_of_a_large_input_is_noticed(tmp_path, size, must_last):
    (path := tmp_path / "c1").write_bytes(data := os.urandom(size - 1) + bytes(1))
    payload = hash_inputs(Request("porep", [path]), None, must_last)
    if must_last:
        assert payload.inputs[0].sha256 == hashlib.sha256(data).hexdigest()
    assert hash_inputs(Request("porep", [Inline(data)]), None, must_last).digest() == payload.digest()
    assert read_inputs(payload, tmp_path)[0].data == data
    flipped = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in (0, size // 2, size - 1)]
    for changed in [*flipped, data[:-1], b""]:
        path.write_bytes(changed)
        assert hash_inputs(Request("porep", [path]), None, must_last).digest() != payload.digest()
        with pytest.raises(InputError, match="c1: has changed since"):
            read_inputs(payload, tmp_path)[0]


@pytest.mark.parametrize("each", [2**19, 2**20, 2**21])
@pytest.mark.parametrize("size", [2**21, 2**21 + 1, 2**22 - 1])
def test_a_stored_job_s_pieces_may_be_of_any_size(tmp_path, size, each):
    (path := tmp_path / "c1").write_bytes(data := os.urandom(size))
    payload = hash_inputs(Request("porep", [path]), None)
    payload.inputs[0].pieces = [hashlib.sha256(data[at:][:each]).hexdigest() for at in range(0, size, each)]
    assert read_inputs(payload, tmp_path)[0].data == data


def test_an_input_is_read_whole_from_a_file_system_that_gives_little_at_a_time(tmp_path, monkeypatch):
    (path := tmp_path / "c1").write_bytes(data := os.urandom(SMALLEST_PIECE + 5000))
    expected, pread, preadv = (
        hash_inputs(Request("porep", [Inline(data)]), None).digest(),
        os.pread,
        os.preadv,
    )
    monkeypatch.setattr(os, "pread", lambda file, size, at: pread(file, min(size, 2**16), at))
    monkeypatch.setattr(os, "preadv", lambda file, into, at: preadv(file, [into[0][: 2**16]], at))
    assert (payload := hash_inputs(Request("porep", [path]), None)).digest() == expected
    assert read_inputs(payload, tmp_path)[0].data == data


@pytest.mark.parametrize(("kind", "is_temporary"), [("circom", False), ("porep", True), ("circom", True)])
async def test_a_large_inputs_digest_is_the_usual_one_wherever_it_can_be_met_again(
    tmp_path, kind, is_temporary
):
    request = Request(kind, [Inline(bytes(2 * SMALLEST_PIECE))], {"circuit": "c"} if kind == "circom" else {})
    digests = Digests() if kind == "circom" and is_temporary else None
    async with Engine(settings_for(tmp_path), FAKE, is_temporary=is_temporary, digests=digests) as engine:
        assert (await engine.submit(request)).digest == engine.digests.of(hash_inputs(request, None))


async def test_changes_that_wait_together_take_one_commit_and_fail_alone(store, tmp_path):
    async def while_the_thread_is_busy(*calls):
        busy = store._thread.submit((free := threading.Event()).wait)
        try:
            await until(busy.running)
            tasks = [asyncio.create_task(call) for call in calls]
            await until(lambda: len(store._commits._waiting) == len(calls))
            assert not any(task.done() for task in tasks)
        finally:
            free.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    def finish(id):
        return store.finish(JobReport(id=id, state=State.DONE))

    folder = StateFolder(tmp_path / "state")
    for id in "ab":
        await add(store, scripted(id))
    before = folder.recorded_commits()
    await while_the_thread_is_busy(finish("a"), finish("b"), add(store, scripted("c")))
    assert (folder.recorded_commits() - before, len(folder.spool.names())) == (1, 1)

    unknown = Entry("unknown", "porep", "", Priority.NORMAL, None, 0, 0)
    outcomes = await while_the_thread_is_busy(finish("c"), store.restore(unknown), finish("d"))
    assert [type(each) for each in outcomes] == [type(None), InputError, type(None)]
    assert [report.id for report in await store.undelivered(9)] == list("abcd")


async def test_only_delivered_results_are_forgotten(store):
    for id in "abcd":
        await store.finish(JobReport(id=id, state=State.DONE))
        await store.mark_delivered([id] if id != "a" else [])
    assert [id for id in "abcd" if await store.result(id)] == ["a", "c", "d"]
    assert [report.id for report in await store.undelivered(9)] == ["a"]


async def test_a_full_disk_refuses_the_job_and_leaves_nothing(store, tmp_path):
    await store._run(lambda: store._database.db.execute("PRAGMA max_page_count = 1").fetchall())
    with pytest.raises(StoreError, match="full"):
        for number in range(1000):
            await add(store, scripted(f"job-{number}"))
    assert len(list((tmp_path / "state" / "spool").iterdir())) == number


async def test_one_engine_at_a_time(store, tmp_path):
    second = Store((tmp_path / "state"), Jobs())
    with pytest.raises(InputError, match="in use by another cuzk"):
        await second.open()
    await second.close()


async def test_a_later_format_and_a_damaged_file_are_refused(tmp_path):
    sqlite3.connect(tmp_path / "jobs.sqlite").execute("PRAGMA user_version = 99").connection.close()
    for error, cause in ((InputError, "has format 99"), (StoreError, "not a database")):
        store = Store(tmp_path, Jobs())
        with pytest.raises(error, match=cause):
            await store.open()
        await store.close()
        (tmp_path / "jobs.sqlite").write_bytes(os.urandom(5000))


async def test_a_store_of_format_1_opens_whole(tmp_path):
    shutil.copytree(DATA / "store-1" / "spool", tmp_path / "spool")
    sqlite3.connect(tmp_path / "jobs.sqlite").executescript(
        (DATA / "store-1" / "jobs.sql").read_text()
    ).connection.close()
    (orphan := tmp_path / "spool" / ("0" * 32)).write_text("left by a crash")
    store = Store(tmp_path, Jobs())
    (entry,) = await store.open()
    assert (entry.id, entry.priority, entry.deadline) == ("queued", Priority.HIGH, 2e9)
    async with store.inputs("queued") as inputs:
        assert inputs.payload.digest() == entry.digest
    assert (await task_in(store, "queued")).circuit_name == "wpost-2k"
    assert len((await store.result("finished")).proof) == 192
    assert [file.read_text() for file in tmp_path.glob(f"set-aside/*/{orphan.name}")] == ["left by a crash"]
    await store.close()


@pytest.mark.parametrize("name", ["jobs.sqlite", "jobs.sqlite-wal", "jobs.sqlite-shm", "jobs.sqlite-journal"])
@pytest.mark.parametrize("leave", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("gone/away")])
async def test_a_stale_file_in_the_way_is_named(tmp_path, name, leave):
    leave(tmp_path / name)
    store = Store(tmp_path, Jobs())
    with pytest.raises(InputError, match=f"/{name}: is not a file"):
        await store.open()
    await store.close()
