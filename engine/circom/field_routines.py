"""WebAssembly for the integer and field routines of circom's library, on 64-bit limbs.

The prover's native field cannot serve here, because a circuit stays in its sandbox. Each routine keeps its
numbers in locals, and stores its result last, so the result may overwrite an operand.
"""

from engine.circom.field_inverse import invert
from engine.circom.field_limbs import (
    CARRY,
    LIMB_BITS,
    LIMBS,
    ZERO,
    Number,
    R,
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
    shift_right,
    store,
    subtract,
)

_M = "(local.get $m)"


class Field:
    """Arithmetic modulo an odd prime below 2^255, on numbers below that prime."""

    def __init__(self, prime: int) -> None:
        self._q, self._one = constant(prime), constant(R % prime)
        self._minus_inverse = f"(i64.const {-pow(prime, -1, 2**LIMB_BITS) % 2**LIMB_BITS})"

    def reduce(self, out: str) -> str:
        """For a $t below twice the prime."""
        kept = [f"(select {t} {d} (i32.wrap_i64 {CARRY}))" for t, d in zip(get("t"), get("d"), strict=True)]
        return f"{subtract('d', get('t'), self._q)} {assign(out, kept)}"

    def add(self, out: str, x: Number, y: Number) -> str:
        return f"{add('t', x, y)} {self.reduce(out)}"

    def subtract(self, out: str, x: Number, y: Number) -> str:
        prime_if_below = [f"(i64.and {limb} {_M})" for limb in self._q]
        return f"{subtract('t', x, y)} (local.set $m {CARRY}) {add(out, get('t'), prime_if_below)}"

    def multiply(self, out: str, x: Number, y: Number) -> str:
        """Montgomery's product, x·y/R."""
        rows = " ".join(f"{add_multiple(limb, y)} {self._drop_limb()}" for limb in x)
        return f"{assign('t', [ZERO] * (LIMBS + 1))} {rows} {self.reduce(out)}"

    def from_montgomery(self, out: str, x: Number) -> str:
        return f"{assign('t', [*x, ZERO])} {' '.join([self._drop_limb()] * LIMBS)} {self.reduce(out)}"

    def power(self, out: str) -> str:
        """Raises $x to the $e, and spends nothing on the exponent's leading zeros."""
        step = shift_right("e", [*get("e"), ZERO], "(i64.const 1)")
        return f"""{assign(out, self._one)}
            (block $done (loop $bits
                (if (i32.wrap_i64 (i64.and (local.get $e0) (i64.const 1)))
                    (then {self.multiply(out, get(out), get("x"))}))
                {step} (br_if $done {is_zero(get("e"))})
                {self.multiply("x", get("x"), get("x"))} (br $bits)))"""

    def _drop_limb(self) -> str:
        """Divides $t by 2^64 in the field."""
        return (
            f"(local.set $m (i64.mul (local.get $t0) {self._minus_inverse})) {add_multiple(_M, self._q)} "
            + assign("t", [*get("t")[1:], "(local.get $t4)", ZERO])
        )


def routines(prime: int) -> dict[str, str]:
    """The text of each routine, by the name and with the parameters that it has in circom's library."""
    field, x, y, result = Field(prime), get("x"), get("y"), store("pr", get("r"))
    load_x = assign("x", at("px"))
    load = f"{load_x} {assign('y', at('py'))}"
    zero, one = constant(0), constant(R % prime)
    # Most of a hash circuit's products have a bit as a factor.
    by_a_bit = " ".join(
        f"(if {is_equal(factor, bit)} (then {store('pr', product)} (return)))"
        for factor, other in ((x, y), (y, x))
        for bit, product in ((zero, zero), (one, other))
    )
    carry = f"(i32.wrap_i64 {CARRY})"
    return {
        "int_isZero": function("px", is_zero(at("px")), True),
        "int_eq": function("px py", is_equal(at("px"), at("py")), True),
        "int_gt": function("px py", compare(at("px"), at("py"), 0), True),
        "int_gte": function("px py", compare(at("px"), at("py"), 1), True),
        "int_add": function("px py pr", f"{load} {add('r', x, y)} {result} {carry}", True),
        "int_sub": function("px py pr", f"{load} {subtract('r', x, y)} {result} {carry}", True),
        # The library's one modulus is the prime, and its one exponent has 32 bytes.
        "int_inverseMod": function("px modulus pr", f"{load_x} {invert('r', x, prime)} {result}"),
        "F1m_exp": function("px pe size pr", f"{load_x} {assign('e', at('pe'))} {field.power('r')} {result}"),
        "F1m_add": function("px py pr", f"{load} {field.add('r', x, y)} {result}"),
        "F1m_sub": function("px py pr", f"{load} {field.subtract('r', x, y)} {result}"),
        "F1m_neg": function("px pr", f"{load_x} {field.subtract('r', zero, x)} {result}"),
        "F1m_mul": function("px py pr", f"{load} {by_a_bit} {field.multiply('r', x, y)} {result}"),
        "F1m_fromMontgomery": function("px pr", f"{field.from_montgomery('r', at('px'))} {result}"),
    }
