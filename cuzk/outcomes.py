"""Waiting for work to end, and what its failure raises."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from engine.errors import CuzkError, DeviceError, InputError, ProofError
from engine.pipeline.messages import JobReport

T = TypeVar("T")

_ERRORS = {"input": InputError, "device": DeviceError, "proof": ProofError, None: CuzkError}


async def first_of(*works: Coroutine[Any, Any, T]) -> T:
    """The outcome of whichever ends first. The others are cancelled."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()


def failure_of(report: JobReport) -> CuzkError:
    return _ERRORS[report.fault](report.error or f"{report.id} was {report.state}")
