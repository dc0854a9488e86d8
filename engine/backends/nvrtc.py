"""Compiles kernels/cuda with NVRTC, which needs no GPU."""

import functools
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from engine.cache import cached
from engine.curves import Curve
from engine.errors import DeviceError

_SCALAR_KERNELS = (
    "outer_product",
    "multiply",
    "combine",
    "bit_reverse",
    "keep_members",
    "rank_places",
    "first_difference",
    "apply_matrix",
    "evaluate_rows",
    "pack_flags",
    "list_rows",
    "cross_rows",
    "derivative_pass",
)
_GROUP_KERNELS = (
    "decode_points",
    "check_points",
    "encode_points",
    "tabulate_base",
    "multiply_base",
    "normalise",
    "add_runs",
    "add_affine_runs",
    "merge_runs",
    "group_buckets",
    "join_groups",
)
_ENTRY_KERNELS = (
    "count_ranges",
    "place_in_ranges",
    "count_buckets",
    "place_in_buckets",
    "list_subset",
    "cut_runs",
    "start_runs",
)


class UnsupportedCardError(DeviceError):
    """The card is sound, but the installed NVRTC cannot compile for it. The message says what to install."""


@dataclass(frozen=True)
class Compiled:
    """A kernel's machine code, and its name within that."""

    symbol: str
    cubin: bytes


def kernel_names(curve: Curve) -> list[str]:
    """Every kernel that the CUDA back end launches to make a key or a proof."""
    return [
        *(f"{kernel}<{group.type}>" for group in (curve.g2, curve.g1) for kernel in _GROUP_KERNELS),
        *(f"{kernel}<{curve.scalars.type}>" for kernel in _SCALAR_KERNELS),
        *(f"ntt_pass<{curve.scalars.type}, {inverse}>" for inverse in ("false", "true")),
        *(f"{kernel}<void>" for kernel in _ENTRY_KERNELS),
    ]


def main_source() -> Path:
    return Path(str(files("engine") / "kernels" / "cuda" / "all.cu"))


def compile_kernel(name: str, architecture: str) -> Compiled:
    """`architecture` is a compute capability, such as "90". The result is cached on disk."""
    from cuda.bindings import nvrtc

    _check_supported(nvrtc, int(architecture))
    options = [f"--gpu-architecture=sm_{architecture}".encode(), b"--std=c++17"]
    key = [name.encode(), repr(nvrtc.nvrtcVersion()).encode(), *options, *_sources()]
    return cached("kernels", key, lambda: _compile(nvrtc, name, options))


def _check_supported(nvrtc: Any, architecture: int) -> None:
    if architecture in (supported := nvrtc.nvrtcGetSupportedArchs()[1]):
        return
    _, major, minor = nvrtc.nvrtcVersion()
    if architecture > min(supported):
        advice = "Install cuzk with its cuda13 extra, and the newest NVRTC"
    elif major > 12:
        advice = "Uninstall cupy-cuda13x, and install cuzk with its cuda12 extra"
    else:
        advice = "Use a newer card"
    raise UnsupportedCardError(
        f"NVRTC {major}.{minor} cannot compile for this sm_{architecture} card. {advice}"
    )


@functools.cache
def _sources() -> list[bytes]:
    folder = main_source().parent
    return [path.read_bytes() for path in sorted([*folder.glob("*.cu*"), *folder.parent.glob("*.hpp")])]


def _compile(nvrtc: Any, name: str, options: list[bytes]) -> Compiled:
    def call(function: Any, *arguments: Any) -> Any:
        status, *results = function(*arguments)
        if status:
            raise DeviceError(f"NVRTC cannot compile {name}: {status.name}")
        return results[0] if results else None

    source = main_source()
    program = call(nvrtc.nvrtcCreateProgram, source.read_bytes(), source.name.encode(), 0, [], [])
    try:
        call(nvrtc.nvrtcAddNameExpression, program, name.encode())
        options = [*options, b"--include-path=" + bytes(source.parent)]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = bytearray(call(nvrtc.nvrtcGetProgramLogSize, program))
            call(nvrtc.nvrtcGetProgramLog, program, log)
            raise DeviceError(f"NVRTC cannot compile {name}: {log.decode(errors='replace').splitlines()[0]}")
        cubin = bytearray(call(nvrtc.nvrtcGetCUBINSize, program))
        call(nvrtc.nvrtcGetCUBIN, program, cubin)
        return Compiled(call(nvrtc.nvrtcGetLoweredName, program, name.encode()).decode(), bytes(cubin))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
