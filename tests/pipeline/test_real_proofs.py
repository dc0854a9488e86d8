"""What the fakes show of the scheduler, again with proofs that must verify."""

import asyncio
import dataclasses
import itertools
from pathlib import Path

import pytest
from support.engines import assert_valid, devices, running, sample_request, until
from support.fakes import FAULTY, GIB
from support.reference import rust_accepts

from engine.filecoin.parameters import Parameters
from engine.jobs.messages import Notice, Priority, Spans, State
from engine.jobs.requests import Inline, to_document


@pytest.fixture(params=[pytest.param("cpu", marks=pytest.mark.slow), "cuda"])
def name(request):
    """Of a back end."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


async def submit(engine, requests):
    for request in requests:
        await engine.submit(request)
    return requests


async def assert_proved(engine, requests):
    for request in requests:
        report = await engine.result(request.id)
        assert report.proof, report.error
        assert_valid(request, report.proof)


@pytest.mark.parametrize(
    "circuit", ["winning-2k", *(pytest.param(c, marks=pytest.mark.slow) for c in ("porep-2k", "snap-2k"))]
)
async def test_a_wrong_sum_is_never_published(tmp_path, stage, circuit):
    stage.set("spoil", 1)
    async with running(tmp_path, FAULTY, pipeline__attempts=1) as engine:
        published = []
        engine.listen(published.append)
        await engine.submit(sample_request(circuit, id="job"))
        report = await engine.result("job")
    assert (report.state, report.fault, stage.get("spoil")) == (State.FAILED, "proof", 0)
    assert not any(getattr(news, "proof", None) for news in published)


@pytest.mark.slow
@pytest.mark.reference
async def test_filecoins_verifier_accepts_200_proofs_made_with_retries_off(tmp_path):
    job, proof = tmp_path / "job.json", tmp_path / "proof"
    async with running(tmp_path, pipeline__attempts=1) as engine:
        for request in await submit(engine, [sample_request(seed=n, id=f"job-{n}") for n in range(200)]):
            job.write_bytes(to_document(request))
            proof.write_bytes((await engine.result(request.id)).proof_file)
            assert rust_accepts("verify", job, proof, params=Parameters.at(None, dev=True).folder)


async def test_fifty_jobs_over_three_circuits_with_room_for_two_keys(tmp_path, stage, name):
    circuits = ["wpost-2k", "wpost-8m", "winning-2k"]
    stage.set("sizes", {circuit: {"tables": 2 * GIB} for circuit in circuits})
    room = {"memory__host": "6GiB"} if name == "cpu" else {"memory__gpu": "7GiB", "pipeline__gpus": 0}
    async with running(tmp_path, FAULTY, backend=name, pipeline__attempts=1, **room) as engine:
        evictions, held = [], set()

        def watch(news):
            held.add(len(devices(engine)[0].keys))
            if isinstance(news, Notice) and news.text.startswith("Evicted"):
                evictions.append(news.text.split()[1])

        engine.listen(watch)
        mix = zip(range(50), itertools.cycle(circuits))
        requests = [sample_request(c, n, id=f"job-{n}") for n, c in mix]
        # The queue groups jobs by key, so if all came at once it might need each key only once.
        for half in (requests[:25], requests[25:]):
            await assert_proved(engine, await submit(engine, half))
    assert max(held) == 2
    assert len(evictions) > 1
    assert set(evictions) <= set(circuits)


async def test_a_winning_post_passes_a_full_queue_and_budget(tmp_path, stage, name):
    stage.set("sizes", {circuit: {"witness": 2 * GIB} for circuit in ("porep-2k", "wpost-2k", "winning-2k")})
    circuits = ["porep-2k", *["wpost-2k"] * 4] * (1 if name == "cpu" else 20)
    options = {"memory__host": "6GiB", "pipeline__slots": 9, "pipeline__attempts": 1, "pipeline__gpus": 0}
    async with running(tmp_path, FAULTY, backend=name, **options) as engine:
        await engine.preload("winning-2k")
        block = sample_request("winning-2k", id="block", priority=Priority.CRITICAL)
        bulk = await submit(engine, [sample_request(c, id=f"job-{n}") for n, c in enumerate(circuits)])
        await until(lambda: any("host memory" in (job.waiting or "") for job in engine.status().jobs))
        await assert_proved(engine, await submit(engine, [block]))
        assert sum(engine.is_unfinished(request.id) for request in bulk) > len(bulk) // 2
        await assert_proved(engine, bulk)


async def test_cancelling_one_running_and_one_queued_job(tmp_path):
    async with running(tmp_path, backend="cpu", pipeline__slots=1) as engine:
        jobs = await submit(engine, [sample_request(seed=n, id=f"job-{n}") for n in range(4)])
        await until(lambda: engine.status().devices[0].current == [("job-1", 0)])
        queued, begun = await asyncio.gather(engine.cancel("job-2"), engine.cancel("job-1"))
        assert {(report.state, report.proof) for report in (queued, begun)} == {(State.CANCELLED, None)}
        assert (queued.started is None, begun.started is None) == (True, False)
        await assert_proved(engine, [jobs[0], jobs[3]])
        assert engine.status().host.slots_in_use == 0


async def test_a_slot_that_a_cancelled_job_used_is_freed_when_it_is_dropped(tmp_path):
    async with running(tmp_path, backend="cpu") as engine:
        (device,) = devices(engine)
        await engine.submit(sample_request("winning-2k", id="job"))
        await until(lambda: engine.status().devices[0].current)
        assert (await engine.cancel("job")).state == State.CANCELLED
        await until(lambda: not engine.status().host.slots_in_use)
        maps = Path(f"/proc/{device.worker.pid}/maps")
        assert "cuzk-slot" in maps.read_text()
        engine._executor.supervisor.close_slots()
        # Its answer comes after the worker has dropped the slot.
        await device.refresh()
        assert "cuzk-slot" not in maps.read_text()


async def test_a_winning_post_whose_key_is_loaded_is_first_read_at_synthesis(tmp_path):
    requests = [sample_request("winning-2k", seed, id=f"job-{seed}") for seed in range(2)]
    short = dataclasses.replace(requests[0], id="short", inputs=[Inline(b"x", "the proof")])
    async with running(tmp_path, preload_winning=False) as engine:
        spans = []
        engine.listen(lambda event: spans.extend(event.spans if isinstance(event, Spans) else ()))
        for request in requests:
            await assert_proved(engine, await submit(engine, [request]))
        await engine.submit(short)
        report = await engine.result("short")
    assert [span.lane for span in spans if span.stage == "parse"] == ["synthesis 0", "engine", "engine"]
    assert (report.fault, report.error) == ("input", "the proof: too short to be a sector's vanilla proof")
