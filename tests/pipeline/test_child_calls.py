"""Calls into a real worker process: their order, their threads, and what they leave behind."""

import asyncio
import gc
import random

import numpy as np
import pytest
from support import callee
from support.callee import Callee

from engine.concurrency.tasks import TaskOwner
from engine.errors import HostError, InputError
from engine.processes.channel import Channel
from engine.processes.parent import ChildProcess


@pytest.fixture
async def child():
    notices = []
    tasks = TaskOwner(notify := lambda level, text: notices.append(text))
    (child := ChildProcess("test", Callee, notify)).start(tasks)
    await child.started()
    yield child
    await tasks.stop()
    assert not notices


async def until_at_most(most, child, method):
    async with asyncio.timeout(60):
        while await child.call(method) > most:
            await asyncio.sleep(0.01)


async def test_messages_of_any_size_cross_whole(child):
    rng = random.Random(0)
    values = [rng.randbytes(rng.randrange(2 ** rng.randrange(23))) for _ in range(200)]
    assert await asyncio.gather(*(child.call(Callee.echo, value) for value in values)) == values


async def test_calls_run_together_and_their_threads_then_end(child):
    child.send(Callee.expect, 40)
    assert sorted(await asyncio.gather(*(child.call(Callee.meet) for _ in range(40)))) == list(range(40))
    await until_at_most(6, child, Callee.threads)


async def test_later_calls_wait_for_one_with_no_answer(child):
    for number in range(50):
        child.send(Callee.note, number, seconds=0.02 * (number % 10 == 0))
    assert await child.call(Callee.notes) == list(range(50))


async def test_a_call_that_gets_no_thread_fails_alone(child):
    child.send(Callee.refuse_threads)
    child.send(Callee.expect, 10)
    calls = [child.call(Callee.meet) for _ in range(9)]
    with pytest.raises(HostError, match="cannot start a thread"):
        await calls[-1]
    # The last idle thread still reads messages.
    child.send(Callee.break_up)
    await asyncio.gather(*calls, return_exceptions=True)
    async with asyncio.timeout(60):
        # A thread counts as idle only just after it has answered.
        while await asyncio.gather(child.call(Callee.echo, 1), return_exceptions=True) != [1]:
            await asyncio.sleep(0.01)


@pytest.mark.parametrize(
    "work",
    [
        callee.refuse,
        callee.refuse_by_name,
        callee.refuse_for_a_cause_that_holds_it,
        callee.refuse_on_all_cores,
    ],
)
async def test_an_input_goes_with_its_failed_call_and_waits_for_no_collection(child, work):
    with pytest.raises(InputError, match="is refused"):
        await child.call(Callee.run_on, work, np.zeros(4))
    # A thread that shared the work may not have returned yet.
    await until_at_most(0, child, Callee.inputs_held)


async def test_a_process_that_is_replaced_leaves_no_buffer_to_a_collection(request):
    def channels():
        return sum(type(each) is Channel for each in gc.get_objects())

    gc.collect()
    gc.disable()
    request.addfinalizer(gc.enable)
    tasks = TaskOwner(notify := lambda level, text: None)
    (child := ChildProcess("test", Callee, notify)).start(tasks)
    await child.started()
    before = channels()
    for _ in range(3):
        await child.call(Callee.echo, 1)
        child.kill()
        await child.started()
    after = channels()
    await tasks.stop()
    assert after == before
