"""Reading snarkjs's .wtns files, which hold a witness."""

import numpy as np

from engine.circom.container import Container, check_field
from engine.cores import share_out
from engine.curves import SCALAR_BYTES, SCALAR_WORDS, Curve
from engine.errors import InputError
from engine.scalars import Scalars, first_outside, to_integers

MAGIC = "wtns"
_VALUES_FOR_A_THREAD = 2**16


def read_wtns(data: bytes | memoryview, curve: Curve, wires: int) -> Scalars:
    """A view of a .wtns file's values. `curve` and `wires` are those of the key, which the file must fit."""
    file = Container(data, MAGIC)
    header = file.section(1, "header")
    check_field(header.prime(), curve)
    check_count(header.number(), wires)
    values = np.frombuffer(file.section(2, "values").rest(wires, SCALAR_BYTES), np.uint64).reshape(
        -1, SCALAR_WORDS
    )
    check_values(values, curve)
    return values


def check_count(count: int, wires: int) -> None:
    if count != wires:
        raise InputError(f"is for another circuit: it has {count:,} signals, and the key has {wires:,}")


def check_values(values: Scalars, curve: Curve) -> None:
    def check(part: slice) -> None:
        if (bad := first_outside(values[part], curve.scalars)) is not None:
            raise InputError(f"signal {part.start + bad:,} is outside the field")

    share_out(check, len(values), _VALUES_FOR_A_THREAD)
    if to_integers(values[:1]) != [1]:
        raise InputError("signal 0 is not the constant 1")
