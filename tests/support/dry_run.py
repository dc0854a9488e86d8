"""A card that computes and stores nothing, so that the prover's allocations can be followed at full size."""

import dataclasses
import weakref
from contextlib import contextmanager
from math import prod
from types import SimpleNamespace

import numpy as np

from engine.backends.cuda import CudaBackend
from engine.backends.device import SMALL_ARRAY, Host
from engine.curves import BLS12_381, SCALAR_WORDS
from engine.filecoin.circuits import load_circuit
from engine.filecoin.key_files import params_layout
from engine.filecoin.prepared import prepared_layout
from engine.groth16.keys import Base
from engine.groth16.plan import footprint
from engine.groth16.prove import BatchItem, Prover
from engine.r1cs.witness import Witness

_ALIGNMENT = 512


class _Block:
    """Cuts each array from the smallest gap that holds it, as CuPy's pool does."""

    def __init__(self, size):
        self.size, self._taken = size, {}

    def take(self, size):
        starts = sorted(self._taken)
        ends = [0, *(start + self._taken[start] for start in starts)]
        gaps = [(following - end, end) for end, following in zip(ends, [*starts, self.size], strict=True)]
        fitting = [gap for gap in gaps if gap[0] >= size]
        assert fitting, f"{size:,} bytes fit in none of the gaps {[gap for gap, _ in gaps]}"
        self._taken[start := min(fitting)[1]] = size
        return lambda: self._taken.pop(start)

    @property
    def is_empty(self):
        return not self._taken


class CountingCard(Host):
    """`held` and `peak` count bytes by kind: "lasting", "small" and "work"."""

    multiprocessors, bandwidth = 132, 12.8
    listed_share = 1
    """How much of their room the entries of a sum fill."""

    def __init__(self):
        super().__init__("cuda (dry)")
        self.arrays = SimpleNamespace(
            empty=self._empty,
            zeros=self._empty,
            cumsum=lambda array, dtype, out=None: self._empty(len(array), dtype) if out is None else out,
        )
        self.held, self.peak = (dict.fromkeys(("lasting", "small", "work"), 0) for _ in range(2))
        self.block, self._is_lasting, self._most_entries = None, False, 0

    def _empty(self, shape, dtype):
        shape = shape if isinstance(shape, tuple) else (shape,)
        size = -(-prod(shape) * np.dtype(dtype).itemsize // _ALIGNMENT) * _ALIGNMENT
        kind = "lasting" if self._is_lasting else "small" if size < SMALL_ARRAY else "work"
        give_back = self.block.take(size) if self.block and kind == "work" else lambda: None
        self.held[kind] += size
        self.peak[kind] = max(self.peak[kind], self.held[kind])

        def free():
            self.held[kind] -= size
            give_back()

        # Every view keeps this one element alive, as it would the real array.
        weakref.finalize(element := np.zeros(1, dtype), free)
        return np.ndarray(shape, dtype, element, strides=(0,) * len(shape))

    def put(self, host):
        self.copy_in(array := self._empty(host.shape, host.dtype), host)
        return array

    def get(self, array):
        self.copied_bytes += array.nbytes
        # A single number is a count of sorted entries.
        count = int(self._most_entries * self.listed_share)
        return np.full(array.shape, count if array.shape == (1,) else 0, array.dtype)

    def copy_in(self, array, host):
        assert array.nbytes == host.nbytes
        self.copied_bytes += host.nbytes

    def copy_within(self, out, array):
        assert out.nbytes == array.nbytes

    def launch(self, kernel, blocks, threads, arguments):
        lists = [each for each in arguments if isinstance(each, np.ndarray) and each.dtype == np.uint32]
        self._most_entries = max(map(len, lists), default=0)

    @contextmanager
    def lasting(self):
        self._is_lasting = True
        yield
        self._is_lasting = False

    def reserve(self, size):
        assert not self.block or self.block.is_empty
        self.block = _Block(size)


class DryBackend(CudaBackend):
    """`share` of the rows differ from the base's."""

    def __init__(self, share=1):
        super().__init__(BLS12_381, CountingCard())
        self.share = share

    def count_before(self, chosen, row):
        return int(row * self.share)


def _layouts(name):
    return [params_layout(load_circuit(name)), prepared_layout(name)]


def dry_footprint(name):
    return footprint(DryBackend(), *_layouts(name))


def assert_stays_within(name, plan):
    """Follows a load, a proof and a witness's check under each key. Gives the most bytes copied to prove."""
    need, (plain, prepared), copied = dry_footprint(name), _layouts(name), []
    for layout, share in ((plain, 1), (prepared, 1), (prepared, 0.6)):
        backend = DryBackend(share)
        copied.append(_prove(backend, layout, plan))
        peak = backend.device.peak
        # Each array is rounded up, and a small circuit's key has many short pieces.
        assert peak["lasting"] <= need.tables + plan.resident + need.witness + SMALL_ARRAY
        assert peak["work"] <= plan.work
        assert peak["small"] <= 16 * SMALL_ARRAY
    return max(copied)


def blank_witness(circuit):
    numbers = np.zeros((len(circuit.wide_places), SCALAR_WORDS), np.uint64)
    return Witness(np.zeros(len(circuit.wide), np.uint32), numbers)


def _prove(backend, layout, plan):
    card, witness = backend.device, blank_witness(layout.circuit)
    key = SimpleNamespace(
        layout=layout,
        base=Base(witness, {}) if layout.has_base else None,
        reader=lambda *_: lambda first, out: card.copy_in(out, out),
    )
    # Pinned points stream as those of a file do, and would take the host's memory.
    prover = Prover(backend, key, dataclasses.replace(plan, pinned=0))
    loaded = card.copied_bytes
    with card.lasting():
        wires = prover.upload(witness)
    prover.compute([BatchItem(wires)])
    copied = card.copied_bytes - loaded
    prover.first_unsatisfied_row(wires)
    return copied
