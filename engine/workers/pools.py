"""The pools of host processes that every executor has."""

import asyncio
import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from engine.catalog import Catalog
from engine.concurrency.tasks import Notify, TaskOwner
from engine.errors import CuzkError
from engine.processes.parent import ChildProcess
from engine.processes.pool import Pool
from engine.workers.classes import WorkerClasses
from engine.workers.synthesis import SynthesisWorker
from engine.workers.verification import PublicInputs, VerificationWorker

SPARE_WORKERS = 1
"""Synthesis workers that are kept for critical jobs."""


class WorkerPools:
    """The synthesis, verification and aggregation workers. It starts none until it is told to grow."""

    def __init__(
        self,
        classes: WorkerClasses,
        catalog: Catalog,
        tasks: TaskOwner,
        notify: Notify,
        on_change: Callable[[], None],
    ) -> None:
        self._catalog = catalog
        make = functools.partial(classes.synthesis, catalog)
        self.synthesis = Pool("synthesis", make, tasks, notify, SPARE_WORKERS)
        self.verification = Pool[VerificationWorker]("verification", classes.verification, tasks, notify)
        self.aggregation = Pool("aggregation", classes.aggregation, tasks, notify)
        """Most nodes never aggregate, so it is empty until a job needs it."""
        self.synthesis.on_change = self.verification.on_change = on_change
        self.synthesis.on_up = self._send_catalog

    @property
    def workers(self) -> list[ChildProcess[Any]]:
        return [*self.synthesis.workers, *self.verification.workers, *self.aggregation.workers]

    @property
    def error(self) -> CuzkError | None:
        """Why a whole pool cannot start, if one cannot."""
        return self.synthesis.error or self.verification.error

    def grow(self, synthesis: int, verification: int) -> None:
        self.synthesis.grow(synthesis)
        self.verification.grow(verification)

    async def started(self) -> None:
        for worker in self.workers:
            await worker.started()

    def use_catalog(self, catalog: Catalog) -> None:
        self._catalog = catalog
        for worker in self.synthesis.workers:
            self._send_catalog(worker)

    async def prepare(self, circuit: str, verifying_key: bytes) -> None:
        """Warms every worker, so that a circuit's first job is as quick as its tenth."""
        calls = [worker.call(SynthesisWorker.prepare, circuit) for worker in self.synthesis.workers]
        calls += [each.call(VerificationWorker.prepare, verifying_key) for each in self.verification.workers]
        # A worker that fails here fails in the same way for a job, which then reports it.
        await asyncio.gather(*calls, return_exceptions=True)

    async def sum_inputs(self, key: bytes, public_inputs: list[int]) -> PublicInputs:
        """Sums the inputs. If that fails, verification does it again and reports the error.

        The call borrows no worker, so that no critical proof's verification waits for it.
        """
        worker = min(self.verification.workers, key=lambda w: (not w.is_up, w in self.verification.busy))
        with suppress(CuzkError):
            return await worker.call(VerificationWorker.sum_inputs, key, public_inputs)
        return public_inputs

    async def check_circuit(self, catalog: Catalog, circuit: str) -> None:
        """As `SynthesisWorker.check_circuit`. It passes the jobs, since under load their line never ends."""
        await (worker := self.synthesis.workers[-1]).started()
        await worker.call(SynthesisWorker.check_circuit, catalog, circuit)

    def wake(self) -> None:
        for pool in (self.synthesis, self.verification, self.aggregation):
            pool.queue.wake()

    def _send_catalog(self, worker: ChildProcess[SynthesisWorker]) -> None:
        """A new process has the catalog that the pool began with, which may have been replaced since."""
        worker.send(SynthesisWorker.use_catalog, self._catalog)
