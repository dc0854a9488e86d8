import sys

import pytest

from engine.backends import choice
from engine.backends.choice import choose_backend, has_nvidia_gpu, open_backend
from engine.config import BackendName
from engine.curves import BLS12_381
from engine.errors import DeviceError


def on_host(monkeypatch, *, gpu, cupy):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(choice, "has_nvidia_gpu", lambda: gpu)
    monkeypatch.setattr(choice, "_has_cupy", lambda: cupy)
    # As a broken installation does, this fails the import.
    monkeypatch.setitem(sys.modules, "engine.backends.gpu", None)


@pytest.mark.parametrize(
    ("gpu", "cupy", "reason"), [(False, True, "no NVIDIA GPU"), (True, False, "CuPy is missing")]
)
def test_auto_says_why_it_took_the_cpu(monkeypatch, gpu, cupy, reason):
    on_host(monkeypatch, gpu=gpu, cupy=cupy)
    assert open_backend(BackendName.AUTO, BLS12_381).name.startswith("cpu")
    assert reason in choose_backend(BackendName.AUTO)[1]


def test_a_broken_gpu_is_an_error(monkeypatch):
    on_host(monkeypatch, gpu=True, cupy=True)
    with pytest.raises(DeviceError, match=r"cannot use the GPU .* --backend cpu"):
        open_backend(BackendName.AUTO, BLS12_381)


def test_cuda_without_cupy_says_what_to_install(monkeypatch):
    on_host(monkeypatch, gpu=False, cupy=False)
    with pytest.raises(DeviceError, match="cuda12 or cuda13"):
        open_backend(BackendName.CUDA, BLS12_381)


@pytest.mark.parametrize(
    ("vendor", "kind", "found"), [("10de", "0302", True), ("10de", "0403", False), ("1002", "0300", False)]
)
def test_a_card_is_found_without_its_driver(tmp_path, vendor, kind, found):
    device = tmp_path / "sys/bus/pci/devices/0000:01:00.0"
    device.mkdir(parents=True)
    (device / "vendor").write_text(f"0x{vendor}\n")
    (device / "class").write_text(f"0x{kind}00\n")
    assert has_nvidia_gpu(tmp_path) == found
