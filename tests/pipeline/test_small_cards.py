"""The full-size circuits on cards of each size: what admission plans, and whether a proof keeps to it."""

import pytest
from support.dry_run import assert_stays_within, dry_footprint
from support.engines import devices, running, until
from support.fakes import FAKE, GIB, fake_proof, scripted

from engine.backends.device import CardMemory
from engine.catalog import Catalog
from engine.concurrency.rank import BackgroundRequest
from engine.config import BackendName, Memory, Settings
from engine.groth16.plan import Plan
from engine.jobs.messages import Priority
from engine.scheduling.devices import Device, DeviceKey
from engine.scheduling.reservations import MemoryLedger, Reservation, ResourceRequest
from engine.workers.device import Description, DeviceWorker

MIB = 2**20
CARDS = {
    "capped at 11": (79.2, 78.6, 11),
    "capped at 12": (79.2, 78.6, 12),
    "of 12": (11.6, 11.2, None),
    "capped at 16": (79.2, 78.6, 16),
    "of 24": (23.6, 23.1, None),
    "of 80": (79.2, 78.6, None),
}
"""In GiB: the whole card, what CUDA's context leaves of it, and `memory.gpu`."""
# The circuits at 64 GiB are the largest of their kinds, and compiling the rest would double the time.
CIRCUITS = [
    *(pytest.param(f"{kind}-64g", marks=pytest.mark.heavy) for kind in ("porep", "snap", "wpost")),
    *(pytest.param(f"{kind}-32g", marks=pytest.mark.slow) for kind in ("porep", "snap", "wpost")),
]


def ledger_for(card, host=128 * GIB):
    total, free, cap = (size and int(size * GIB) for size in CARDS[card])
    settings = Settings(memory=Memory(gpu=cap))
    device = Device(settings, Catalog.of(settings), BackendName.CUDA, 0, DeviceWorker, print, set())
    device.description = Description("cuda", None, CardMemory(total, free, 0), 1, 0)
    return MemoryLedger([device], host, slots=9)


def reserve(ledger, circuit, is_critical=False):
    """As admission does, where nothing is evicted and nobody waits."""
    (device,), waiter = ledger.devices, BackgroundRequest()
    request = ResourceRequest(waiter, circuit, dry_footprint(circuit))
    ledger.check_could_fit(request)
    plan = ledger.best_plan(request, device, 0)
    key = device.keys.setdefault(circuit, DeviceKey(circuit, request.footprint, plan))
    ledger.reservations.append(Reservation(request, device, key, None, is_critical))
    assert ledger.on_device(device, (), None) <= device.available
    assert ledger.on_host() <= ledger.host_budget
    return key


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("circuit", CIRCUITS)
def test_every_kind_proves_on_every_card_beside_a_winning_post(circuit, card):
    ledger, winning = ledger_for(card), f"winning-{circuit[-3:]}"
    ledger.permanent.add(winning)
    permanent = reserve(ledger, winning)
    ledger.reservations.clear()
    key = reserve(ledger, circuit)
    assert reserve(ledger, winning, is_critical=True) is permanent
    assert permanent.plan.resident == permanent.footprint.points
    assert_stays_within(winning, permanent.plan)
    copied = assert_stays_within(circuit, key.plan)
    assert copied >= key.footprint.points - key.plan.resident + key.spill_bytes
    if card == "of 80":
        assert (key.plan.resident, key.plan.work) == (key.footprint.points, key.footprint.most_work)
        assert permanent.plan.work == permanent.footprint.most_work
    if ("12" in card and "wpost" not in circuit) or "16" in card:
        assert not key.spill_bytes


@pytest.mark.heavy
@pytest.mark.parametrize("circuit", ["porep-64g", "wpost-64g"])
def test_arrays_find_a_gap_in_working_memory_of_any_size(circuit):
    need = dry_footprint(circuit)
    for number, work in enumerate(range(need.least_work, need.most_work, GIB // 2)):
        assert_stays_within(circuit, Plan(number % 3 * need.points // 2, work=work))


async def test_a_vector_that_waits_on_the_host_counts_in_its_budget(tmp_path, stage):
    sizes = {"least_work": 4 * GIB, "unspilled_work": 8 * GIB, "ample_work": 12 * GIB, "most_work": 16 * GIB}
    stage.set("sizes", {"wpost-2k": sizes | {"spill": 500 * MIB}, "wpost-8m": sizes | {"spill": 4 * GIB}})
    async with running(tmp_path, FAKE, backend="cuda", memory__gpu="8GiB", memory__host="2GiB") as engine:
        before = engine.status().host.reserved_bytes
        await engine.submit(scripted("job"))
        assert (await engine.result("job")).proof == fake_proof("job")
        assert 4 * GIB < stage.read("load")[0]["work"] < 7 * GIB
        assert engine.status().host.reserved_bytes >= before + 500 * MIB

        await engine.submit(scripted("huge", "wpost-8m"))
        assert (await engine.result("huge")).error.endswith("of host memory, and the budget is 2.0 GiB")


async def test_running_out_of_memory_shrinks_the_work_of_a_key_that_is_all_streamed(tmp_path, stage):
    sizes = {"least_work": 4 * GIB, "unspilled_work": 4 * GIB, "ample_work": 12 * GIB, "most_work": 16 * GIB}
    stage.set("sizes", {"wpost-2k": sizes})
    stage.set("most work", 9.5 * GIB)
    async with running(tmp_path, FAKE, backend="cuda", memory__gpu="12GiB") as engine:
        await engine.submit(scripted("job", partitions=4))
        assert (await engine.result("job")).proof == fake_proof("job", 4)
    assert [load["work"] > 9.5 * GIB for load in stage.read("load")] == [True, False]


FULL_SIZE = {
    "tables": 3 * GIB // 4,
    "points": 40 * GIB,
    "least_work": 4 * GIB,
    "unspilled_work": 8 * GIB,
    "ample_work": 12 * GIB,
    "most_work": 16 * GIB,
    "spill": 500 * MIB,
}


async def prove(engine, name):
    await engine.submit(scripted(name))
    assert (await engine.result(name)).proof == fake_proof(name)


async def test_an_idle_small_card_keeps_a_key_on_the_host(tmp_path, stage, monkeypatch):
    stage.set("card", int(11.6 * GIB))
    stage.set("sizes", {"wpost-2k": FULL_SIZE})
    monkeypatch.setattr("engine.scheduling.idle._IDLE_SECONDS", 0)
    async with running(tmp_path, FAKE, backend="cuda") as engine:
        await prove(engine, "first")
        await until(lambda: stage.read("leave"))
        await prove(engine, "second")
        assert (len(stage.read("load")), stage.read("unload")) == (1, [])


async def test_a_job_that_becomes_critical_keeps_the_working_memory_that_it_has(tmp_path, stage):
    stage.set("sizes", {"wpost-2k": FULL_SIZE})
    stage.set("hold synthesis of raised")
    async with running(tmp_path, FAKE, backend="cuda", memory__gpu="12GiB") as engine:
        await engine.submit(scripted("raised"))
        await until(lambda: stage.read("synthesis"))
        await engine.set_priority("raised", Priority.CRITICAL)
        stage.clear("hold synthesis of raised")
        assert (await engine.result("raised")).proof == fake_proof("raised")
    assert [batch["lane"] for batch in stage.read("batch")] == ["compute"]


async def test_a_key_stops_spilling_once_the_card_has_room_again(tmp_path, stage):
    stage.set("card", 12 * GIB)
    stage.set("others", 3 * GIB)
    stage.set("sizes", {"wpost-2k": FULL_SIZE})
    async with running(tmp_path, FAKE, backend="cuda", memory__gpu="12GiB") as engine:
        await prove(engine, "crowded")
        stage.clear("others")
        await devices(engine)[0].refresh()
        await prove(engine, "alone")
    assert [load["work"] >= 8 * GIB for load in stage.read("load")] == [False, True]


async def test_a_job_with_no_room_to_spill_holds_back_no_other(tmp_path, stage):
    stage.set("card", 12 * GIB)
    stage.set("others", 4 * GIB)
    stage.set("sizes", {"wpost-8m": FULL_SIZE | {"spill": 4 * GIB}})
    async with running(tmp_path, FAKE, backend="cuda", memory__host="2GiB") as engine:
        await engine.submit(scripted("large", "wpost-8m"))
        await until(lambda: any("other processes" in (job.waiting or "") for job in engine.status().jobs))
        await prove(engine, "small")
        assert engine.is_unfinished("large")
