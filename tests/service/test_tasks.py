"""No part of a service dies in silence: it recovers and says so, or the process exits."""

import asyncio
import inspect
import itertools
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from unittest.mock import AsyncMock

import pytest
from fleet.hosts import Hosts, in_state, notices, proof_of
from support.engines import PATIENCE, settings_for, until
from support.fakes import FAKE, fake_proof, scripted

from engine.concurrency.tasks import TaskGroup, TaskOwner, all_of
from engine.errors import CuzkError, HostError
from engine.jobs.messages import State
from engine.jobs.orders import Control
from engine.pipeline.engine import Engine
from engine.service.mqtt.client import connect
from engine.service.node import open_node

# The MQTT task's own children, whose failure is their parent's.
WITHIN_MQTT = ("MqttAdapter._receive", "MqttAdapter._send_status")


def long_lived(engine):
    return {task.get_name(): task for task in engine.tasks._tasks}


def is_answering(task):
    """An exception during an answer fails that message alone, and not the task that took it."""
    coroutine = task.get_coro()
    while inspect.iscoroutine(coroutine):
        if coroutine.__qualname__.startswith("Responder."):
            return True
        coroutine = coroutine.cr_await
    return False


async def raise_in(task):
    """Raises an exception from whatever the task is waiting for, as a bug there would."""

    def awaited(task):
        future = task._fut_waiter
        for inner in [future, *getattr(future, "_children", ())]:
            if found := awaited(inner) if isinstance(inner, asyncio.Task) else None:
                return found
        return future if type(future) is asyncio.Future and not future.done() else None

    future = await until(lambda: not is_answering(task) and awaited(task))
    future.set_exception(ValueError("a private value"))


async def fail_and_recover(engine, task, name):
    heard = []
    engine.listen(lambda event: heard.append(getattr(event, "text", "")))
    await raise_in(task)
    expected = f"The task '{name}' failed, and starts again: internal error: ValueError at "
    await until(lambda: any(text.startswith(expected) for text in heard))
    assert "private" not in "".join(heard)


@pytest.mark.heavy
async def test_each_long_lived_task_recovers_from_an_exception(tmp_path, stage):
    listeners = {"grpc__listen": "127.0.0.1:0", "metrics__listen": "127.0.0.1:0"}
    settings = settings_for(tmp_path, backend="cuda", node="tasks", **listeners)
    async with open_node(settings, FAKE) as node:
        engine = node.engine
        await engine.ready()
        await node.mqtt.connected.wait()
        names = list(long_lived(engine))
        assert {"MQTT", "MQTT inbox", "dispatcher", "housekeeping", "sensors", "gpu 0 worker"} < set(names)
        async with connect(settings, PATIENCE) as client:
            for number, name in enumerate([*names, *WITHIN_MQTT]):
                inner = (task for task in asyncio.all_tasks() if task.get_coro().__qualname__ == name)
                task = long_lived(engine).get(name) or next(inner)
                await fail_and_recover(engine, task, name if name in names else "MQTT")
                await client.submit(scripted(id := f"job-{number}"))
                assert (await client.result(id)).proof == fake_proof(id), name
                await until(lambda: engine.state == "ready")
        assert set(names) <= set(long_lived(engine))


async def test_an_order_that_fails_is_logged_unless_its_sender_is_at_fault(tmp_path, stage, monkeypatch):
    errors = {"internal error: ValueError": ValueError("a private value"), "no disk": HostError("no disk")}
    settings = settings_for(tmp_path, backend="cpu", node="orders")
    async with open_node(settings, FAKE) as node, connect(settings, PATIENCE) as client:
        for cause, error in errors.items():
            monkeypatch.setattr(node.engine, "history", AsyncMock(side_effect=error))
            with pytest.raises(CuzkError, match=cause):
                await client.control(Control("history"))
            assert f"The order history failed: {cause}" in notices(node.engine)
        with pytest.raises(CuzkError, match="absent"):
            await client.control(Control("cancel", "absent"))
        assert not re.search("private|absent", notices(node.engine))


@pytest.mark.heavy
async def test_a_coordinators_own_task_recovers_too(tmp_path, stage):
    with Hosts(tmp_path) as hosts:
        async with hosts.coordinator() as engine:
            await fail_and_recover(engine, long_lived(engine)["fleet"], "fleet")
            await in_state(engine, hosts.worker("late"), "ready")
            await engine.submit(scripted("job"))
            assert await proof_of(engine, "job") == fake_proof("job")


@pytest.mark.heavy
async def test_a_coordinator_gives_up_on_a_verifying_key_that_kills_its_reader(tmp_path, stage):
    stage.set("crash on verifying key")
    with Hosts(tmp_path) as hosts:
        async with hosts.coordinator(pipeline__attempts=2) as engine:
            await engine.submit(scripted("job"))
            assert "worker ended with signal 9 (2 attempts)" in (await engine.result("job")).error
            assert "Trying again" in notices(engine)


@pytest.mark.parametrize("command", ["serve", pytest.param("worker", marks=pytest.mark.heavy)])
def test_a_task_that_keeps_failing_ends_the_process_with_an_error(tmp_path, command):
    program = (
        "from engine.telemetry.local_monitor import LocalMonitor; LocalMonitor._sample_host = None\n"
        "from cuzk_tui.entry import main; main()"
    )
    with Hosts(tmp_path) as hosts:
        own = {"serve": ["--state", tmp_path / "state"], "worker": [hosts.address, "--certs", hosts.certs]}
        arguments = [command, "--dev", "--backend", "cpu", "--node", "failing", *own[command]]
        ended = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert ended.returncode == 1
    assert (
        "the task 'sensors' failed: internal error: TypeError at telemetry/" in ended.stderr.splitlines()[-1]
    )


async def test_an_engine_with_a_dead_part_is_not_ready_and_keeps_nobody_waiting(tmp_path, stage):
    async def bug():
        raise KeyError

    stage.set("hold compute")
    async with Engine(settings_for(tmp_path, backend="cpu"), FAKE) as engine:
        await engine.ready()
        await engine.submit(scripted("job"))
        engine.tasks.spawn("once", bug())
        with pytest.raises(CuzkError, match="the task 'once' failed: internal error: KeyError"):
            await engine.result("job")
        assert engine.status().state == "stopped"


async def test_a_damaged_undelivered_result_does_not_stop_mqtt(tmp_path, stage):
    settings = settings_for(tmp_path, backend="cpu", node="damaged")
    async with Engine(settings, FAKE) as engine:
        for id in ("spoiled", "whole"):
            await engine.result((await engine.submit(scripted(id))).id)
    with closing(sqlite3.connect(settings.state_folder / "jobs.sqlite")) as db, db:
        db.execute("UPDATE results SET report = x'7bff' WHERE id = 'spoiled'")
    async with open_node(settings, FAKE) as node, connect(settings, PATIENCE) as client:
        assert (await client.result("whole")).proof == fake_proof("whole")
        spoiled = await client.result("spoiled")
        assert (spoiled.state, "is damaged" in spoiled.error) == (State.FAILED, True)
        await client.submit(scripted("spoiled"))
        assert (await client.result("spoiled")).proof == fake_proof("spoiled")
        assert "failed, and starts again" not in notices(node.engine)


async def test_a_task_that_awaits_what_another_cancelled_does_not_end_unseen():
    owner, future = TaskOwner(lambda level, text: None), asyncio.get_running_loop().create_future()

    async def work():
        await future

    owner.spawn("job", work())
    await asyncio.sleep(0)
    future.cancel()
    assert "the task 'job' failed: internal error: CancelledError" in str(await owner.failed())


async def soon_fails():
    await asyncio.sleep(0)
    raise KeyError


async def test_a_task_that_outlived_a_failed_group_is_still_started_again():
    heard, runs = [], itertools.count()
    owner = TaskOwner(lambda level, text: heard.append(text))

    async def work():
        if next(runs) == 0:
            with pytest.raises(KeyError):
                await all_of([soon_fails(), asyncio.sleep(PATIENCE)])
            raise ValueError

    await owner.keep_running("work", work)
    assert [text.partition(":")[0] for text in heard] == ["The task 'work' failed, and starts again"]


@pytest.mark.parametrize("fails_within_the_block", [False, True])
@pytest.mark.parametrize("others", [0, 1])
async def test_a_failed_group_takes_back_its_own_cancellation_and_no_other(fails_within_the_block, others):
    async def work():
        with pytest.raises(ExceptionGroup):
            async with TaskGroup() as group:
                child = group.create_task(soon_fails())
                if others:
                    child.add_done_callback(lambda _: task.cancel())
                await asyncio.sleep(PATIENCE * fails_within_the_block)
        counts.append(task.cancelling())

    counts = []
    await asyncio.wait([task := asyncio.create_task(work())])
    assert counts == [others]
