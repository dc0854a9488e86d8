"""The way of a call: into the journal, to the service, and back to the miner.

A miner that gets an error in place of a call's id fails that task at every later try, until it is restarted.
So every task gets an id at once, and what goes wrong afterwards is returned as its result.
"""

import asyncio
import logging
import math
import time
from contextlib import ExitStack
from uuid import uuid4

from engine.concurrency.tasks import TaskOwner
from engine.errors import CuzkError, InputError, as_cuzk_error
from engine.filecoin.seal import SEAL_PROOFS
from engine.filecoin.sectors import SECTOR_SIZES
from engine.service.grpc.client import ServiceClient
from engine.service.lotus.journal import Call, Journal
from engine.service.lotus.miner import Miner, RefusedError
from engine.service.lotus.protocol import CallError, CallId, Commit2, ErrorCode, Task
from engine.service.lotus.retries import keep_trying

_log = logging.getLogger("cuzk")

UPDATE_PROOFS = {proof.number: SECTOR_SIZES.index(proof.size) for proof in SEAL_PROOFS.values()}
"""For each registered seal proof, the registered update proof of such a sector."""
_LOST = CallError(ErrorCode.WORKER_RESTART, "cuzk: the worker was stopped before the service had this task")


class Calls:
    """Sees that each call gets a proof or an error, since the miner would wait for one for ever."""

    def __init__(self, miner: Miner, service: ServiceClient, journal: Journal, tasks: TaskOwner) -> None:
        self._miner, self._service, self._journal, self._tasks = miner, service, journal, tasks
        self._open: set[CallId] = set()
        self._refused: set[CallId] = set()
        """The open calls whose results the miner has refused, as when it no longer takes the token."""
        self._last_returned = -math.inf

    @property
    def idle_seconds(self) -> float:
        """For how long no call has been open, but for refused ones, which the next process can return."""
        return 0 if self._open - self._refused else time.monotonic() - self._last_returned

    def resume(self) -> None:
        """Goes on with the calls that an earlier process left."""
        for call in self._journal.read():
            _log.info("%s is resumed", call)
            self._open.add(call.id)
            self._tasks.spawn(str(call), self._finish(call, None if call.job else _LOST))

    async def accept(self, task: Task, reservation: ExitStack) -> CallId:
        """Returns once the call is on disk. `reservation` is closed when its inputs have left memory."""
        call, recorded = Call(task.method, CallId(task.sector.id, uuid4())), asyncio.Event()
        self._open.add(call.id)
        self._tasks.spawn(str(call), self._begin(call, task, reservation, recorded))
        await recorded.wait()
        return call.id

    async def _begin(self, call: Call, task: Task, reservation: ExitStack, recorded: asyncio.Event) -> None:
        failure = None
        with reservation:
            await self._record(call)
            recorded.set()
            try:
                call.job = await self._submit(task)
            except Exception as error:
                failure = _failure(error)
            else:
                await self._record_job(call)
                _log.info("%s is the job %s", call, call.job)
        # A task of its own waits for the proof, so that the inputs are freed with this one.
        self._tasks.spawn(str(call), self._finish(call, failure))

    async def _record(self, call: Call) -> None:
        await keep_trying(
            lambda: asyncio.to_thread(self._journal.write, call), f"{call} waits to be recorded"
        )

    async def _record_job(self, call: Call) -> None:
        """The proof need not wait for this. After a crash, the first record would still give an answer."""
        try:
            await asyncio.to_thread(self._journal.write, call)
        except CuzkError as error:
            _log.warning("The job of %s is not recorded: %s", call, error)

    async def _submit(self, task: Task) -> str:
        """The request ids are Curio's. A task that the miner sends again joins its job."""
        sector, seal_proof = task.sector.id, task.sector.proof_type
        name = f"{sector.miner}-{sector.number}"
        if seal_proof not in UPDATE_PROOFS:
            raise InputError(f"there is no registered seal proof {seal_proof}")
        if isinstance(task, Commit2):
            return await self._service.submit_seal(
                f"porep-{name}", seal_proof, sector.miner, sector.number, task.c1
            )
        return await self._service.submit_update(
            f"snap-{name}", UPDATE_PROOFS[seal_proof], task.vanilla_proofs, **task.commitments()
        )

    async def _finish(self, call: Call, failure: CallError | None) -> None:
        try:
            result = failure or await self._service.await_proof(call.job or "")
        except Exception as error:
            result = _failure(error)
        await keep_trying(lambda: self._return(call, result), f"{call} waits to be returned")
        if isinstance(result, CallError):
            _log.warning("%s is returned with an error: %s", call, result.message)
        else:
            _log.info("%s is returned with its proof", call)
        await keep_trying(
            lambda: asyncio.to_thread(self._journal.remove, call), f"{call} waits to be removed"
        )
        self._open.remove(call.id)
        self._last_returned = time.monotonic()

    async def _return(self, call: Call, result: bytes | CallError) -> None:
        try:
            await self._miner.return_result(call.method, call.id, result)
        except RefusedError:
            self._refused.add(call.id)
            raise
        self._refused.discard(call.id)


def _failure(error: Exception) -> CallError:
    return CallError(ErrorCode.UNKNOWN, f"cuzk: {as_cuzk_error(error)}")
