"""How each state is shown. Each has a glyph of its own, so that colour is never the only sign."""

from collections import Counter
from collections.abc import Sequence

from textual.content import Content

from cuzk_tui.dashboard.drawing import NONE, Fragment, duration, joined, line
from engine.jobs.messages import (
    FULL_USE,
    RECENT_SECONDS,
    DeviceStatus,
    JobReport,
    Priority,
    State,
    Status,
    Step,
    WorkerStatus,
)

STEPS: dict[Step, tuple[str, str, str]] = {
    "queue": ("○", "$quiet", "queued"),
    "synthesis": ("◔", "$secondary", "synthesis"),
    "key_load": ("◇", "$warning", "key"),
    "ready": ("◑", "$warning", "ready"),
    "device": ("◆", "$accent", "device"),
    "verification": ("◕", "$primary", "verifying"),
    "done": ("●", "$success", "done"),
}
STATES = {
    State.ACCEPTED: ("○", "$quiet", "queued"),
    State.RUNNING: ("▸", "$accent", "running"),
    State.DONE: ("✓", "$success", "done"),
    State.FAILED: ("✗", "$error", "failed"),
    State.CANCELLED: ("⊘", "$quiet", "cancelled"),
}
_PRIORITY_STYLES = {Priority.CRITICAL: "$error bold", Priority.HIGH: "$warning", Priority.LOW: "$quiet"}
_WORKER_STATES = {
    "ready": ("●", "$success"),
    "leaving": ("◌", "$warning"),
    "silent": ("!", "$warning"),
    "no_device": ("✗", "$error"),
    "set_aside": ("⊘", "$error bold"),
    "gone": ("■", "$error"),
}
_CONDITIONS = {
    "ready": ("●", "$success"),
    "offline": ("✗", "$error"),
    "stopped": ("■", "$error"),
    "stale": ("!", "$warning"),
}


def state(job: JobReport) -> tuple[str, str]:
    glyph, style, word = STATES[job.state]
    return f"{glyph} {word}", style


def priority(job: JobReport) -> Fragment:
    return (job.priority, _PRIORITY_STYLES.get(job.priority, "$foreground")) if job.priority else NONE


def condition(word: str) -> tuple[str, str]:
    glyph, style = _CONDITIONS.get(word, ("◌", "$warning"))
    return f"{glyph} {word}", style


def worker_state(worker: WorkerStatus) -> tuple[str, str]:
    glyph, style = _WORKER_STATES[worker.state]
    return f"{glyph} {worker.state.replace('_', ' ')}", style


def partitions(steps: Sequence[Step], width: int) -> Content:
    """A glyph for each partition, or a count for each step if the glyphs do not fit."""
    if len(steps) <= width:
        return joined((STEPS[step][:2] for step in steps), " " if 2 * len(steps) - 1 <= width else "")
    counts = Counter(steps)
    return joined(((f"{STEPS[s][0]}{counts[s]}", STEPS[s][1]) for s in reversed(STEPS) if counts[s]), " ")


def progress(job: JobReport, width: int) -> Fragment:
    """Its partitions, or the stage that follows them."""
    if job.stage == "aggregation":
        return "Σ aggregating" if width >= len("Σ aggregating") else "Σ joining", "$primary"
    return partitions(job.partitions, width)


def legend() -> Content:
    return joined(line((glyph, style), (f" {word}", "$quiet")) for glyph, style, word in STEPS.values())


def elapsed(job: JobReport, now: float) -> float | None:
    return None if job.submitted is None else (job.finished or now) - job.submitted


def spare(job: JobReport, now: float) -> float | None:
    """Seconds between a job's end and its deadline, if that can be told. Negative for a late one."""
    if job.deadline is None:
        return None
    end = job.finished or job.estimate
    if job.finished is None and job.deadline < now:
        end = max(end or now, now)
    return None if end is None else job.deadline - end


def deadline(job: JobReport, now: float) -> Fragment:
    if job.deadline is None or job.state == State.CANCELLED:
        return NONE, "$faint"
    margin = spare(job, now)
    if job.state.is_final:
        is_met = job.state == State.DONE and (margin or 0) >= 0
        return ("✓ met", "$success") if is_met else ("✗ missed", "$error")
    if job.deadline < now:
        return "✗ late", "$error bold"
    left = duration(job.deadline - now)
    if margin is None:
        return f"? {left}", "$warning"
    return (f"✓ {left}", "$success") if margin >= 0 else (f"! {left}", "$error bold")


def in_use(busy: int, capacity: int) -> str:
    """Such as "3/4", or "4+1/4" when a critical job has taken a place beyond the capacity."""
    return f"{busy}/{capacity}" if busy <= capacity else f"{capacity}+{busy - capacity}/{capacity}"


def is_card(device: DeviceStatus) -> bool:
    """Whether it is a GPU. This goes by the lane's name, since `card` is null until NVML has been read."""
    return device.lane.rpartition(" ")[2] != "cpu"


def device_word(status: Status) -> str:
    awaits_workers = status.workers is not None and not status.devices
    return "GPU" if awaits_workers or any(map(is_card, status.devices)) else "CPU"


def utilisation(status: Status, seconds: int = 1) -> float | None:
    """The mean over the devices and the last seconds, or None if there is no reading."""
    values = [value for device in status.devices for value in device.history[-seconds:]]
    return sum(values) / len(values) if values else None


def is_fully_used(status: Status) -> bool:
    return (utilisation(status, RECENT_SECONDS) or 0) >= FULL_USE
