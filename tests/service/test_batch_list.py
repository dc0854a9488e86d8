"""A batch's list is read ahead in groups, which must neither lose a job nor hold one back."""

import asyncio
import json
import os
from contextlib import aclosing

import pytest

from engine.errors import InputError
from engine.jobs.requests import Inline, Request
from engine.service.batch_list import hash_ahead, read_jobs


def jobs(count, size=1):
    for number in range(count):
        yield f"job-{number}", Request("porep", [Inline(bytes(size))])


@pytest.mark.parametrize("count", [0, 1, 31, 32, 33, 100])
async def test_the_jobs_before_an_error_are_given_in_order(count):
    def items():
        yield from jobs(count)
        raise InputError("a line is too long")

    given = []
    with pytest.raises(InputError, match="too long"):
        async for id, _ in hash_ahead(items()):
            given.append(id)
    assert given == [id for id, _ in jobs(count)]


async def test_large_inline_inputs_are_read_one_at_a_time():
    items = jobs(5, 2**21)
    async with aclosing(hash_ahead(items)) as hashed:
        assert (await anext(hashed))[0] == "job-0"
        assert next(items)[0] == "job-1"


async def test_a_job_from_a_pipe_does_not_wait_for_the_next(tmp_path):
    os.mkfifo(pipe := tmp_path / "jobs")
    async with aclosing(hash_ahead(read_jobs(pipe))) as hashed:
        first = asyncio.ensure_future(anext(hashed))
        with await asyncio.to_thread(pipe.open, "w") as file:
            job = {"id": "a", "kind": "circom", "circuit": "solvent", "signals": {}}
            print(json.dumps(job), file=file, flush=True)
            assert (await asyncio.wait_for(first, 10))[0] == "a"
        assert await anext(hashed, None) is None
