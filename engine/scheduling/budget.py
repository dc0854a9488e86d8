"""How much of the host's memory the engine may use."""

from pathlib import Path

import psutil

from engine.cgroups import memory_limits
from engine.config import Settings
from engine.cores import usable_cores
from engine.workers.pools import SPARE_WORKERS

PROCESS_BYTES = 80 * 2**20
_GPU_PROCESS_BYTES = 600 * 2**20
# Workers never stop, so those added for one busy spell may take only this fraction of the host's budget.
_GROWTH_SHARE = 16
# It is counted before it is started, so that a key which was planned to fill the budget still fits after.
_AGGREGATION_WORKERS = 1


def host_budget(configured: int | None, root: Path = Path("/")) -> int:
    """The least of RAM, the limits of this process's cgroup and those above it, and the setting."""
    ram: int = psutil.virtual_memory().total
    return min(ram, ram if configured is None else configured, *memory_limits(root))


def synthesis_workers(settings: Settings, devices: int) -> int:
    return settings.pipeline.synthesis_workers or max(1, min(usable_cores() // 2, 4 * devices))


def most_generator_workers(settings: Settings, budget: int) -> int:
    """How far the synthesis workers may grow for a .wasm, whose witness takes far longer than its proof."""
    return settings.pipeline.synthesis_workers or min(
        3 * usable_cores() // 4, budget // (_GROWTH_SHARE * PROCESS_BYTES)
    )


def coordinator_bytes(workers: int) -> int:
    """As `process_bytes`, for a fleet's coordinator with this many workers in each pool."""
    return (1 + 2 * workers + SPARE_WORKERS + _AGGREGATION_WORKERS) * PROCESS_BYTES


def process_bytes(settings: Settings, is_cuda: bool, devices: int) -> int:
    """What the engine and its workers take before any job. Each device has a verification worker."""
    others = 1 + synthesis_workers(settings, devices) + SPARE_WORKERS + devices + _AGGREGATION_WORKERS
    return others * PROCESS_BYTES + devices * (_GPU_PROCESS_BYTES if is_cuda else PROCESS_BYTES)
