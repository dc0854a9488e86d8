"""Order, batching, cancelling and draining, on fake devices."""

import asyncio
import time
from unittest.mock import Mock

import pytest
from support.engines import devices, running, spooled, until
from support.fakes import FAKE, fake_proof, scripted

from engine.errors import InputError, UnavailableError
from engine.filecoin.parameters import Parameters
from engine.jobs.messages import Priority, State
from engine.jobs.store import Entry
from engine.scheduling.queue import JobQueue


def computed(stage):
    return [tag for batch in stage.read("batch") for tag in batch["tags"]]


def steps(engine, id):
    return next((job.partitions for job in engine.status().jobs if job.id == id), None)


async def occupy(engine, stage, id="first", **script):
    """Has a job sit on the device until "hold compute" is cleared."""
    stage.set("hold compute")
    await engine.submit(scripted(id, **script))
    await until(lambda: id in computed(stage))


async def results(engine, *ids):
    return [await engine.result(id) for id in ids]


async def test_priority_then_deadline_then_arrival(tmp_path, stage):
    async with running(tmp_path, FAKE, backend="cpu", pipeline__slots=1) as engine:
        await occupy(engine, stage)
        soon = time.time() + 1000
        jobs = {
            "low": {"priority": Priority.LOW, "deadline": soon},
            "normal-1": {},
            "normal-2": {},
            "raised": {"priority": Priority.LOW},
            "later": {"deadline": soon + 1},
            "sooner": {"deadline": soon},
            "high": {"priority": Priority.HIGH},
        }
        for id, fields in jobs.items():
            await engine.submit(scripted(id, **fields))
        await engine.set_priority("raised", Priority.HIGH)
        await until(lambda: steps(engine, "high") and steps(engine, "raised"))
        order = ["first", "raised", "high", "sooner", "later", "normal-1", "normal-2", "low"]
        assert [job.id for job in engine.status().jobs if job.id != "first"] == order[1:]
        stage.clear("hold compute")
        await results(engine, *jobs)
    assert computed(stage) == order


async def test_waiting_partitions_of_one_circuit_go_together(tmp_path, stage):
    async with running(tmp_path, FAKE, backend="cuda", pipeline__batch=3) as engine:
        await occupy(engine, stage, "lone")
        shapes = {"a": ("wpost-2k", 2), "other": ("wpost-8m", 1), "b": ("wpost-2k", 1), "c": ("wpost-2k", 1)}
        for id, (circuit, partitions) in shapes.items():
            await engine.submit(scripted(id, circuit, partitions))
            await until(lambda: set(steps(engine, id)) == {"ready"})  # noqa: B023
        # One more round trip, so that the last upload has reached the lane.
        await asyncio.sleep(0.5)
        stage.clear("hold compute")
        for id, (_, partitions) in shapes.items():
            assert (await engine.result(id)).proof == fake_proof(id, partitions)
    assert [batch["tags"] for batch in stage.read("batch")] == [["lone"], ["a", "a", "b"], ["other"], ["c"]]


async def test_a_critical_job_passes_a_busy_device_pool_and_slots(tmp_path, stage):
    async with running(tmp_path, FAKE, backend="cuda", pipeline__slots=2) as engine:
        await occupy(engine, stage)
        stage.set("hold synthesis of second")
        for id in ("second", "third"):
            await engine.submit(scripted(id))
        await until(lambda: any(entry["tag"] == "second" for entry in stage.read("synthesis")))
        await engine.submit(scripted("block", "winning-2k", priority=Priority.CRITICAL))
        assert (await engine.result("block")).proof == fake_proof("block")
        assert (engine.status().done, stage.read("batch")[-1]["lane"]) == (1, "critical")
        stage.clear("hold compute")
        stage.clear("hold synthesis of second")
        assert {report.state for report in await results(engine, "first", "second", "third")} == {State.DONE}


async def test_a_low_job_is_not_starved(tmp_path, stage):
    async with running(
        tmp_path, FAKE, backend="cpu", pipeline__slots=1, pipeline__patience_seconds=0.2
    ) as engine:
        await occupy(engine, stage)
        await engine.submit(scripted("low", priority=Priority.LOW))
        for number in range(8):
            await engine.submit(scripted(f"high-{number}", priority=Priority.HIGH))
        await until(
            lambda: steps(engine, "low") and any("low has waited" in n.text for n in engine.status().notices)
        )
        stage.clear("hold compute")
        await engine.result("high-7")
    assert computed(stage)[:2] == ["first", "low"]


async def test_cancelling_frees_memory_and_spares_the_neighbours(tmp_path, stage):
    async with running(tmp_path, FAKE, backend="cpu", pipeline__slots=3) as engine:
        await occupy(engine, stage, "on-device")
        stage.set("hold synthesis of in-synthesis")
        # Calls to the device have a thread each, so this job could otherwise get there before kept-0.
        stage.set("hold synthesis of kept-1")
        await engine.submit(scripted("ready"))
        await until(lambda: steps(engine, "ready") == ["ready"])
        ids = ["in-synthesis", *(f"kept-{number}" for number in range(6)), "queued"]
        for id in ids:
            await engine.submit(scripted(id))
        await until(lambda: any(entry["tag"] == "in-synthesis" for entry in stage.read("synthesis")))
        for id in ("queued", "ready", "in-synthesis", "on-device"):
            report = await engine.cancel(id)
            assert (report.state, report.proof) == (State.CANCELLED, None)
        await until(lambda: "kept-0" in computed(stage))
        stage.clear("hold synthesis of kept-1")
        stage.clear("hold compute")
        for id in ids[1:-1]:
            assert (await engine.result(id)).proof == fake_proof(id)
        assert (await engine.cancel("kept-0")).state == State.DONE
        assert engine.status().host.slots_in_use == 0
        assert spooled(engine) == []
        with pytest.raises(InputError, match="no job 'nobody'"):
            await engine.cancel("nobody")

        await engine.submit(scripted("queued"))
        assert (await engine.result("queued")).proof == fake_proof("queued")


async def test_drain_finishes_what_runs_and_keeps_the_rest(tmp_path, stage):
    ids = [f"queued-{number}" for number in range(6)]
    async with running(tmp_path, FAKE, backend="cpu", pipeline__slots=1) as engine:
        await occupy(engine, stage, partitions=3)
        for id in ids:
            await engine.submit(scripted(id))
        engine.drain()
        with pytest.raises(UnavailableError, match="draining"):
            await engine.submit(scripted("late"))
        stage.clear("hold compute")
        await engine.drained()
        assert (await engine.find("first")).proof == fake_proof("first", 3)
        assert computed(stage) == ["first"] * 3
    async with running(tmp_path, FAKE, backend="cpu") as engine:
        assert [report.proof for report in await results(engine, *ids)] == [fake_proof(id) for id in ids]


async def test_ids_and_payloads(tmp_path, stage):
    async with running(tmp_path, FAKE, backend="cpu", jobs__max_queued=2) as engine:
        stage.set("hold compute")
        twins = await asyncio.gather(*(engine.take(scripted("job", partitions=2), None) for _ in range(3)))
        assert sorted(is_new for _, is_new in twins) == [False, False, True]
        with pytest.raises(InputError, match="another payload"):
            await engine.submit(scripted("job", partitions=3))
        await engine.submit(scripted("bad", partitions=3, crash="partition 1"))
        with pytest.raises(UnavailableError, match="limit of 2 jobs"):
            await engine.submit(scripted("one-too-many"))
        stage.clear("hold compute")
        assert (await engine.result("job")).proof == fake_proof("job", 2)
        assert (await engine.submit(scripted("job", partitions=2))).proof == fake_proof("job", 2)
        with pytest.raises(InputError, match="another payload"):
            await engine.submit(scripted("job", partitions=3))
        assert computed(stage).count("job") == 2

        failed = await engine.result("bad")
        assert (failed.state, failed.fault, failed.error) == (State.FAILED, "input", "partition 1 is bad")
        await engine.submit(scripted("bad", partitions=3))
        assert (await engine.result("bad")).proof == fake_proof("bad", 3)


async def test_a_development_proof_is_not_served_in_production(tmp_path, stage):
    for dev in (True, False):
        async with running(tmp_path, FAKE, backend="cpu", dev=dev) as engine:
            assert (await engine.submit(scripted("job"))).state == State.ACCEPTED
            assert (await engine.result("job")).dev == dev


async def test_a_proof_under_one_development_key_is_not_served_under_another(tmp_path, stage):
    (keys := tmp_path / "keys").mkdir()
    for key, state in [(b"one", State.ACCEPTED), (b"one", State.DONE), (b"other", State.ACCEPTED)]:
        Parameters(keys, dev=True).path("wpost-2k", "vk").write_bytes(key)
        async with running(tmp_path, FAKE, backend="cpu", dev_params=keys) as engine:
            assert (await engine.submit(scripted("job", "wpost-2k"))).state == state
            assert (await engine.result("job")).state == State.DONE


async def test_two_cards_overlap_and_one_can_serve_alone(tmp_path, stage):
    stage.set("gpus", 2)
    async with running(tmp_path, FAKE, backend="cuda") as engine:
        await occupy(engine, stage, "a")
        await occupy(engine, stage, "b")
        assert {batch["gpu"] for batch in stage.read("batch")} == {0, 1}
        assert sorted(device.current for device in engine.status().devices) == [[("a", 0)], [("b", 0)]]
        stage.set("broken 0")
        devices(engine)[0].worker.kill()
        await until(lambda: engine.status().devices[0].state == "failed")
        stage.clear("hold compute")
        await engine.submit(scripted("c", partitions=4))
        assert {report.state for report in await results(engine, "a", "b", "c")} == {State.DONE}
        assert engine.status().state == "ready"


async def test_a_job_sent_again_can_only_become_more_urgent(tmp_path, stage):
    async with running(tmp_path, FAKE, backend="cpu") as engine:
        await occupy(engine, stage)
        await engine.submit(scripted("job", priority=Priority.LOW))
        await engine.submit(scripted("job", priority=Priority.HIGH, deadline=2e9))
        report = await engine.submit(scripted("job", deadline=3e9))
        assert (report.priority, report.deadline) == (Priority.HIGH, 2e9)


async def test_ever_earlier_deadlines_do_not_open_every_job(tmp_path, stage):
    async with running(tmp_path, FAKE, backend="cpu", pipeline__slots=1) as engine:
        await occupy(engine, stage)
        for number in range(60):
            await engine.submit(scripted(f"job-{number}", deadline=2e9 - number))
        await until(lambda: steps(engine, "job-59"))
        assert sum(bool(job.partitions) for job in engine.status().jobs) <= 17
        stage.clear("hold compute")
        assert (await engine.result("job-0")).proof == fake_proof("job-0")
    assert sorted(computed(stage)) == sorted(["first", *(f"job-{number}" for number in range(60))])


def test_waiting_jobs_of_one_kind_go_together_up_to_a_limit():
    queue = JobQueue(4, 600, 0)
    for number in range(40):
        queue.add(Entry(str(number), "ab"[number % 2], "", Priority.NORMAL, None, 0, 0))
    assert "".join(job.entry.kind for job in queue.in_order()) == "a" * 16 + "b" * 16 + "aaaabbbb"


async def test_telemetry_is_of_the_card_that_each_worker_has(tmp_path, stage, monkeypatch):
    # As under CUDA_VISIBLE_DEVICES=2,0, which NVML ignores.
    celsius = {"GPU-first": 40, "GPU-second": 50, "GPU-third": 60}
    stage.set("gpus", 2)
    stage.set("uuids", ["GPU-third", "GPU-first"])
    nvml = Mock(NVMLError=LookupError, nvmlDeviceGetHandleByUUID=lambda uuid: uuid)
    nvml.nvmlDeviceGetTemperature = lambda handle, _: celsius[handle]
    for unknown in (
        "MemoryInfo",
        "UtilizationRates",
        "PowerUsage",
        "EnforcedPowerLimit",
        "ComputeRunningProcesses",
    ):
        getattr(nvml, f"nvmlDeviceGet{unknown}").side_effect = LookupError
    monkeypatch.setattr("engine.telemetry.cards.pynvml", nvml)
    async with running(tmp_path, FAKE, backend="cuda") as engine:
        await engine.peak_memory()
        cards = [(device.card.uuid, device.card.celsius) for device in engine.status().devices]
    assert cards == [("GPU-third", 60), ("GPU-first", 40)]
