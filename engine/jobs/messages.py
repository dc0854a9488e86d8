"""What the engine says about jobs and itself. docs/mqtt.md describes these as JSON.

Times are seconds since 1970, durations seconds, and sizes bytes.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, json
from msgspec.structs import replace

from engine import clock
from engine.errors import CuzkError, DeviceError, InputError, InternalError, ProofError


class Priority(StrEnum):
    """How urgent a job is, from the most urgent down."""

    CRITICAL = "critical"
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"

    @property
    def is_urgent(self) -> bool:
        """Whether a node that is paused or draining still takes and proves such a job."""
        return self in (Priority.CRITICAL, Priority.HIGH)


class State(StrEnum):
    """Where a job is in its life."""

    ACCEPTED = "accepted"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    REFUSED = "refused"
    """The answer to one submission, which says nothing of a job that already has the id."""

    @property
    def is_final(self) -> bool:
        return self in (State.DONE, State.FAILED, State.CANCELLED)


STAGES = (
    "queue",
    "parse",
    "key_load",
    "synthesis",
    "upload",
    "evaluation",
    "ntt",
    "msm_h",
    "msm_l",
    "msm_a",
    "msm_b_g1",
    "msm_b_g2",
    "assembly",
    "verification",
    "aggregation",
)
"""In the order that a partition goes through them, and then the job."""

RECENT_SECONDS, FULL_USE = 10, 0.8
"""A device counts as busy from this share of use, over that time."""

Step = Literal["queue", "synthesis", "key_load", "ready", "device", "verification", "done"]
"""Where a partition is. `ready` has its witness, and waits for the device."""


Fault = Literal["input", "device", "proof", "internal"]
"""What a failure is due to. `device` stands for the host too, and `internal` for a bug in cuzk."""

# A wait of this share of a job's time is worth naming, even if the job would have been late without it.
_TELLING_SHARE = 0.1


def _json_file(value: object) -> bytes:
    return json.format(json.encode(value), indent=1) + b"\n"


class JobReport(Struct, kw_only=True):
    """A job's state, and its result once that is final."""

    id: str
    state: State
    error: str | None = None
    proof: bytes | dict[str, Any] | None = None
    public: list[str] | None = None
    """The public inputs, for a kind whose sender does not know them."""
    timings: dict[str, float] | None = None
    """Seconds by stage and `unaccounted`, which together make `total`."""
    fault: Fault | None = None
    kind: str | None = None
    digest: str | None = None
    """Tells a job from another with the same id. engine/jobs/digests.py makes it."""
    priority: Priority | None = None
    deadline: float | None = None
    circuit: str | None = None
    partitions: list[Step] = []
    stage: Literal["aggregation"] | UnsetType = UNSET
    """Present only while the job as a whole is in a stage that comes after its partitions'."""
    waiting: str | None = None
    submitted: float | None = None
    started: float | None = None
    finished: float | None = None
    estimate: float | None = None
    """When it should finish, going by the measured partitions of its circuit and of those ahead."""
    late: float | None = None
    """The seconds by which it ended after its deadline, if it did."""
    waited_for: str | None = None
    waited: float | None = None
    """In a result: what it waited for longest, in words, and for how many seconds."""
    dev: bool = False
    key_id: str | None = None
    """Which key made the proof, for a circuit whose key the operator chooses."""
    note: str | None = None

    @property
    def proof_file(self) -> bytes:
        """The proof as it is saved."""
        return _json_file(self.proof) if isinstance(self.proof, dict) else self.proof or b""

    @property
    def public_file(self) -> bytes | None:
        return None if self.public is None else _json_file(self.public)

    @property
    def missed_deadline(self) -> bool:
        """Whether the job has a deadline, and either failed or ended after it."""
        if self.deadline is None or self.finished is None:
            return False
        return self.state == State.FAILED or self.finished > self.deadline

    @property
    def late_through_wait(self) -> str | None:
        """For a late result, what it waited for longest, unless that wait was too short to matter."""
        late, total = self.late or 0, (self.timings or {}).get("total", 0)
        # The lateness is the longer of the two for a job that came after its deadline.
        enough = min(late, _TELLING_SHARE * max(total, late))
        return self.waited_for if self.late and self.waited and self.waited >= enough else None

    @property
    def cause_of_lateness(self) -> str | None:
        """For a late result, a sentence that says why."""
        if self.late is None:
            return None
        total = (self.timings or {}).get("total", 0)
        if self.late_through_wait:
            return f"Its longest wait was {self.waited:,.1f} s: {self.waited_for}"
        if self.late > total:
            return "It came after its deadline"
        return f"Its own work took most of its {total:,.1f} s"


_ERRORS: dict[Fault | None, type[CuzkError]] = {
    "input": InputError,
    "proof": ProofError,
    "internal": InternalError,
    "device": DeviceError,
}


def fault_of(error: CuzkError) -> Fault:
    return next((fault for fault, kind in _ERRORS.items() if fault and isinstance(error, kind)), "device")


def failure_of(report: JobReport) -> CuzkError:
    """The exception that stands for a job which gave no proof."""
    return _ERRORS.get(report.fault, CuzkError)(report.error or f"{report.id} was {report.state}")


class Span(Struct, frozen=True):
    """The time that one stage took, for one partition or, with none, for the whole job."""

    job: str
    partition: int | None
    stage: str
    lane: str
    """The worker or stream, such as "synthesis 0" or "gpu 0 compute". Waits have none."""
    start: float
    end: float
    """Within the engine these are times of `engine.clock`, and in messages those of the wall clock."""


def on_wall_clock(spans: Iterable[Span]) -> list[Span]:
    step = clock.stepped()
    return [replace(span, start=span.start + step, end=span.end + step) for span in spans]


class Spans(Struct, tag="spans"):
    """An event with spans that have just ended."""

    spans: list[Span]


class Notice(Struct, tag="notice"):
    """An event with a line of the node's log."""

    time: float
    level: Literal["info", "warning", "error"]
    text: str


Event = Spans | Notice


class KeyStatus(Struct):
    """One proving key on a device, and where its points are."""

    circuit: str
    state: Literal["reserved", "loading", "resident"]
    device_bytes: int
    pinned_bytes: int
    streamed_from_file_bytes: int
    users: int
    """Partitions that hold it."""
    task: str | None = None
    progress: float | None = None
    """While it loads: what is being done, such as "Making parameters", and how much of it, from 0 to 1."""
    prepared: bool = False
    """Whether it was loaded from a prepared key's file."""


class Card(Struct):
    """NVML's readings. One that a card does not give is null."""

    uuid: str
    total_bytes: int | None = None
    used_bytes: int | None = None
    utilisation: float | None = None
    watts: float | None = None
    watt_limit: float | None = None
    celsius: float | None = None


class DeviceStatus(Struct, kw_only=True):
    """One card, or the CPU, with its worker process."""

    lane: str
    """Such as "gpu 0" or "cpu". The lanes of its streams begin with it."""
    name: str
    state: Literal["starting", "ready", "failed"]
    error: str | None = None
    pid: int | None = None
    card: Card | None = None
    """Null for the CPU back end."""
    budget_bytes: int = 0
    key_bytes: int = 0
    buffer_bytes: int = 0
    other_bytes: int = 0
    """Held on the card by other processes."""
    history: list[float] = []
    """Utilisation from 0 to 1, once a second, oldest first: NVML's, or for the CPU its worker's share."""
    current: list[tuple[str, int]] = []
    """The job and partition of what it is computing."""
    keys: list[KeyStatus] = []


class HostStatus(Struct):
    """The host's memory, the slots that hold witnesses, and the health of its worker processes."""

    budget_bytes: int
    reserved_bytes: int
    """What the scheduler has promised."""
    used_bytes: int
    """What all the node's processes hold, leaving out page cache."""
    pinned_bytes: int
    slot_bytes: int
    slots: int
    slots_in_use: int
    hangs: int = 0
    """Worker processes that have hung and been replaced, since the start."""


FaultCause = Literal["no_winning_key", "key", "budget", "circuit", "relay"]


class StandingFault(Struct, frozen=True):
    """Something that will make jobs fail or wait until the operator mends it."""

    cause: FaultCause
    text: str
    circuit: str | None = None
    """The circuit whose files are at fault, if any are."""


WorkerState = Literal["ready", "no_device", "leaving", "silent", "set_aside", "gone"]


class WorkerStatus(Struct, kw_only=True):
    """A host of a fleet."""

    name: str
    state: WorkerState
    why: str | None = None
    """Why it is set aside."""
    address: str | None = None
    seats: int = 0
    """How many partitions it takes at once, besides critical ones."""
    partitions: int = 0
    done: int = 0
    """Partitions whose proofs the coordinator has verified."""
    cannot_prove: list[str] = []
    host: HostStatus | None = None
    devices: list[DeviceStatus] = []
    faults: list[StandingFault] = []


class StageStatus(Struct):
    """The load on one stage of the pipeline."""

    name: Literal["queue", "synthesis", "device", "verification"]
    busy: int
    capacity: int
    waiting: int
    per_minute: float
    """Partitions that left it, over the last minute. For the queue, jobs."""
    pids: list[int] = []


class Bottleneck(Struct):
    """What limits the node now, and the setting that would lift the limit."""

    stage: str
    """A stage's name, or "memory"."""
    why: str
    setting: str | None


class Throughput(Struct):
    """The results of one kind of proof, over the last hour or since the start."""

    kind: str
    done: int
    failed: int
    per_hour: float
    median: float | None
    p95: float | None
    """The median and the 95th percentile of the time from submission to result."""


NodeState = Literal["starting", "ready", "paused", "draining", "stopped"]


class Status(Struct, kw_only=True):
    """A snapshot of a whole node."""

    node: str
    version: str
    time: float
    started: float
    state: NodeState
    dev: bool
    queued: int
    running: int
    done: int
    failed: int
    cancelled: int
    missed_deadlines: int
    """`done`, `failed`, `cancelled` and `missed_deadlines` count from the start of the process."""
    host: HostStatus
    devices: list[DeviceStatus]
    stages: list[StageStatus]
    bottleneck: Bottleneck | None
    throughput: list[Throughput]
    jobs: list[JobReport]
    """The running jobs, the head of the queue in its order, and the latest results, all without proofs."""
    spans: list[Span]
    """The latest spans, without waits."""
    notices: list[Notice]
    circuits: list[str]
    """The circuits that the node knows."""
    workers: list[WorkerStatus] | None = None
    """Null unless it coordinates a fleet."""
    faults: list[StandingFault] = []
    """What is wrong with the node now, or with a worker of its fleet."""

    @property
    def every_device(self) -> list[DeviceStatus]:
        """The node's devices and its workers'. As in spans, a worker's lanes begin with its name."""
        theirs = [replace(d, lane=f"{w.name} {d.lane}") for w in self.workers or () for d in w.devices]
        return [*self.devices, *theirs]
