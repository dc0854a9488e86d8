"""Checking Merkle paths and field elements, and putting them in the form that a witness takes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.curves import BLS12_381, SCALAR_BYTES
from engine.errors import InputError
from engine.scalars import Scalars, scalars_from_bytes

Flags = NDArray[np.bool_]


def to_element(data: Sequence[int], name: str) -> bytes:
    element = bytes(data)
    if int.from_bytes(element, "little") >= BLS12_381.scalars.order:
        raise InputError(f"{name} is outside the field")
    return element


def bytes_from_hex(text: str, name: str) -> bytes:
    if not re.fullmatch("(0[xX])?[0-9a-fA-F]{64}", text):
        raise InputError(f"{name} must be 64 hexadecimal digits")
    return bytes.fromhex(text[-64:])


def element_from_hex(text: str, name: str) -> bytes:
    """Reads a field element from a job document, which gives its 32 little-endian bytes in hexadecimal."""
    try:
        return to_element(bytes_from_hex(text, name), name)
    except InputError as error:
        raise ValueError(error) from None


def plain_hex(fields: dict[str, Any]) -> dict[str, Any]:
    """Puts a job's text fields, which must all be hexadecimal, in lower case and without `0x`."""
    return {name: v.lower().removeprefix("0x") if isinstance(v, str) else v for name, v in fields.items()}


def any_in_each(flags: Flags) -> Flags:
    """For each index of the first axis, whether any flag under it is set."""
    return np.asarray(flags.reshape(len(flags), -1).any(axis=1))


def path_indices(nodes: NDArray[np.uint64], arities: Sequence[int]) -> NDArray[np.uint64]:
    """For each row of nodes, the index at every level of their paths, path after path."""
    below = np.cumprod([1, *arities[:-1]], dtype=np.uint64)
    return np.asarray(nodes[..., None] // below % np.array(arities, np.uint64)).reshape(len(nodes), -1)


def pack_elements(elements: Sequence[bytes]) -> Scalars:
    return scalars_from_bytes(b"".join(elements))


def unpack_elements(scalars: Scalars) -> list[bytes]:
    data = scalars.tobytes()
    return [data[start : start + SCALAR_BYTES] for start in range(0, len(data), SCALAR_BYTES)]


def expect_length(items: Sequence[object], count: int, name: str) -> None:
    if len(items) != count:
        raise InputError(f"has {len(items)} {name}, where {count} belong")


def bits_of(value: int, width: int) -> list[int]:
    return [value >> i & 1 for i in range(width)]


@dataclass(frozen=True, repr=False)
class MerklePath:
    """A Merkle path whose shape and position have been checked, but not yet its hashes."""

    leaf: bytes
    root: bytes
    siblings: list[bytes]
    position: list[int]
    """The bits of the leaf's position, lowest first."""


def read_path(
    leaf: Sequence[int],
    root: Sequence[int],
    levels: Sequence[tuple[Sequence[Sequence[int]], int]],
    arities: Sequence[int],
    node: int,
) -> MerklePath:
    """Checks that a path starts at the challenged `node`. `levels` are siblings and an index, leaf first."""
    expect_length(levels, len(arities), "levels")
    siblings, position, rest = [], [], node
    for number, ((hashes, index), arity) in enumerate(zip(levels, arities, strict=True)):
        expect_length(hashes, arity - 1, f"siblings at level {number}")
        rest, expected = divmod(rest, arity)
        if index != expected:
            raise InputError(f"is not the path of node {node}, which the statement asks for")
        siblings += [to_element(sibling, f"a sibling at level {number}") for sibling in hashes]
        position += bits_of(index, arity.bit_length() - 1)
    return MerklePath(to_element(leaf, "its leaf"), to_element(root, "its root"), siblings, position)
