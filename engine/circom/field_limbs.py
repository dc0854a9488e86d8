"""Pieces of WebAssembly text for numbers of four 64-bit limbs, which are kept in locals."""

import re
from collections.abc import Sequence

LIMBS, LIMB_BITS = 4, 64
R = 2 ** (LIMBS * LIMB_BITS)

Number = Sequence[str]
"""An expression for each limb, from the lowest up."""


def constant(value: int) -> Number:
    return [f"(i64.const {value >> LIMB_BITS * i & 2**LIMB_BITS - 1})" for i in range(LIMBS)]


def get(name: str) -> Number:
    return [f"(local.get ${name}{i})" for i in range(LIMBS)]


def assign(name: str, value: Number) -> str:
    return " ".join(f"(local.set ${name}{i} {limb})" for i, limb in enumerate(value))


def at(pointer: str, offset: int = 0) -> Number:
    return [f"(i64.load offset={offset + 8 * i} (local.get ${pointer}))" for i in range(LIMBS)]


def store(pointer: str, value: Number, offset: int = 0) -> str:
    return " ".join(
        f"(i64.store offset={offset + 8 * i} (local.get ${pointer}) {limb})" for i, limb in enumerate(value)
    )


ZERO, CARRY = "(i64.const 0)", "(local.get $carry)"


def is_zero(x: Number) -> str:
    return f"(i64.eqz (i64.or (i64.or {x[0]} {x[1]}) (i64.or {x[2]} {x[3]})))"


def is_equal(x: Number, y: Number) -> str:
    return is_zero([f"(i64.xor {a} {b})" for a, b in zip(x, y, strict=True)])


def add(out: str, x: Number, y: Number) -> str:
    """Leaves the carry, 0 or 1, in $carry."""
    return " ".join(
        f"{x[i]} {ZERO} {y[i]} {ZERO} i64.add128 {f'{CARRY} {ZERO} i64.add128' if i else ''} "
        f"local.set $carry local.set ${out}{i}"
        for i in range(LIMBS)
    )


def subtract(out: str, x: Number, y: Number) -> str:
    """Leaves -1 in $carry if x < y, and else 0."""
    return " ".join(
        f"{x[i]} {ZERO} {y[i]} {ZERO} i64.sub128 {f'{CARRY} {CARRY} i64.add128' if i else ''} "
        f"local.set $carry local.set ${out}{i}"
        for i in range(LIMBS)
    )


def compare(x: Number, y: Number, if_equal: int) -> str:
    """Whether x > y. At the highest limb that differs, it leaves the block or function that it is in."""
    steps = (f"(if (i64.ne {a} {b}) (then (br 1 (i64.gt_u {a} {b}))))" for a, b in zip(x, y, strict=True))
    return " ".join(reversed(list(steps))) + f" (i32.const {if_equal})"


def add_multiple(factor: str, y: Number) -> str:
    """Adds factor·y to the number $t, whose fifth limb is $t4."""
    rows = (
        f"{factor} {y[i]} i64.mul_wide_u (local.get $t{i}) {ZERO} i64.add128 "
        f"{f'{CARRY} {ZERO} i64.add128' if i else ''} local.set $carry local.set $t{i}"
        for i in range(LIMBS)
    )
    return " ".join(rows) + f" (local.set $t4 (i64.add (local.get $t4) {CARRY}))"


def shift_right(out: str, limbs: Number, bits: str) -> str:
    """For 0 to 63 bits. It takes five limbs, and shifts in two steps, since a shift by 64 does nothing."""
    rest = f"(i64.sub (i64.const 63) {bits})"
    return assign(
        out,
        [
            f"(i64.or (i64.shr_u {limbs[i]} {bits}) (i64.shl (i64.shl {limbs[i + 1]} (i64.const 1)) {rest}))"
            for i in range(LIMBS)
        ],
    )


def shift_far_right(out: str, name: str) -> str:
    """Shifts the number `name`, which it spoils, by the $n bits of a 64-bit local."""
    x = get(name)
    return f"""(block $done (loop $limbs
            (br_if $done (i64.lt_u (local.get $n) (i64.const 64))) {assign(name, [*x[1:], ZERO])}
            (local.set $n (i64.sub (local.get $n) (i64.const 64))) (br $limbs)))
        {shift_right(out, [*x, ZERO], "(local.get $n)")}"""


def function(parameters: str, body: str, has_result: bool = False) -> str:
    """Parameters are pointers or counts, and every other name that the body sets is a 64-bit local."""
    names = parameters.split()
    declared = [f"(param ${name} i32)" for name in names] + ["(result i32)"] * has_result
    declared += [
        f"(local ${name} i64)" for name in sorted({*re.findall(r"local\.set \$(\w+)", body)} - {*names})
    ]
    return f"(func {' '.join(declared)} {body})"
