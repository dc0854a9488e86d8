"""The CUDA back end, and how the passes of its NTT are chained."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from numpy import uint32 as u32

from engine.backends.base import Backend, PendingSum, Twiddles, check_msm, check_ntt
from engine.backends.cuda_device import CudaDevice, launch_each
from engine.backends.cuda_msm import Summation
from engine.backends.cuda_plan import Planner, Tuning
from engine.backends.device import Array
from engine.backends.nvrtc import kernel_names
from engine.backends.sizes import ceil_div, log2
from engine.curves import Group
from engine.progress import Progress, silent

# These must equal the constants of the same names in kernels/cuda.
_TILE_BITS = 10
_NTT_THREADS = 256

# A whole transform of this size takes about 2 ms.
_LONGEST_WITHOUT_PAUSE = 2**23


class CudaBackend(Backend):
    """Launches kernels on the calling thread's stream. Only a result for the host waits for them."""

    device: CudaDevice
    is_gpu = overlaps = True
    points_per_inversion = 32
    chunk = 2**20
    tile_points = 2**22
    tuning = Tuning()

    def load_kernels(self, names: Sequence[str], progress: Progress = silent) -> None:
        self.device.load_kernels(names, progress)

    def warm_up(self, progress: Progress = silent) -> None:
        self.load_kernels(kernel_names(self.curve), progress)
        # A kernel's first launch loads it, and makes CUDA set aside stacks for it.
        scalars = self.powers(3, 256, self.field.inverse(5))
        for inverse in (False, True):
            self.ntt(scalars, self.twiddles(len(scalars)), inverse=inverse)
        for group in (self.curve.g1, self.curve.g2):
            points = self.multiply_base(self.tabulate_generator(group, 1), scalars)
            for tuning in (self.tuning, replace(self.tuning, fewest_affine=0)):
                planner = replace(self._planner(group), tuning=tuning)
                Summation(planner, points, self._give_way).msm(scalars, None)()

    def msm_bytes(self, group: Group, count: int) -> int:
        planner, count = self._planner(group), max(count, 1)
        return planner.msm_bytes(count, planner.windows(count))

    def subset_sum_bytes(self, group: Group, points: int) -> int:
        planner = self._planner(group)
        return planner.subset_bytes(points, planner.is_subset_affine(points))

    def ntt(self, values: Array, twiddles: Twiddles, *, inverse: bool = False, coset: bool = False) -> None:
        self._transform(values, twiddles, _passes(check_ntt(values, twiddles)), inverse, coset)

    def differentiate(self, values: Array, twiddles: Twiddles, *, transposed: bool = False) -> None:
        (_, levels), *upper = _passes(check_ntt(values, twiddles)) or [(0, 0)]
        self._transform(values, twiddles, upper, inverse=False)
        self._pass(f"derivative_pass<{self.field.type}>", values, transposed, twiddles, u32(levels))
        self._transform(values, twiddles, upper, inverse=True)

    def _transform(
        self,
        values: Array,
        twiddles: Twiddles,
        passes: list[tuple[int, int]],
        inverse: bool,
        coset: bool = False,
    ) -> None:
        kernel = f"ntt_pass<{self.field.type}, {str(inverse).lower()}>"
        for lowest, levels in passes if inverse else reversed(passes):
            self._pass(kernel, values, coset, twiddles, u32(lowest), u32(levels))

    def _pass(self, kernel: str, values: Array, flag: bool, twiddles: Twiddles, *levels: u32) -> None:
        """Launches a kernel of kernels/cuda/ntt.cuh, with a block for each tile."""
        if len(values) > _LONGEST_WITHOUT_PAUSE:
            self._give_way()
        arguments = (values, u32(log2(len(values))), u32(flag), twiddles.table, u32(twiddles.bits), *levels)
        self.device.launch(kernel, (ceil_div(len(values), 1 << _TILE_BITS), 1), _NTT_THREADS, arguments)

    def start_msm(self, group: Group, points: Array, scalars: Array, index: Array = None) -> PendingSum:
        check_msm(points, scalars, index)
        return Summation(self._planner(group), points, self._give_way).msm(scalars, index)

    def start_subset_sum(
        self, group: Group, points: Array, bits: Array, members: Array, base_bits: Array = None
    ) -> PendingSum:
        return Summation(self._planner(group), points, self._give_way).subset_sum(bits, members, base_bits)

    def run_kernel(self, kernel: str, field: str, count: int, *arguments: Any) -> None:
        launch_each(self.device, f"{kernel}<{field}>", count, *arguments)

    def _give_way(self) -> None:
        """A more urgent stream is not enough: its large blocks find no room while small ones keep coming."""
        if self.pause:
            self.device.wait()
            self.pause()

    def _planner(self, group: Group) -> Planner:
        return Planner(self.device, group, self.msm_memory, self.tuning)


def _passes(bits: int) -> list[tuple[int, int]]:
    """The lowest index bit and the number of levels of each pass of an NTT, from the lowest bits up."""
    count = ceil_div(bits, _TILE_BITS)
    borders = [ceil_div(bits * step, count) for step in range(count)] + [bits]
    return [(lowest, end - lowest) for lowest, end in pairwise(borders)]
