from concurrent.futures import ThreadPoolExecutor

import pytest

from engine.backends.nvrtc import UnsupportedCardError, compile_kernel, kernel_names
from engine.backends.point_vectors import point_kernel_names
from engine.curves import BLS12_381, CURVES
from engine.errors import DeviceError

nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="needs the cuda12 or cuda13 extra, but no GPU")


# Hopper, and the oldest and newest that NVRTC knows. Those between are marked slow.
BETWEEN = [pytest.param(between, marks=pytest.mark.slow) for between in ("80", "86", "89", "100")]


@pytest.mark.heavy
@pytest.mark.parametrize("architecture", ["75", "90", "120", *BETWEEN])
@pytest.mark.parametrize("curve", CURVES, ids=lambda curve: curve.name)
def test_every_kernel_compiles(architecture, curve):
    names = kernel_names(curve) + (point_kernel_names(curve) if curve is BLS12_381 else [])
    with ThreadPoolExecutor(4) as pool:
        for compiled in pool.map(lambda name: compile_kernel(name, architecture), names):
            assert compiled.cubin.startswith(b"\x7fELF")
            assert compiled.symbol.encode() in compiled.cubin


def test_a_compile_error_is_one_line():
    with pytest.raises(DeviceError, match=r"^NVRTC cannot compile nothing<int>: .*nothing.*$"):
        compile_kernel("nothing<int>", "90")


@pytest.mark.parametrize(("architecture", "extra"), [("70", "cuda12"), ("990", "cuda13")])
def test_a_card_that_nvrtc_refuses_gets_advice(architecture, extra):
    if int(architecture) in nvrtc.nvrtcGetSupportedArchs()[1]:
        pytest.skip("this NVRTC compiles for that card")
    with pytest.raises(UnsupportedCardError, match=f"for this sm_{architecture} card. .* {extra} extra"):
        compile_kernel("count_ranges<void>", architecture)
