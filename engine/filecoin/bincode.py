"""Reading and writing vanilla proofs in bincode, the Rust format in which Curio sends them.

The kind of proof and the sector size fix every length in one, so a proof is read by position, many at
once, and the lengths that it states are only compared. None of them ever sizes an allocation.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from engine.cores import share_out
from engine.curves import BLS12_381, SCALAR_BYTES, SCALAR_WORDS
from engine.filecoin.inclusion import Flags, any_in_each
from engine.scalars import Scalars, outside_field

_WORD_BYTES = 4
_NUMBER_BYTES = 8
# A thread takes this many bytes of proofs at a time, which stay in its cache.
_BYTES_AT_ONCE = 2**20

Check = tuple[Flags, str]
"""A flag for each proof that has a certain fault, and the message for that fault."""


@dataclass(frozen=True, repr=False)
class Records:
    """The fields of several proofs that have one layout. Every array has a row for each proof."""

    elements: dict[str, Scalars]
    numbers: dict[str, NDArray[np.uint64]]
    checks: list[Check]


class Layout:
    """Where each field lies in a vanilla proof.

    It is described by a call for each field, in order. Fields of one name are read into one array.
    """

    def __init__(self, description: str) -> None:
        self._description = description
        self._blank = bytearray()
        self._elements: dict[str, list[int]] = defaultdict(list)
        self._numbers: dict[str, list[int]] = defaultdict(list)
        self._fixed: list[int] = []

    def element(self, name: str) -> None:
        self._append(self._elements[name], bytes(SCALAR_BYTES))

    def number(self, name: str) -> None:
        self._append(self._numbers[name], bytes(_NUMBER_BYTES))

    def length(self, count: int) -> None:
        self._append(self._fixed, count.to_bytes(_NUMBER_BYTES, "little"))

    def elements(self, name: str, count: int) -> None:
        self.length(count)
        for _ in range(count):
            self.element(name)

    def merkle_proof(self, tree: str, parts: Sequence[Sequence[int]]) -> None:
        """Adds a Merkle proof. `parts` has the arities of the base tree, and of any sub and top level."""
        self._append(self._fixed, (len(parts) - 1).to_bytes(_WORD_BYTES, "little"))
        if len(parts) == 1:
            self._root_and_leaf(tree)
        for arities in parts:
            self.length(len(arities))
            for arity in arities:
                self.elements(f"{tree} siblings", arity - 1)
                self.number(f"{tree} indices")
        if len(parts) > 1:
            self._root_and_leaf(tree)

    def read(self, proofs: Sequence[bytes]) -> Records:
        size, count = len(self._blank), len(proofs)
        fixed = np.frombuffer(self._blank, np.uint32)[self._fixed_places]
        fields = {name: np.empty((count, len(places)), np.uint32) for name, places in self._places.items()}
        elements = {
            name: fields[name].view(np.uint64).reshape(count, -1, SCALAR_WORDS) for name in self._elements
        }
        is_misshapen, is_outside = np.zeros((2, count), np.bool_)

        def read_some(part: slice) -> None:
            joined = b"".join(proof[:size].ljust(size, b"\0") for proof in proofs[part])
            words = np.frombuffer(joined, np.uint32).reshape(-1, size // _WORD_BYTES)
            is_misshapen[part] = any_in_each(words[:, self._fixed_places] != fixed)
            for name, places in self._places.items():
                # No place needs clipping, but the default mode would write to a copy first.
                words.take(places, axis=1, out=fields[name][part], mode="clip")
            for values in elements.values():
                is_outside[part] |= any_in_each(outside_field(values[part], BLS12_381.scalars))

        share_out(read_some, count, _BYTES_AT_ONCE // size + 1)
        checks = [
            (np.array([len(proof) != size for proof in proofs]), f"{self._description} has {size:,} bytes"),
            (is_misshapen, f"not laid out as {self._description} is"),
            (is_outside, "a value is outside the field"),
        ]
        return Records(elements, {name: fields[name].view(np.uint64) for name in self._numbers}, checks)

    def write(self, fields: Mapping[str, bytes]) -> bytes:
        words = np.frombuffer(self._blank, np.uint32).copy()
        for name, places in self._places.items():
            words[places] = np.frombuffer(fields[name], np.uint32)
        return words.tobytes()

    @cached_property
    def _places(self) -> dict[str, NDArray[np.intp]]:
        return {name: np.array(places, np.intp) for name, places in (self._elements | self._numbers).items()}

    @cached_property
    def _fixed_places(self) -> NDArray[np.intp]:
        return np.array(self._fixed, np.intp)

    def _root_and_leaf(self, tree: str) -> None:
        self.element(f"{tree} roots")
        self.element(f"{tree} leaves")

    def _append(self, places: list[int], data: bytes) -> None:
        places += range(len(self._blank) // _WORD_BYTES, (len(self._blank) + len(data)) // _WORD_BYTES)
        self._blank += data
