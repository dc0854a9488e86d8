"""G1 MSM and NTT, with the data resident."""

from collections.abc import Callable

from cuzk_tui.bench.figures import Run, measure
from engine.backends.base import Backend
from engine.backends.device import Array
from engine.curves import Group
from engine.errors import ProofError
from engine.scalars import to_scalars

# Powers of these two serve as uniform scalars, and make the MSM's answer a geometric series to check it by.
_X, _Y = 3**160, 5**109


def time_kernels(backend: Backend, sizes: list[int]) -> Run:
    run, group = Run("G1 MSM and NTT", backend.name), backend.curve.g1
    for bits in sizes:
        points = some_points(backend, group, 2**bits)
        run.add(f"MSM 2^{bits}", measure(checked_msm(backend, group, points), 3))
        run.add(f"MSM 2^{bits}, equal scalars", measure(checked_msm(backend, group, points, base=1), 3))
        del points
        run.add(f"NTT 2^{bits}", measure(resident_ntt(backend, 2**bits), 9))
        run.add(f"inverse NTT 2^{bits}", measure(resident_ntt(backend, 2**bits, inverse=True), 9))
    return run


def some_points(backend: Backend, group: Group, count: int) -> Array:
    """Distinct points whose logarithms `checked_msm` knows."""
    return _multiples(backend, group, backend.powers(_X, count))


def checked_msm(backend: Backend, group: Group, points: Array, base: int = _Y) -> Callable[[], None]:
    """An MSM to time, whose scalars are a multiple of the powers of `base`."""
    count, order = len(points), backend.field.order
    scalars, ratio = backend.powers(base, count, _Y), _X * base % order
    total = backend.put(to_scalars([_Y * (pow(ratio, count, order) - 1) * pow(ratio - 1, -1, order) % order]))
    expected = backend.encode_points(group, _multiples(backend, group, total)).tobytes()

    def msm() -> None:
        if backend.msm(group, points, scalars) != expected:
            raise ProofError(f"{backend.name} got an MSM of {count:,} points wrong")

    return msm


def resident_ntt(backend: Backend, size: int, inverse: bool = False) -> Callable[[], None]:
    """A transform to time."""
    values, twiddles = backend.powers(_Y, size), backend.twiddles(size)

    def transform() -> None:
        backend.ntt(values, twiddles, inverse=inverse)
        backend.device.wait()

    return transform


def _multiples(backend: Backend, group: Group, scalars: Array) -> Array:
    table, points = backend.tabulate_generator(group, len(scalars)), backend.points(group, len(scalars))
    for start in range(0, len(scalars), backend.chunk):
        points[start : start + backend.chunk] = backend.multiply_base(
            table, scalars[start : start + backend.chunk]
        )
    return points
