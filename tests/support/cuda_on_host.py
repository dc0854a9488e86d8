"""A device for the CUDA back end that runs the real kernels on the host, slowly."""

import ctypes
import os
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from engine.backends.device import Host
from engine.backends.nvrtc import main_source


class _Launch(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint) for name in ("blocks", "rows", "threads", "count")] + [
        (name, ctypes.c_void_p) for name in ("values", "sizes")
    ]


def _poisoned(shape, dtype):
    array = np.empty(shape, dtype)
    array.view(np.uint8)[...] = 0xA5
    return array


class HostDevice(Host):
    multiprocessors, bandwidth = 1, 12.8
    arrays = SimpleNamespace(empty=_poisoned, zeros=np.zeros, cumsum=np.cumsum)
    put = staticmethod(np.array)

    def __init__(self, kernels, folder):
        super().__init__("cuda (on the host)")
        self._one_at_a_time, self._folder, self._kernels = threading.Lock(), folder, {}
        self.load_kernels(kernels)

    def replayed(self, owner, work, *inputs):
        self.is_recording = True
        try:
            return super().replayed(owner, work, *inputs)
        finally:
            self.is_recording = False

    def wait(self):
        assert not self.is_recording, "a recording cannot wait for the card"

    def get(self, array):
        self.wait()
        return np.array(array)

    def load_kernels(self, kernels, progress=None):
        if not (kernels := [name for name in kernels if name not in self._kernels]):
            return
        lines = [f'#include "{Path(__file__).with_suffix(".hpp")}"', f'#include "{main_source()}"']
        lines += [
            f'extern "C" bool kernel{i}(const Launch* l) {{ return launch({name}, *l); }}'
            for i, name in enumerate(kernels)
        ]
        source, library = (self._folder / f"{len(self._kernels)}.{suffix}" for suffix in ("cpp", "so"))
        source.write_text("\n".join(lines))
        compiler = os.environ.get("CXX", "c++")
        subprocess.run([compiler, "-std=c++17", "-O1", "-shared", "-fPIC", source, "-o", library], check=True)
        loaded = ctypes.CDLL(library)
        self._kernels |= {name: loaded[f"kernel{i}"] for i, name in enumerate(kernels)}

    def launch(self, kernel, blocks, threads, arguments):
        values, sizes = np.array([self._pass(argument) for argument in arguments], np.uint64).T.copy()
        launch = _Launch(*blocks, threads, len(arguments), values.ctypes.data, sizes.ctypes.data)
        function = self._kernels[kernel]
        function.restype = ctypes.c_bool
        with self._one_at_a_time:
            assert function(ctypes.byref(launch)), f"wrong arguments for {kernel}"

    @staticmethod
    def _pass(argument):
        if argument is None:
            return 0, 8
        if isinstance(argument, np.ndarray):
            assert argument.flags.c_contiguous
            return argument.ctypes.data, 8
        return int(argument), argument.itemsize
