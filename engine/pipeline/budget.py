"""How much of the host's memory the engine may use."""

import re
from pathlib import Path

import psutil

_INHERITED = re.compile(r"^hierarchical_memory_limit (\d+)$", re.MULTILINE)


def host_budget(configured: int | None, root: Path = Path("/")) -> int:
    """The least of RAM, the limits of this process's cgroup and those above it, and the setting."""
    ram: int = psutil.virtual_memory().total
    return min(ram, ram if configured is None else configured, *cgroup_limits(root))


def cgroup_limits(root: Path = Path("/")) -> list[int]:
    limits = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mounts, names = ["", "unified"], ["memory.max", "memory.high"]
        elif "memory" in controllers.split(","):
            mounts, names = [controllers], ["memory.limit_in_bytes"]
        else:
            continue
        # A container may see its own group at the mount's top, while the path names it from outside.
        inner = Path(group.lstrip("/"))
        folders = [
            root / "sys/fs/cgroup" / mount / level for mount in mounts for level in (inner, *inner.parents)
        ]
        texts = [_read(folder / name).strip() for folder in folders for name in names]
        # A version 1 group also reports the least limit of those above it, which a container cannot see.
        texts += [found for folder in folders for found in _INHERITED.findall(_read(folder / "memory.stat"))]
        limits += [int(text) for text in texts if text.isdigit()]
    return limits


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
