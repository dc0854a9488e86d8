"""Budgets, plans and eviction, on fake devices."""

import math

import psutil
import pytest
from support.engines import devices, running, until
from support.fakes import FAKE, GIB, fake_proof, scripted

from engine.cgroups import cpu_limits, memory_limits
from engine.cores import usable_cores
from engine.errors import InputError
from engine.jobs.messages import Priority, State
from engine.scheduling.budget import host_budget

MIB = 2**20


def waits(engine):
    return {job.id: job.waiting for job in engine.status().jobs if job.waiting}


def resident(engine):
    return {key.circuit for key in engine.status().devices[0].keys}


def write_cgroups(root, groups, files):
    for name, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{k}": v for k, v in files.items()},
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n" if text != "" else "")


@pytest.mark.parametrize(
    ("groups", "files", "limits"),
    [
        (
            "0::/a/b",
            {"a/b/memory.max": "max", "a/memory.max": 3 * GIB, "a/b/memory.high": 2 * GIB},
            [2 * GIB, 3 * GIB],
        ),
        ("0::/", {"memory.max": GIB, "memory.swap.max": 0}, [GIB]),
        ("4:memory:/docker/x\n3:cpu:/y\n0::/", {"memory/memory.limit_in_bytes": GIB}, [GIB]),
        ("4:memory:/x", {"memory/x/memory.limit_in_bytes": 2**63 - 4096}, [2**63 - 4096]),
        ("4:memory:/pod/x", {"memory/memory.stat": f"rss 1\nhierarchical_memory_limit {GIB}"}, [GIB]),
        ("", {}, []),
    ],
)
def test_the_budget_is_the_smallest_limit(tmp_path, groups, files, limits):
    write_cgroups(tmp_path, groups, files)
    assert sorted(memory_limits(tmp_path)) == limits
    assert host_budget(None, tmp_path) == min([psutil.virtual_memory().total, *limits])
    assert host_budget(MIB, tmp_path) == MIB


@pytest.mark.parametrize(
    ("groups", "files", "limits"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, [1.5]),
        ("3:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": 25000, "cpu/cpu.cfs_period_us": 50000}, [0.5]),
        ("3:cpu:/\n2:cpuset:/\n0::/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, []),
        ("", {}, []),
    ],
)
def test_a_quota_limits_the_cores(tmp_path, monkeypatch, groups, files, limits):
    write_cgroups(tmp_path, groups, files)
    assert cpu_limits(tmp_path) == limits
    monkeypatch.setattr("engine.cores.cpu_limits", lambda: cpu_limits(tmp_path))
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8))
    assert usable_cores.__wrapped__() == (math.ceil(limits[0]) if limits else 8)


async def test_a_job_too_large_for_the_cgroup_is_refused(tmp_path, stage, monkeypatch):
    write_cgroups(tmp_path, "0::/a", {"a/memory.max": "max", "memory.max": GIB})
    monkeypatch.setattr("engine.scheduling.budget.memory_limits", lambda _: memory_limits(tmp_path))
    stage.set("sizes", {"wpost-2k": {"witness": 2 * GIB}})
    async with running(tmp_path, FAKE, backend="cpu") as engine:
        await engine.submit(scripted("huge"))
        assert (await engine.result("huge")).error.endswith("of host memory, and the budget is 1.0 GiB")
    assert not stage.read("synthesis")


async def test_five_jobs_under_a_budget_for_two(tmp_path, stage):
    stage.set("sizes", {"wpost-2k": {"witness": 200 * MIB}, "wpost-8m": {"witness": 2 * GIB}})
    stage.set("hold compute")
    async with running(tmp_path, FAKE, backend="cuda", memory__host="1480MiB") as engine:
        ids = [f"job-{number}" for number in range(5)]
        for id in ids:
            await engine.submit(scripted(id))
        await until(
            lambda: "host memory" in waits(engine).get("job-2", "") and len(stage.read("synthesis")) == 2
        )
        status = engine.status()
        assert (status.running, status.queued) == (2, 3)
        assert status.host.reserved_bytes <= status.host.budget_bytes == 1480 * MIB
        await engine.peak_memory()
        stage.clear("hold compute")
        assert [(await engine.result(id)).proof for id in ids] == [fake_proof(id) for id in ids]
        assert 400 * MIB < (await engine.peak_memory())[0] <= 1480 * MIB
        assert engine.status().host.slot_bytes == 400 * MIB

        await engine.submit(scripted("huge", "wpost-8m"))
        error = (await engine.result("huge")).error
        assert error == "wpost-8m needs at least 3.0 GiB of host memory, and the budget is 1.4 GiB"


async def test_a_critical_job_takes_memory_from_others(tmp_path, stage):
    stage.set("sizes", {"wpost-2k": {"witness": 200 * MIB}, "winning-2k": {"witness": 150 * MIB}})
    stage.set("hold compute")
    async with running(tmp_path, FAKE, backend="cuda", memory__host="1480MiB") as engine:
        await engine.submit(scripted("bulk", partitions=4))
        await until(lambda: len(stage.read("synthesis")) == 2 and stage.read("batch"))
        await engine.submit(scripted("block", "winning-2k", priority=Priority.CRITICAL))
        assert (await engine.result("block")).proof == fake_proof("block")
        stage.clear("hold compute")
        assert (await engine.result("bulk")).proof == fake_proof("bulk", 4)


@pytest.mark.heavy
async def test_keys_stay_until_room_is_needed(tmp_path, stage):
    circuits = ["wpost-2k", "wpost-8m", "wpost-512m"]
    stage.set("sizes", {name: {"points": 30 * GIB} for name in circuits})
    async with running(tmp_path, FAKE, backend="cuda", preload="wpost-2k") as engine:
        assert resident(engine) == {"wpost-2k"}
        for number, circuit in enumerate(["wpost-2k", "wpost-8m", "wpost-8m", "wpost-512m", "wpost-2k"]):
            await engine.submit(scripted(f"job-{number}", circuit))
            await engine.result(f"job-{number}")
        assert [load["circuit"] for load in stage.read("load")] == circuits
        assert resident(engine) == {"wpost-2k", "wpost-512m"}
        assert "Evicted wpost-8m from gpu 0" in [notice.text for notice in engine.status().notices]

        for number in range(50):
            await engine.submit(scripted(f"mixed-{number}", circuits[number % 3]))
        for number in range(50):
            assert (await engine.result(f"mixed-{number}")).proof == fake_proof(f"mixed-{number}")
            assert len(resident(engine)) <= 2
        assert {load["resident"] for load in stage.read("load")} == {30 * GIB}

        stage.set("hold compute")
        await engine.submit(scripted("user", "wpost-8m"))
        await until(lambda: stage.read("batch")[-1]["tags"] == ["user"])
        with pytest.raises(InputError, match="in use"):
            engine.evict("wpost-8m")
        stage.clear("hold compute")
        await engine.result("user")
        assert engine.evict("wpost-8m") > 30 * GIB
        assert "wpost-8m" not in resident(engine)


async def test_a_shared_card_means_a_smaller_plan_or_a_wait(tmp_path, stage):
    stage.set("sizes", {"wpost-2k": {"points": 44 * GIB, "work": 13 * GIB}, "wpost-8m": {"work": 90 * GIB}})
    stage.set("others", 70 * GIB)
    async with running(tmp_path, FAKE, backend="cuda", memory__host="4GiB") as engine:
        await engine.submit(scripted("job"))
        await until(lambda: "other processes hold 69.0 GiB" in waits(engine).get("job", ""))
        assert engine.status().bottleneck.setting == "memory.gpu"
        stage.set("others", 50 * GIB)
        assert (await engine.result("job")).state == State.DONE
        (load,) = stage.read("load")
        assert 14 * GIB < load["resident"] < 17 * GIB
        assert 0 < load["pinned"] < 3 * GIB
        assert engine.status().devices[0].keys[0].streamed_from_file_bytes > 24 * GIB

        stage.set("others", 0)
        await until(lambda: devices(engine)[0].available > 70 * GIB)
        await engine.submit(scripted("later"))
        await engine.result("later")
        assert stage.read("load")[-1]["resident"] == 44 * GIB

        await engine.submit(scripted("huge", "wpost-8m"))
        assert "90.0 GiB of GPU memory, and the budget is 78.8 GiB" in (await engine.result("huge")).error


async def test_a_job_that_other_processes_shut_out_lets_the_rest_pass(tmp_path, stage):
    stage.set("sizes", {"wpost-8m": {"work": 20 * GIB}})
    stage.set("others", 70 * GIB)
    async with running(tmp_path, FAKE, backend="cuda") as engine:
        await engine.submit(scripted("large", "wpost-8m", priority=Priority.CRITICAL))
        await until(lambda: "other processes hold" in waits(engine).get("large", ""))
        await engine.submit(scripted("small"))
        assert (await engine.result("small")).state == State.DONE
        stage.set("others", 0)
        assert (await engine.result("large")).state == State.DONE


async def test_a_key_grows_back_under_a_backlog(tmp_path, stage):
    stage.set("sizes", {"wpost-2k": {"points": 44 * GIB}})
    stage.set("others", 70 * GIB)
    stage.set("hold compute")
    async with running(tmp_path, FAKE, backend="cuda", memory__host="4GiB") as engine:
        await engine.submit(scripted("job", partitions=40))
        await until(lambda: stage.read("batch"))
        stage.set("others", 0)
        await until(lambda: devices(engine)[0].available > 70 * GIB)
        stage.clear("hold compute")
        assert (await engine.result("job")).proof == fake_proof("job", 40)
    assert [load["resident"] == 44 * GIB for load in stage.read("load")] == [False, True]


async def test_running_out_of_memory_shrinks_the_key_once_for_all_partitions(tmp_path, stage):
    stage.set("sizes", {"wpost-2k": {"points": 100 * GIB}})
    stage.set("most resident", 72 * GIB)
    async with running(tmp_path, FAKE, backend="cuda", memory__host="2GiB", memory__gpu="80GiB") as engine:
        await engine.submit(scripted("job", partitions=10))
        assert (await engine.result("job")).proof == fake_proof("job", 10)
    assert [load["resident"] > 72 * GIB for load in stage.read("load")] == [True, False]
