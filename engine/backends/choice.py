"""Choosing a back end for this host."""

import importlib.util
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from engine.backends.base import Backend
from engine.backends.cpu import CpuBackend
from engine.backends.nvrtc import UnsupportedCardError, kernel_names
from engine.config import BackendName, Settings
from engine.curves import Curve
from engine.errors import DeviceError
from engine.progress import Progress, silent

_INSTALL = "install cuzk with its cuda12 or cuda13 extra"


def choose_backend(name: BackendName) -> tuple[BackendName, str | None]:
    """CUDA or the CPU, and why `auto` took the CPU. It does so only where there is no GPU to use."""
    if name != BackendName.AUTO:
        return name, None
    reason = _why_not_cuda()
    return BackendName.CPU if reason else BackendName.CUDA, reason


def is_gpu_required(settings: Settings) -> bool:
    """Whether a service with these settings must prove on a GPU.

    The CPU is far too slow for a production deadline, so on a GPU host `auto` may not fall back to it.
    """
    if settings.backend == BackendName.AUTO and not settings.dev:
        return has_nvidia_gpu()
    return choose_backend(settings.backend)[0] == BackendName.CUDA


def refuse_cpu_fallback(settings: Settings) -> None:
    """Stops a service that would leave its host's GPU unused without having been told to."""
    if (reason := choose_backend(settings.backend)[1]) and is_gpu_required(settings):
        raise DeviceError(f"this host has a GPU, but {reason}. To prove on the CPU, choose --backend cpu")


def describe_backend(name: str, why_cpu: str | None) -> str:
    return f"Back end: {name}" + (f", because {why_cpu}" if why_cpu else "")


def count_gpus() -> int:
    with _using_cuda():
        import cupy

        return int(cupy.cuda.runtime.getDeviceCount())


def open_backend(name: BackendName, curve: Curve, gpu: int = 0, progress: Progress = silent) -> Backend:
    """A GPU that fails is an error, and never a reason to take the CPU."""
    if choose_backend(name)[0] == BackendName.CPU:
        return CpuBackend(curve)
    with _using_cuda():
        from engine.backends.cuda import CudaBackend
        from engine.backends.gpu import Gpu

        return CudaBackend(curve, Gpu(gpu, kernel_names(curve), progress))


def has_nvidia_gpu(root: Path = Path("/")) -> bool:
    """Looks at the bus as well, where a card shows even if its driver is broken."""
    if any(root.glob("dev/nvidia[0-9]*")) or (root / "usr/lib/wsl/lib/libcuda.so").exists():
        return True
    return any(
        (device / "vendor").read_text().strip() == "0x10de"
        and (device / "class").read_text().startswith("0x03")
        for device in root.glob("sys/bus/pci/devices/*")
    )


def are_gpus_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def _has_cupy() -> bool:
    return importlib.util.find_spec("cupy") is not None


def _why_not_cuda() -> str | None:
    if not has_nvidia_gpu():
        return "this host has no NVIDIA GPU"
    if are_gpus_hidden():
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    if not _has_cupy():
        return f"CuPy is missing. To use this host's GPU, {_INSTALL}"
    return None


@contextmanager
def _using_cuda() -> Iterator[None]:
    if not _has_cupy():
        raise DeviceError(f"CUDA needs CuPy: {_INSTALL}")
    # By default CUDA numbers the fastest card first, whereas nvidia-smi goes by the bus.
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    # A broken driver or toolkit fails in many ways, at import or at first use.
    try:
        yield
    except UnsupportedCardError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        raise DeviceError(f"cannot use the GPU ({cause}). Repair it, or choose --backend cpu") from None
