"""Choosing a back end for this host."""

import importlib.util
import os
from collections.abc import Callable
from pathlib import Path

from engine.backends.base import Backend
from engine.backends.cpu import CpuBackend
from engine.backends.cuda import CudaBackend
from engine.backends.nvrtc import kernel_names
from engine.config import BackendName
from engine.curves import Curve
from engine.errors import DeviceError
from engine.progress import Progress, silent

_INSTALL = "install cuzk with its cuda12 or cuda13 extra"


def open_backend(
    name: BackendName, curve: Curve, progress: Progress = silent, tell: Callable[[str], None] = lambda _: None
) -> Backend:
    """`auto` takes the CPU only where there is no GPU to use. A GPU that fails is an error."""
    reason = _why_not_cuda() if name == BackendName.AUTO else None
    backend = CpuBackend(curve) if reason or name == BackendName.CPU else _open_cuda(curve, progress)
    tell(f"Back end: {backend.name}" + (f", because {reason}" if reason else ""))
    return backend


def has_nvidia_gpu(root: Path = Path("/")) -> bool:
    """Looks at the bus as well, where a card shows even if its driver is broken."""
    if any(root.glob("dev/nvidia[0-9]*")) or (root / "usr/lib/wsl/lib/libcuda.so").exists():
        return True
    return any(
        (device / "vendor").read_text().strip() == "0x10de"
        and (device / "class").read_text().startswith("0x03")
        for device in root.glob("sys/bus/pci/devices/*")
    )


def _has_cupy() -> bool:
    return importlib.util.find_spec("cupy") is not None


def _why_not_cuda() -> str | None:
    if not has_nvidia_gpu():
        return "this host has no NVIDIA GPU"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    if not _has_cupy():
        return f"CuPy is missing. To use this host's GPU, {_INSTALL}"
    return None


def _open_cuda(curve: Curve, progress: Progress) -> Backend:
    if not _has_cupy():
        raise DeviceError(f"CUDA needs CuPy: {_INSTALL}")
    # A broken driver or toolkit fails in many ways, at import or at first use.
    try:
        from engine.backends.gpu import Gpu

        return CudaBackend(curve, Gpu(kernel_names(curve), progress))
    except Exception as error:
        cause = " ".join(str(error).split())
        raise DeviceError(f"cannot use the GPU ({cause}). Repair it, or choose --backend cpu") from None
