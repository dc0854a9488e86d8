"""The limits that this process's control group, and those above it, set on memory and CPU time."""

import re
from collections.abc import Iterator
from pathlib import Path

_INHERITED = re.compile(r"^hierarchical_memory_limit (\d+)$", re.MULTILINE)


def memory_limits(root: Path = Path("/")) -> list[int]:
    """In bytes."""
    texts = []
    for folder in _folders("memory", root):
        texts += [_read(folder / name) for name in ("memory.max", "memory.high", "memory.limit_in_bytes")]
        # A version 1 group also reports the least limit of those above it, which a container cannot see.
        texts += _INHERITED.findall(_read(folder / "memory.stat"))
    return [int(text) for text in texts if text.isdigit()]


def cpu_limits(root: Path = Path("/")) -> list[float]:
    """In cores."""
    limits = []
    for folder in _folders("cpu", root):
        # Version 2 has the quota and its period in one file, and version 1 in two.
        texts = (_read(folder / name) for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
        match " ".join(texts).split():
            case [quota, period] if quota.isdigit():
                limits.append(int(quota) / int(period))
    return limits


def _folders(controller: str, root: Path) -> Iterator[Path]:
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        # A container may see its own group at the mount's top, while the path names it from outside.
        inner = Path(group.lstrip("/"))
        for mount in [controller] if controllers else ["", "unified"]:
            yield from (root / "sys/fs/cgroup" / mount / level for level in (inner, *inner.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
