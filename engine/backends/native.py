"""Finding the host's kernels in `engine._native`."""

from typing import Any

from engine import _native


def host_kernel(kernel: str, field: str) -> Any:
    return getattr(_native, f"{kernel}<{field}>")
