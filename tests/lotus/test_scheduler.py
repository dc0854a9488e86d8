"""`cuzk lotus-worker` under Lotus's own scheduler, through faults and restarts of every side."""

import asyncio
import hashlib
import shutil
import signal

import httpx
import pytest
from support.curio import scripted_submit
from support.engines import spooled, until
from support.fakes import FAKE_DEVICE, fake_proof
from support.lotus import RpcError, eventually, own_host
from support.paths import SECTOR_2K
from support.tasks import SNAP, read_job

pytestmark = pytest.mark.heavy

PREPARED = 1
COMMITMENTS = dict.fromkeys(("comm_r_old", "comm_r_new", "comm_d_new"), "01" * 32)


def script(number):
    return scripted_submit(f"sector {number}")["vanilla_proof"]


def proof(number):
    return fake_proof(f"sector {number}")


def seal(miner, number):
    return asyncio.create_task(miner.commit2(number, script(number)))


def update(miner, number):
    return asyncio.create_task(miner.update2(number, COMMITMENTS, [script(number)]))


async def kill(miner, *tasks):
    miner.kill()
    for task in tasks:
        with pytest.raises(httpx.TransportError):
            await task


async def test_the_miner_keeps_the_worker_as_full_as_it_asks(miner, worker, service, stage):
    """Lotus's own table would allow a 32 GiB task only on a host with 182 GiB."""
    await worker.start(lotus_tasks=3, node="prover")
    async with service(grpc__allow_dev_proofs=True):
        stage.set("hold compute")
        tasks = [asyncio.create_task(miner.commit2(n, script(n), proof_type=8)) for n in range(3)]
        await miner.open_calls(3)
        tasks += [update(miner, 3), seal(miner, 4), update(miner, 5)]

        async def one_is_set_aside():
            return any(job["RunWait"] > 0 for job in await miner.jobs())

        async def described():
            return [each for each in await miner.workers() if each["Tasks"]]

        await eventually(one_is_set_aside)
        (stats,) = await eventually(described)
        assert sorted(stats["Tasks"]) == ["seal/v0/commit/2", "seal/v0/provereplicaupdate/2"]
        assert (stats["Info"]["Hostname"], stats["CpuUse"]) == ("cuzk-prover", 3)
        assert stats["Info"]["Resources"]["MemPhysical"] > 0
        assert len(await miner.open_calls(3)) == 3
        stage.clear("hold compute")
        assert await asyncio.gather(*tasks) == [proof(n) for n in range(6)]
    await until(lambda: not worker.journal)
    assert miner.token.rpartition(".")[2] not in worker.log


async def test_real_inputs_are_synthesised_and_bad_ones_fail_alone(miner, worker, service):
    """Synthesis compares the miner, the sector and each commitment with the vanilla proofs."""
    c1, (fields, vanilla) = SECTOR_2K.read_bytes(), read_job(SNAP.read_bytes())
    swapped = fields | {"comm_r_old": fields["comm_r_new"], "comm_r_new": fields["comm_r_old"]}
    await worker.start()
    async with service(FAKE_DEVICE):
        bad = {
            "replica_id": miner.commit2(2, c1),
            "the JSON is cut short": miner.commit2(1, c1[:1000]),
            "either vanilla_proof or": miner.commit2(1, b""),
            "the old replica's path": miner.update2(1, swapped, vanilla),
            "development keys": miner.commit2(1, c1, proof_type=8),
        }
        good = [miner.commit2(1, c1), miner.update2(1, fields, vanilla)]
        results = await asyncio.gather(*bad.values(), *good, return_exceptions=True)
    for cause, error in zip(bad, results, strict=False):
        assert str(error).startswith("storage call error 0: cuzk: ")
        assert cause in str(error)
    assert [len(each) for each in results[-2:]] == [192, 192]


async def test_results_outlive_a_restart_of_each_side_and_of_all(miner, worker, service):
    await worker.start()
    tasks = [seal(miner, 1), update(miner, 2)]
    await worker.says("No service answers")
    async with service() as engine:
        assert await asyncio.gather(*tasks) == [proof(1), proof(2)]
        engine.pause()
        tasks = [seal(miner, 3), update(miner, 4)]
        await miner.open_calls(2)
        await worker.says("is the job", times=4)
    worker.kill()
    await kill(miner, *tasks)

    worker.spawn()
    await worker.says("Waiting for the miner")
    await miner.start()
    await worker.says("Joined the miner")
    # The sealing pipeline asks again after a start, and the manager then waits for the calls that it stored.
    tasks = [seal(miner, 3), update(miner, 4)]
    async with service():
        assert await asyncio.gather(*tasks) == [proof(3), proof(4)]
    assert "is the job" not in worker.log
    await until(lambda: not worker.journal)


async def test_a_proof_waits_for_its_miner_which_is_then_joined_again(miner, worker, service, stage):
    await worker.start()
    async with service():
        stage.set("hold compute")
        task = seal(miner, 1)
        await miner.open_calls(1)
        await kill(miner, task)
        stage.clear("hold compute")
        await worker.says("waits to be returned: no miner answers")
        await miner.start()
        assert await asyncio.gather(seal(miner, 1), seal(miner, 2)) == [proof(1), proof(2)]
    assert worker.log.count("is the job porep-1000-1.") == 1


async def test_a_task_that_a_killed_worker_had_only_in_memory_fails_and_can_be_retried(
    miner, worker, service
):
    await worker.start()
    task = seal(miner, 1)
    await miner.open_calls(1)
    worker.kill()
    await worker.start()
    with pytest.raises(RpcError, match="storage call error 101: cuzk: the worker was stopped"):
        await task
    async with service():
        assert await seal(miner, 1) == proof(1)


async def test_a_signal_finishes_every_task_that_the_miner_sends_and_leaves(miner, worker, service, stage):
    async def is_prepared():
        return any(job["RunWait"] == PREPARED for job in await miner.jobs())

    async def has_left():
        return not await miner.workers()

    await worker.start(lotus_tasks=1)
    async with service():
        stage.set("hold compute")
        tasks = [seal(miner, 1)]
        await miner.open_calls(1)
        # The miner does not take back a task that it has prepared, even from a worker that it has removed.
        tasks.append(update(miner, 2))
        await eventually(is_prepared)
        worker.process.terminate()
        await eventually(has_left)
        stage.clear("hold compute")
        assert await asyncio.gather(*tasks) == [proof(1), proof(2)]
        assert (await worker.status(), worker.journal) == (0, [])


async def test_a_worker_whose_token_is_refused_stops_and_leaves_its_result(miner, worker, service):
    await worker.start()
    task = seal(miner, 1)
    await worker.says("No service answers")
    await kill(miner, task)
    await miner.start(secret="another")
    async with service():
        await worker.says("waits to be returned")
        worker.process.terminate()
        assert (await worker.status(), len(worker.journal)) == (0, 1)
        await worker.start()
        await worker.says("is returned with its proof")


async def test_a_second_signal_leaves_the_results_to_the_next_start(miner, worker, service, stage):
    await worker.start()
    async with service():
        stage.set("hold compute")
        task = seal(miner, 1)
        await worker.says("is the job")
        worker.process.terminate()
        await worker.says("Leaving the miner")
        worker.process.terminate()
        assert await worker.status() == 128 + signal.SIGTERM
        stage.clear("hold compute")
        await worker.start()
        assert await task == proof(1)


async def test_a_job_that_is_cancelled_or_lost_is_an_error(miner, worker, service, tmp_path):
    await worker.start()
    async with service() as engine:
        engine.pause()
        cancelled, lost = seal(miner, 1), seal(miner, 2)
        await worker.says("is the job", times=2)
        (job,) = [text for path in worker.journal if "-1000-1." in (text := path.read_text())]
        await engine.cancel(job)
        with pytest.raises(RpcError, match=f"the job {job} was cancelled"):
            await cancelled
    async with service(state=tmp_path / "another"):
        with pytest.raises(RpcError, match=r"storage call error 0: .*porep-1000-2\."):
            await lost


async def test_an_aborted_task_that_comes_again_joins_its_job(miner, worker, service, stage):
    await worker.start()
    async with service():
        stage.set("hold compute")
        task = seal(miner, 1)
        (job,) = await miner.open_calls(1)
        await miner.call("Filecoin.SealingAbort", job["ID"])
        with pytest.raises(RpcError, match="task aborted"):
            await task
        # With this the miner refuses the worker's result, as it does one that it has already taken.
        await miner.call("Filecoin.SealingAbort", job["ID"])
        task = seal(miner, 1)
        await worker.says("is the job", times=2)
        stage.clear("hold compute")
        assert await task == proof(1)
    await worker.says("is returned", times=2)
    await until(lambda: not worker.journal)
    assert len(stage.read("synthesis")) == 1


def block_journal(worker):
    """Puts a file in the place of its folder, since no mode of a folder stops root."""
    shutil.rmtree(path := worker.state / "lotus")
    path.touch()
    return path


async def test_a_task_waits_while_its_call_cannot_be_recorded(miner, worker, service):
    await worker.start()
    blocking = block_journal(worker)
    async with service():
        task = seal(miner, 1)
        await worker.says("waits to be recorded")
        blocking.unlink()
        assert await task == proof(1)


async def test_a_proof_is_returned_though_its_job_cannot_be_recorded(miner, worker, service):
    await worker.start()
    task = seal(miner, 1)
    await worker.says("No service answers")
    block_journal(worker)
    async with service():
        assert await task == proof(1)
    assert "is not recorded" in worker.log


async def test_the_miner_repeats_the_error_of_a_call_that_was_cut_off_until_it_restarts(
    miner, worker, service
):
    """This is why no task is refused, and docs/lotus.md tells the operator of it."""
    await worker.start()
    blocking = block_journal(worker)
    task = seal(miner, 1)
    await worker.says("waits to be recorded")
    worker.kill()
    blocking.unlink()
    with pytest.raises(RpcError, match="sendRequest failed"):
        await task
    await worker.start()
    async with service():
        with pytest.raises(RpcError, match="wrong callToWork mapping"):
            await seal(miner, 1)
        miner.kill()
        await miner.start()
        assert await seal(miner, 1) == proof(1)


async def test_the_log_says_when_the_miner_cannot_reach_the_worker(miner, worker):
    nowhere = f"{own_host()}:9823"
    worker.spawn(lotus_advertise=nowhere)
    await worker.says("Waiting to join the miner")
    assert "refuses WorkerConnect" in worker.log
    assert nowhere in worker.log


async def test_a_c1_output_of_490_mb_reaches_the_service_whole(miner, worker, service):
    c1 = script(1).ljust(490 * 10**6)
    await worker.start()
    async with service() as engine:
        engine.pause()
        task = asyncio.create_task(miner.commit2(1, c1))
        await worker.says("is the job")
        (stored,) = spooled(engine)
        with stored.open("rb") as file:
            assert hashlib.file_digest(file, "sha256").digest() == hashlib.sha256(c1).digest()
        task.cancel()
    # There is room for the body and its decoded bytes, and not for another copy of either.
    assert worker.peak_bytes < 3 * len(c1)
