"""WebAssembly for circom's operators, on the library's elements of 40 bytes.

An element has a signed 32-bit value, 32 bits of flags, and a 256-bit value. It is *short* unless the flags'
top bit says that the long value counts. The next bit says that the long value is in Montgomery form, which a
short element may keep beside its own value.

The library turns a short operand long whenever it meets a long one, and never turns a result short again, so
a circuit's bits and counters end up in 256-bit arithmetic. These operators give the same values, and keep
them short. Each has up to three functions: NAME for short operands, which is so small that it saves no
registers, then NAME.long, and for the cases that those leave, the library's own as NAME.library.
"""

from engine.circom.field_limbs import (
    ZERO,
    Number,
    add,
    add_multiple,
    assign,
    at,
    compare,
    constant,
    function,
    get,
    is_equal,
    is_zero,
    shift_far_right,
    store,
)
from engine.circom.field_routines import Field

_LONG, _MONTGOMERY = 1 << 63, 1 << 62
_BINARY = "pr pa pb"
_X, _Y, _R = get("x"), get("y"), get("r")
_COMPARISONS = {"eq": "eq", "neq": "ne", "lt": "lt_s", "leq": "le_s", "gt": "gt_s", "geq": "ge_s"}


def _flags(p: str) -> str:
    return f"(i32.load offset=4 (local.get ${p}))"


def _short(p: str) -> str:
    return f"(i64.load32_s (local.get ${p}))"


def _is_short(p: str) -> str:
    return f"(i32.ge_s {_flags(p)} (i32.const 0))"


def _is_long_montgomery(p: str) -> str:
    return f"(i32.ge_u {_flags(p)} (i32.const {(_LONG | _MONTGOMERY) >> 32}))"


def _is_short_below(p: str, limit: int) -> str:
    """Whether the element is short, and from 0 to below the limit."""
    head = f"(i64.and (i64.load (local.get ${p})) (i64.const {_LONG | 2**32 - 1}))"
    return f"(i64.lt_u {head} (i64.const {limit}))"


def _set_head(value: str | int, p: str = "pr") -> str:
    """Stores the short value and the flags as one word, since a copy stalls if it reads two stores."""
    return f"(i64.store (local.get ${p}) {f'(i64.const {value})' if isinstance(value, int) else value})"


def _call(name: str, pointers: str = _BINARY) -> str:
    return f"(call ${name} {' '.join(f'(local.get ${p})' for p in pointers.split())})"


def _long_values(pointers: str) -> str:
    return " ".join(f"(i32.add (local.get ${p}) (i32.const 8))" for p in pointers.split())


def _case(condition: str, body: str) -> str:
    return f"(if {condition} (then {body} (return)))"


_ARE_SHORT = f"(i32.ge_s (i32.or {_flags('pa')} {_flags('pb')}) (i32.const 0))"
_ARE_NATURAL = f"(i32.and {_is_short_below('pa', 2**31)} {_is_short_below('pb', 2**31)})"
_ARE_MONTGOMERY = f"(i32.and (i32.and {_flags('pa')} {_flags('pb')}) (i32.const {_MONTGOMERY >> 32}))"
_EITHER_IS_LONG_MONTGOMERY = f"(i32.or {_is_long_montgomery('pa')} {_is_long_montgomery('pb')})"
_GIVE_R = f"""(if {is_zero([f"(i64.shr_u {_R[0]} (i64.const 31))", *_R[1:]])}
    (then {_set_head(_R[0])}) (else {_set_head(_LONG)} {store("pr", _R, 8)}))"""
"""Stores the number $r as the result, which is short if it can be."""


def _give_if_short(value: str) -> str:
    """Stores a signed word as the result and returns, if it fits in a short element."""
    fits = "(i64.eq (local.get $v) (i64.extend32_s (local.get $v)))"
    return (
        f"(local.set $v {value}) {_case(fits, _set_head('(i64.and (local.get $v) (i64.const 0xFFFFFFFF))'))}"
    )


def _operator(name: str, short: str, long: str) -> dict[str, str]:
    return {
        name: function(_BINARY, f"{short} {_call(f'{name}.long')}"),
        f"{name}.long": function(_BINARY, long),
    }


class _Operators:
    """Writes the bodies of circom's operators for one prime, by their names."""

    def __init__(self, prime: int) -> None:
        self._prime, self._field = prime, Field(prime)
        self._load_both = f"{self._load('x', 'pa')} {self._load('y', 'pb')}"

    def conversions(self) -> dict[str, str]:
        value, short = at("p", 8), "(i32.load (local.get $p))"
        low_word = f"(i32.wrap_i64 {value[0]})"
        to_normal = f"(if {_is_long_montgomery('p')} (then {_call('toNormal', 'p')}))"
        return {
            "toNormal": function(
                "p",
                f"""(if {_is_long_montgomery("p")} (then {_set_head(_LONG, "p")}
                    {self._field.from_montgomery("r", value)} {store("p", _R, 8)}))""",
            ),
            "isTrue": function(
                "p",
                f"""(if {_is_short("p")} (then (return (i32.ne {short} (i32.const 0)))))
                (i32.eqz {is_zero(value)})""",
                True,
            ),
            "toInt": function(
                "p", f"(if {_is_short('p')} (then (return {short}))) {_call('toInt.long', 'p')}", True
            ),
            "toInt.long": function(
                "p",
                f"""{to_normal} (select (i32.sub {low_word} (i32.const {self._prime % 2**32})) {low_word}
                    {self._is_negative(value)})""",
                True,
            ),
        }

    def sum(self, name: str) -> dict[str, str]:
        """For `add` and `sub`."""
        combine = self._field.add if name == "add" else self._field.subtract
        return _operator(
            name,
            self._arithmetic(name),
            f"""{_case(_EITHER_IS_LONG_MONTGOMERY, _call(f"{name}.library"))}
            {self._load_both} {combine("r", _X, _Y)} {_GIVE_R}""",
        )

    def product(self) -> dict[str, str]:
        by_a_bit = " ".join(
            _case(
                _is_short_below(bit, 2),
                f"(if (i64.eqz {_short(bit)}) (then {_set_head(0)}) (else {_call('copy', f'pr {other}')}))",
            )
            for bit, other in (("pa", "pb"), ("pb", "pa"))
        )
        # A product of two numbers below 2^126 needs no reduction.
        are_small = is_zero(
            [f"(i64.shr_u (i64.or {_X[1]} {_Y[1]}) (i64.const 62))", f"(i64.or {_X[2]} {_X[3]})", *_Y[2:]]
        )
        plain = f"""{assign("t", [ZERO] * 5)} {add_multiple(_X[0], [*_Y[:2], ZERO, ZERO])}
            {add_multiple(_X[1], [ZERO, *_Y[:2], ZERO])} {assign("r", get("t"))} {_GIVE_R}"""
        return _operator(
            "mul",
            f"{self._arithmetic('mul')} {by_a_bit}",
            f"""(if (i32.eqz {_EITHER_IS_LONG_MONTGOMERY}) (then {self._load_both} {_case(are_small, plain)}))
            {_call("mul.library")}""",
        )

    def comparison(self, name: str) -> dict[str, str]:
        def give(a: str, b: str) -> str:
            return _set_head(f"(i64.extend_i32_u (i64.{_COMPARISONS[name]} {a} {b}))")

        def by_equality(x: Number, y: Number) -> str:
            return give(f"(i64.extend_i32_u {is_equal(x, y)})", "(i64.const 1)")

        if name in ("eq", "neq"):
            long = f"""{_case(_ARE_MONTGOMERY, by_equality(at("pa", 8), at("pb", 8)))}
                {self._load_both} {by_equality(_X, _Y)}"""
        else:
            # The upper half of the field counts as negative. Within a half, the order is that of the limbs.
            halves = [f"(i64.extend_i32_u {self._is_negative(number)})" for number in (_Y, _X)]
            orders = [
                f"(i64.extend_i32_u (block (result i32) {compare(a, b, 0)}))" for a, b in ((_X, _Y), (_Y, _X))
            ]
            long = f"""{self._load_both} {assign("half", halves)}
                {_case("(i64.ne (local.get $half0) (local.get $half1))", give(*get("half")[:2]))}
                {give(*orders)}"""
        return _operator(name, _case(_ARE_SHORT, give(_short("pa"), _short("pb"))), long)

    def bitwise(self, operation: str) -> dict[str, str]:
        limbs = [f"(i64.{operation} {x} {y})" for x, y in zip(_X, _Y, strict=True)]
        result = (
            assign("r", limbs) if operation == "and" else f"{assign('t', limbs)} {self._field.reduce('r')}"
        )
        return _operator(
            f"b{operation}",
            _case(_ARE_NATURAL, _set_head(f"(i64.{operation} {_short('pa')} {_short('pb')})")),
            f"{self._load_both} {result} {_GIVE_R}",
        )

    def shifts(self) -> dict[str, str]:
        are_small = f"(i32.and {_is_short_below('pa', 2**31)} {_is_short_below('pb', 32)})"
        bits = self._prime.bit_length()
        # The library has the shifts by a negative number, and those that lose every bit.
        is_usual = _is_short_below("pb", bits)
        load = f"{self._load('x', 'pa')} (local.set $n {_short('pb')})"
        top = f"(i64.and (local.get $t3) (i64.const {2 ** (bits - 192) - 1}))"
        left = f"{_shift_left('t')} (local.set $t3 {top}) {self._field.reduce('r')}"
        return _operator(
            "shr",
            _case(are_small, _set_head(f"(i64.shr_u {_short('pa')} {_short('pb')})")),
            f"{_case(is_usual, f'''{load} {shift_far_right('r', 'x')} {_GIVE_R}''')} {_call('shr.library')}",
        ) | _operator(
            "shl",
            f"(if {are_small} (then {_give_if_short(f'''(i64.shl {_short('pa')} {_short('pb')})''')}))",
            f"{_case(is_usual, f'{load} {left} {_GIVE_R}')} {_call('shl.library')}",
        )

    def division(self, name: str, operation: str) -> dict[str, str]:
        """For `idiv` and `mod`. A divisor of 0 traps, as it does in the library."""
        are_words = is_zero([ZERO, *(f"(i64.or {x} {y})" for x, y in zip(_X[1:], _Y[1:], strict=True))])
        of_words = assign("r", [f"(i64.{operation} {_X[0]} {_Y[0]})", ZERO, ZERO, ZERO])
        return _operator(
            name,
            _case(_ARE_NATURAL, _set_head(f"(i64.{operation} {_short('pa')} {_short('pb')})")),
            f"{self._load_both} {_case(are_words, f'{of_words} {_GIVE_R}')} {_call(f'{name}.library')}",
        )

    def power(self) -> dict[str, str]:
        """For the powers of 2 that weigh a number's bits.

        Where both operands are one element, the library's result is not the power, and snarkjs's is the same.
        """
        is_weight = f"""(i32.and (i32.and {_is_short("pa")} (i64.eq {_short("pa")} (i64.const 2)))
            (i32.and {_is_short_below("pb", self._prime.bit_length())}
                (i32.ne (local.get $pa) (local.get $pb))))"""
        weight = f"{assign('x', constant(1))} (local.set $n {_short('pb')}) {_shift_left('r')} {_GIVE_R}"
        return {"pow": function(_BINARY, f"{_case(is_weight, weight)} {_call('pow.library')}")}

    def _arithmetic(self, name: str) -> str:
        """The two common cases of `add`, `sub` and `mul`."""
        in_field = f"{_set_head(_LONG | _MONTGOMERY)} (call $F1m_{name} {_long_values('pa pb pr')})"
        return f"""(if {_ARE_SHORT} (then {_give_if_short(f"(i64.{name} {_short('pa')} {_short('pb')})")})
            (else {_case(_ARE_MONTGOMERY, in_field)}))"""

    def _load(self, out: str, p: str) -> str:
        """Sets a number to the element's value, which it leaves out of Montgomery form if it is long."""
        minus_one = "(i64.const -1)"
        return f"""(if {_is_short(p)}
            (then {assign(out, [_short(p), ZERO, ZERO, ZERO])}
                (if (i64.lt_s {_short(p)} {ZERO})
                    (then {add(out, [_short(p), *[minus_one] * 3], constant(self._prime))})))
            (else (if {_is_long_montgomery(p)} (then {_call("toNormal", p)})) {assign(out, at(p, 8))}))"""

    def _is_negative(self, x: Number) -> str:
        return f"(block (result i32) {compare(x, constant(self._prime // 2), 0)})"


def _shift_left(out: str) -> str:
    """Shifts $x, which it spoils, by $n bits. A carry takes two shifts, since one by 64 does nothing."""
    rest, lower = "(i64.sub (i64.const 63) (local.get $n))", [ZERO, *_X[:-1]]
    up_a_limb = " ".join(f"(local.set $x{i} {lower[i]})" for i in reversed(range(len(lower))))
    limbs = [
        f"(i64.or (i64.shl {limb} (local.get $n)) (i64.shr_u (i64.shr_u {below} (i64.const 1)) {rest}))"
        for limb, below in zip(_X, lower, strict=True)
    ]
    return f"""(block $done (loop $limbs
            (br_if $done (i64.lt_u (local.get $n) (i64.const 64))) {up_a_limb}
            (local.set $n (i64.sub (local.get $n) (i64.const 64))) (br $limbs)))
        {assign(out, limbs)}"""


def operators(prime: int) -> dict[str, str]:
    """The text of each function. Up to a point, if it has one, its name is that of one in the library."""
    each = _Operators(prime)
    groups = [
        each.conversions(),
        *map(each.sum, ("add", "sub")),
        each.product(),
        *map(each.comparison, _COMPARISONS),
        *map(each.bitwise, ("and", "or", "xor")),
        each.shifts(),
        each.division("idiv", "div_u"),
        each.division("mod", "rem_u"),
        each.power(),
    ]
    return {name: text for group in groups for name, text in group.items()}
