"""The way of one job, from its stored inputs to its result."""

import asyncio
from contextlib import nullcontext

from engine import clock
from engine.catalog import KINDS
from engine.concurrency.tasks import all_of
from engine.jobs.job import Job, Partition
from engine.jobs.payload import JobInputs, read_task
from engine.pipeline.attempts import PoolCaller
from engine.pipeline.executor import Executor, PartitionTask
from engine.processes.parent import ChildProcess
from engine.processes.pool import call_or_kill
from engine.specs import Aggregation, Encoded, JobShape, JobSpec
from engine.telemetry.trace import Trace
from engine.workers.aggregation import AggregationWorker
from engine.workers.synthesis import SynthesisWorker

_OWN_LANE = "engine"


async def run_job(
    job: Job, inputs: JobInputs, executor: Executor, trace: Trace, admitted: asyncio.Event
) -> Encoded:
    """Parses the job, has the executor prove its partitions, and runs its final stage on their proofs.

    `admitted` is set whenever a partition begins, since the dispatcher may then open another job.
    """
    caller = PoolCaller(job, trace, executor.settings.pipeline.attempts)
    job.shape = shape = await _parse(inputs, executor, caller)

    async def prove_partitions() -> tuple[bytes, list[int]]:
        """Gives their proofs, one after another, and the first one's public inputs."""
        await executor.prepare(job, shape.circuit, trace)
        job.partitions = [Partition(job.id, index, job, admitted) for index in range(shape.partitions)]
        # The first partition's synthesis checks the whole job, and the others keep off the device until then.
        checked, count = asyncio.Event(), shape.partitions
        tasks = [
            PartitionTask(each, shape.circuit, inputs, trace.of_partition(each.index), count, checked)
            for each in job.partitions
        ]
        proved = await all_of(executor.prove(task) for task in tasks)
        # The job's own trace goes on from where its last partition's ended.
        trace.last_end = job.spans[-1].end
        return b"".join(each.proof for each in proved), proved[0].public_inputs

    if not shape.aggregation:
        proofs, public_inputs = await prove_partitions()
        encode = KINDS[inputs.payload.kind].encode
        # The default stage computes nothing, and is not worth a span.
        with nullcontext() if encode is JobSpec.encode else trace.stage("assembly", _OWN_LANE):
            return encode(proofs, public_inputs)
    if shape.partitions and not job.unaggregated:
        job.unaggregated, _ = await prove_partitions()
    return await _aggregate(job, shape.aggregation, executor, caller, admitted)


async def _parse(inputs: JobInputs, executor: Executor, caller: PoolCaller) -> JobShape:
    """No worker is called if the job's fields give its shape, and its circuit is compiled already."""
    if not KINDS[inputs.payload.kind].has_shape_in_inputs:
        task = read_task(executor.catalog, inputs.payload, inputs.spool)
        if executor.is_loaded(task.circuit_name):
            caller.trace.end_wait()
            with caller.trace.stage("parse", _OWN_LANE):
                return JobShape(task.circuit_name, task.partitions, task.note)
    return await caller.call(executor.pools.synthesis, "parse", SynthesisWorker.parse, inputs)


async def _aggregate(
    job: Job, aggregation: Aggregation, executor: Executor, caller: PoolCaller, admitted: asyncio.Event
) -> Encoded:
    async def work(worker: ChildProcess[AggregationWorker]) -> Encoded:
        job.aggregating_since = clock.now()
        admitted.set()
        with caller.trace.stage("aggregation", worker.name):
            return await call_or_kill(worker, AggregationWorker.aggregate, aggregation, job.unaggregated)

    async with executor.host_memory(job, aggregation.memory):
        executor.pools.aggregation.grow(1)
        return await caller.with_worker(executor.pools.aggregation, work)
