"""Scalars as NumPy arrays."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from engine.curves import SCALAR_BYTES, SCALAR_WORDS, Field

Scalars = NDArray[np.uint64]
"""One row of four little-endian words for each scalar."""


def to_scalars(values: Iterable[int]) -> Scalars:
    return scalars_from_bytes(b"".join(value.to_bytes(SCALAR_BYTES, "little") for value in values))


def scalars_from_bytes(data: bytes) -> Scalars:
    return np.frombuffer(data, np.uint64).reshape(-1, SCALAR_WORDS).copy()


def to_integers(scalars: Scalars) -> list[int]:
    return [int.from_bytes(row.tobytes(), "little") for row in scalars]


def outside_field(scalars: Scalars, field: Field) -> NDArray[np.bool_]:
    # Nearly every scalar is shown to be inside by its top word alone.
    outside = np.asarray(scalars[..., -1] >= field.order >> 192)
    if outside.any():
        # Big-endian numbers of one length have the order of their bytes.
        suspects = scalars[outside][:, ::-1].astype(">u8", order="C").view(f"S{SCALAR_BYTES}")
        outside[outside] = suspects[:, 0] >= field.order.to_bytes(SCALAR_BYTES)
    return outside


def first_outside(scalars: Scalars, field: Field) -> int | None:
    """The index of the first scalar that is not below the field's order, if there is one."""
    return next(map(int, np.flatnonzero(outside_field(scalars, field))), None)
