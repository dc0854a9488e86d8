"""Checks of the host's memory, and of the broker."""

import shutil
from contextlib import closing, suppress

import aiomqtt
import psutil

from cuzk_tui.checks.finding import Finding
from engine.cgroups import memory_limits
from engine.config import Settings, format_size
from engine.errors import InputError
from engine.processes.shared_memory import Slot
from engine.scheduling.budget import host_budget
from engine.service.mqtt.connection import find_broker

_TRIAL_BYTES = 2**20


def check_memory(settings: Settings) -> list[Finding]:
    ram, limits = psutil.virtual_memory(), memory_limits()
    budget, configured = host_budget(settings.memory.host), settings.memory.host
    found = (
        f"{format_size(ram.total)}, {format_size(ram.available)} free; the budget is {format_size(budget)}"
    )
    memory = Finding("RAM", "ok", found)
    if configured and configured > budget:
        fix = f"memory.host is {format_size(configured)}, but it can only lower the budget. Remove it."
        memory = Finding("RAM", "warning", found, fix)
    is_limited = min(limits, default=ram.total) < ram.total
    limit = f"limits memory to {format_size(min(limits))}" if is_limited else "sets no limit below RAM"
    return [memory, Finding("cgroup", "ok", limit)]


def check_shared_memory() -> Finding:
    """Opens a slot in the way that a worker does."""
    size = "absent"
    with suppress(OSError):
        size = format_size(shutil.disk_usage("/dev/shm").total)
    try:
        with closing(Slot.create(_TRIAL_BYTES)) as slot:
            slot.map()
    except OSError as error:
        found = f"{size}, but workers cannot share a witness: {error.strerror}"
        return Finding("/dev/shm", "problem", found, "Mount /proc, and let the sandbox call memfd_create.")
    return Finding("/dev/shm", "ok", f"{size}, which is no limit: witnesses are shared outside it")


async def check_broker(settings: Settings) -> Finding:
    is_configured = bool(settings.mqtt.broker)
    unused = Finding("broker", "ok", "none is configured, so `cuzk serve` starts its own")
    try:
        broker, node = find_broker(settings)
    except InputError as error:
        return (
            Finding("broker", "problem", str(error), "Correct the mqtt settings.")
            if is_configured
            else unused
        )
    try:
        async with broker.connect():
            pass
    except aiomqtt.MqttError as error:
        return Finding("broker", "problem", f"{broker}: {error}", _remedy(error)) if is_configured else unused
    whose = "" if is_configured else f", embedded in the node {node},"
    return Finding("broker", "ok", f"{broker}{whose} accepts connections")


def _remedy(error: aiomqtt.MqttError) -> str:
    if isinstance(error, aiomqtt.MqttCodeError):
        return "Correct mqtt.username and mqtt.password."
    if "SSL" in str(error):
        return "Check that the port speaks TLS, and correct mqtt.ca, mqtt.certificate and mqtt.key."
    return "Start the broker, or correct mqtt.broker. With none, the service starts its own."
