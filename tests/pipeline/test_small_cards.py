"""The full-size circuits on cards of each size: what admission plans, and whether a proof keeps to it."""

import pytest
from support.dry_run import assert_stays_within, dry_footprint
from support.engines import running
from support.fakes import FAKE, GIB, fake_proof, scripted

from engine.backends.device import CardMemory
from engine.catalog import Catalog
from engine.concurrency.rank import BackgroundRequest
from engine.config import BackendName, Memory, Settings
from engine.groth16.plan import Plan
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
