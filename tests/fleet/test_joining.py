"""What a worker is given when it joins, and what it is refused."""

import pytest
from support.engines import until
from support.fakes import fake_proof, scripted

from engine.version import VERSION
from fleet.hosts import in_state, notices, proof_of, shown

pytestmark = pytest.mark.heavy


async def test_a_worker_of_another_version_or_with_dev_is_set_aside(hosts):
    old, dev = hosts.worker("old", version="0.0.0"), hosts.worker("dev")
    async with hosts.coordinator(dev=False, preload=["wpost-2k"]) as engine:
        await engine.submit(scripted("job"))
        reasons = [(await in_state(engine, worker, "set_aside")).why for worker in (old, dev)]
        assert reasons == [
            f"it runs cuzk 0.0.0, and the coordinator {VERSION}",
            "it runs with --dev, and the coordinator does not",
        ]
        await until(lambda: engine.status().jobs[0].waiting == "no worker is ready")
        assert not any(worker.tags() or worker.stage.read("load") for worker in (old, dev))


async def test_a_late_worker_gets_the_preloaded_keys_and_its_share_of_a_sector(hosts):
    early = hosts.worker("early", backend="cuda")
    async with hosts.coordinator(early, preload=["winning-2k"]) as engine:
        await engine.submit(scripted("first"))
        await until(lambda: engine.is_loaded("wpost-2k"))
        await proof_of(engine, "first")
        late = hosts.worker("late", backend="cuda")
        await in_state(engine, late, "ready")
        keys = await until(lambda: shown(engine, late).devices[0].keys)
        assert [key.circuit for key in keys] == ["winning-2k"]
        assert await until(lambda: late.stage.read("load"))

        # With the default settings, the one worker that has the key has seats for a whole sector.
        assert shown(engine, early).seats == 10
        for worker in (early, late):
            worker.stage.set("hold compute")
        await engine.submit(scripted("sector", partitions=10))
        await until(lambda: sum(worker.partitions for worker in engine.status().workers) == 10)
        assert all(worker.partitions >= 3 for worker in engine.status().workers)
        for worker in (early, late):
            worker.stage.clear("hold compute")
        assert await proof_of(engine, "sector") == fake_proof("sector", 10)


async def test_a_coordinator_stops_and_frees_its_port_though_dask_fails_to_close(hosts, monkeypatch):
    async def fail():
        raise RuntimeError("Cannot change state of expiring Timeout")

    with monkeypatch.context() as patch:
        async with hosts.coordinator() as engine:
            patch.setattr(engine._executor._connection._scheduler.rpc, "close", fail)
    async with hosts.coordinator(hosts.worker("a")) as engine:
        assert "Started a scheduler" in notices(engine)
