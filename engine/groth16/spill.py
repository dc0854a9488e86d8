"""Vectors that wait while others are transformed: on the device if it has room, and else on the host."""

from collections.abc import Iterator
from dataclasses import dataclass

from engine.backends.base import Backend
from engine.backends.device import Array
from engine.scalars import Scalars

_PARTS = 64


@dataclass(frozen=True, repr=False)
class Kept:
    """A vector of scalars, which the device reads and writes in parts."""

    backend: Backend
    values: Array
    is_spilled: bool = False
    """Whether the values are in the host's memory."""

    @property
    def part_length(self) -> int:
        """A part is a whole number of a `RowSet`'s masks, unless it is the whole vector."""
        return min(len(self.values), max(32, len(self.values) // _PARTS))

    def read(self, part: slice) -> Array:
        """These values on the device."""
        if not self.is_spilled:
            return self.values[part]
        copy = self.backend.scalars(len(self.values[part]))
        self.backend.device.copy_in(copy, self.values[part])
        return copy

    def write(self, first: int, values: Array) -> None:
        device, place = self.backend.device, self.values[first : first + len(values)]
        (device.copy_out if self.is_spilled else device.copy_within)(place, values)

    def parts(self, *, whole: bool = False) -> Iterator[slice]:
        """With `whole`, a vector on the device is a single part."""
        length = len(self.values) if whole and not self.is_spilled else self.part_length
        return (slice(first, first + length) for first in range(0, len(self.values), length))


@dataclass(frozen=True, repr=False)
class VectorRoom:
    """The room that one proof has for vectors of the domain's size."""

    backend: Backend
    vectors: int
    """How many the device holds at once."""
    spill: Scalars | None = None
    """With one vector on the device, the host's room for another."""

    def keep(self, vector: Array) -> Kept:
        """The caller must let go of the vector. What was spilled before is overwritten."""
        if self.spill is None:
            return Kept(self.backend, vector)
        kept = Kept(self.backend, self.spill, is_spilled=True)
        kept.write(0, vector)
        return kept
