"""The messages that a coordinator and its workers give Dask to carry."""

import hashlib
from dataclasses import dataclass

from msgspec import Struct

from engine.concurrency.rank import Rank
from engine.errors import CuzkError
from engine.jobs.messages import Span, StageStatus, Step, WorkerStatus
from engine.jobs.payload import Excerpt

PLUGIN = "cuzk"
"""The name of a worker's plugin, and of its `WorkerReport` among the metrics of Dask's heartbeat."""
SEAT = "seat"
"""The Dask resource that every partition takes, unless it is critical."""


@dataclass(frozen=True)
class Assignment:
    """One partition for a worker to prove."""

    task_id: str
    """Dask's key for the task that carries it."""
    job_id: str
    rank: Rank
    """The job's rank when the partition was sent."""
    is_critical: bool
    circuit: str
    partition: int
    excerpt: Excerpt


@dataclass(frozen=True)
class Outcome:
    """A worker's answer. With neither a proof nor an error, the worker has given the assignment back."""

    worker: str
    began: float
    ended: float
    spans: list[Span]
    """The spans, like `began` and `ended`, are timed by the worker's clock."""
    proof: bytes | None = None
    key_digest: bytes = b""
    inputs_digest: bytes = b""
    """The digests of the verifying key and the public inputs with which the worker checked its proof."""
    error: CuzkError | None = None


def digest_of(public_inputs: list[int]) -> bytes:
    return hashlib.sha256(repr(public_inputs).encode()).digest()


class Greeting(Struct):
    """The fields of a worker's report that every version can read."""

    id: str
    """It is new each time that the worker's process starts."""
    name: str
    version: str
    dev: bool


class WorkerReport(Greeting):
    """A worker's state, which goes with each of Dask's heartbeats."""

    number: int
    """Counts the worker's reports, since they may arrive out of order."""
    status: WorkerStatus
    stages: list[StageStatus]
    steps: dict[str, tuple[Step, str | None]]
    """For each assignment, by its task's id, where it is and why it waits."""
