"""What `Gpu` does where pinning fails or the card is partitioned. CUDA's calls are stand-ins."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

gpu = pytest.importorskip("engine.backends.gpu", reason="needs the cuda12 or cuda13 extra, but no GPU")


class Pointer(int):
    """A device pointer into the host's memory."""

    def __add__(self, offset):
        return Pointer(int(self) + offset)

    def copy_from_host_async(self, address, size):
        ctypes.memmove(int(self), address, size)

    def copy_to_host_async(self, address, size):
        ctypes.memmove(address, int(self), size)


@pytest.mark.parametrize("pinnable", [0, 1024], ids=["nothing", "only the staging buffers"])
def test_memory_that_cannot_be_pinned_is_staged(monkeypatch, pinnable):
    asked = []

    def register(address, size, flags):
        asked.append(size)
        if size > pinnable:
            raise gpu.runtime.CUDARuntimeError(2)

    monkeypatch.setattr(gpu, "_STAGING_BYTES", 1024)
    monkeypatch.setattr(gpu.runtime, "hostRegister", register)
    monkeypatch.setattr(gpu.runtime, "hostUnregister", lambda _: pytest.fail("it was never pinned"))
    card = object.__new__(gpu.Gpu)
    card._device, card._pinned, card._staging = nullcontext(), {}, threading.local()
    card.stream, card.wait = lambda name: nullcontext(), lambda: None
    host, on_card, back = np.arange(1000), np.zeros(1000, int), np.zeros(1000, int)
    array = SimpleNamespace(nbytes=on_card.nbytes, data=Pointer(on_card.ctypes.data))
    with ThreadPoolExecutor(1) as card._stagers, card.pinned(host):
        card.copy_in(array, host)
        card.copy_out(back, array)
    assert asked == [host.nbytes, 1024]
    assert host.tolist() == on_card.tolist() == back.tolist()
    assert card.copied_bytes == 2 * host.nbytes


def test_a_part_of_pinned_memory_is_copied_with_no_staging(monkeypatch):
    monkeypatch.setattr(gpu, "_STAGING_BYTES", 1024)
    monkeypatch.setattr(gpu.runtime, "hostRegister", lambda *_: None)
    monkeypatch.setattr(gpu.runtime, "hostUnregister", lambda _: None)
    card = object.__new__(gpu.Gpu)
    card._device, card._pinned, card.wait = nullcontext(), {}, lambda: None
    card._in_stages = lambda *_: pytest.fail("it was staged")
    host, on_card = np.arange(1000), np.zeros(500, int)
    array = SimpleNamespace(nbytes=on_card.nbytes, data=Pointer(on_card.ctypes.data))
    with card.pinned(host):
        card.copy_in(array, host[:500])
        card.copy_out(host[500:], array)
    assert host.tolist() == 2 * list(range(500))
    assert card.copied_bytes == host.nbytes


@pytest.mark.parametrize("call", ["cuDeviceGetUuid", "cuDeviceGetUuid_v2"], ids=["CUDA 13", "CUDA 12"])
@pytest.mark.parametrize(
    ("name", "prefix"),
    [("cuda (NVIDIA H100 80GB HBM3)", "GPU"), ("cuda (NVIDIA H100 80GB HBM3 MIG 3g.40gb)", "MIG")],
)
def test_a_device_has_the_name_that_nvml_gives_it(monkeypatch, call, name, prefix):
    calls = {"cuDeviceGet": lambda ordinal: (0, ordinal), "cuDeviceGetUuid": None}
    calls[call] = lambda device: (0, SimpleNamespace(bytes=bytes(range(16))))
    monkeypatch.setattr("cuda.bindings.driver", SimpleNamespace(**calls), raising=False)
    assert gpu._uuid(0, name) == f"{prefix}-00010203-0405-0607-0809-0a0b0c0d0e0f"
