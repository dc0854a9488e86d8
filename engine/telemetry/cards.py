"""Readings from NVML. They can block, so the engine takes them on a thread."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pynvml

from engine.jobs.messages import Card


def read_card(uuid: str, pid: int | None) -> tuple[Card, int | None]:
    """The card, and how much of its memory the process has. NVML cannot tell that within some containers."""
    handle = _handle(uuid)

    def read(call: Callable[..., Any], *arguments: Any) -> Any:
        with suppress(pynvml.NVMLError):
            return handle and call(handle, *arguments)

    memory = read(pynvml.nvmlDeviceGetMemoryInfo, pynvml.nvmlMemory_v2)
    rates = read(pynvml.nvmlDeviceGetUtilizationRates)
    power, limit = read(pynvml.nvmlDeviceGetPowerUsage), read(pynvml.nvmlDeviceGetEnforcedPowerLimit)
    celsius = read(pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU)
    processes = read(pynvml.nvmlDeviceGetComputeRunningProcesses) or []
    card = Card(
        uuid,
        memory and memory.total,
        memory and memory.used,
        rates and rates.gpu / 100,
        _watts(power),
        _watts(limit),
        celsius,
    )
    return card, next((process.usedGpuMemory for process in processes if process.pid == pid), None)


def _watts(milliwatts: int | None) -> float | None:
    return None if milliwatts is None else milliwatts / 1000


@functools.cache
def _handle(uuid: str) -> Any:
    # The card is found by its UUID, since NVML's numbering ignores CUDA_VISIBLE_DEVICES.
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetHandleByUUID(uuid)
    return None
