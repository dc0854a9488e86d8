"""WebAssembly for an inverse modulo a prime, by Bernstein and Yang's division steps (eprint 2019/266).

The steps take f and g, which begin as the prime and the operand, to ±1 and 0. Throughout, d and e times the
operand are f and g modulo the prime. The next 62 steps depend only on the low 62 bits of f and g, so they
are taken on single words, and their matrix is then applied to the whole numbers. For that a number has five
digits of 62 bits, of which the highest is signed.
"""

from engine.circom.field_limbs import CARRY, LIMB_BITS, LIMBS, ZERO, Number, assign, is_zero

_DIGITS, _BITS = 5, 62
_MASK = f"(i64.const {2**_BITS - 1})"
_MATRIX = (("u", "v"), ("s", "t"))


def invert(out: str, x: Number, prime: int) -> str:
    """For an x below the prime. It gives 0 for 0."""
    q = [f"(i64.const {prime >> _BITS * i & 2**_BITS - 1})" for i in range(_DIGITS)]
    d, g = _digits("d"), _digits("g")
    # The steps leave d between -2q and q.
    add_prime_if_negative = f"(local.set $m {_sign(d)})" + _carried(
        "d", [f"(i64.add {a} (i64.and {b} (local.get $m)))" for a, b in zip(d, q, strict=True)]
    )
    times_f = f"(local.set $m {_sign(_digits('f'))})" + _carried(
        "d", [f"(i64.sub (i64.xor {digit} (local.get $m)) (local.get $m))" for digit in d]
    )
    return f"""{assign("f", q)} {assign("g", _to_digits(x))}
        {assign("d", [ZERO] * _DIGITS)} {assign("e", ["(i64.const 1)", *[ZERO] * (_DIGITS - 1)])}
        (local.set $delta (i64.const 1))
        (loop $rounds
            {_steps()} {_multiples_of_prime(prime)} {_apply_matrix("d", "e", q)} {_apply_matrix("f", "g")}
            (br_if $rounds (i32.eqz (i32.and {is_zero(g)} (i64.eqz {g[-1]})))))
        {add_prime_if_negative} {times_f} {add_prime_if_negative} {assign(out, _to_limbs(d))}"""


def _steps() -> str:
    """Takes 62 steps on the words $a and $b. They change (f, g) to (u·f + v·g, s·f + t·g) / 2^62.

    A run of halvings is taken at once, and so are up to six steps that cannot swap f and g. Those add the
    multiple of $a that clears as many bits of $b, since a·(a² - 2) is -1/a modulo 64.
    """
    pairs = (("a", "b"), ("u", "s"), ("v", "t"))
    swap = " ".join(
        f"(local.get ${low}) (i64.sub {ZERO} (local.get ${top})) local.set ${low} local.set ${top}"
        for top, low in pairs
    )
    add_multiple = " ".join(
        f"(local.set ${low} (i64.add (local.get ${low}) (i64.mul (local.get ${top}) (local.get $m))))"
        for top, low in pairs
    )
    return f"""(local.set $a (local.get $f0)) (local.set $b (local.get $g0))
        (local.set $left (i64.const {_BITS}))
        (local.set $u (i64.const 1)) (local.set $v {ZERO}) (local.set $s {ZERO}) (local.set $t (i64.const 1))
        (block $done (loop $steps
            (local.set $k (i64.ctz (i64.or (local.get $b) (i64.shl (i64.const 1) (local.get $left)))))
            (local.set $b (i64.shr_u (local.get $b) (local.get $k)))
            (local.set $u (i64.shl (local.get $u) (local.get $k)))
            (local.set $v (i64.shl (local.get $v) (local.get $k)))
            (local.set $delta (i64.add (local.get $delta) (local.get $k)))
            (br_if $done (i64.eqz (local.tee $left (i64.sub (local.get $left) (local.get $k)))))
            (if (i64.gt_s (local.get $delta) {ZERO})
                (then (local.set $delta (i64.sub {ZERO} (local.get $delta))) {swap}))
            (local.set $k (i64.sub (i64.const 1) (local.get $delta)))
            (local.set $k
                (select (local.get $k) (local.get $left) (i64.lt_s (local.get $k) (local.get $left))))
            (local.set $m (i64.and
                (i64.mul (i64.mul (local.get $a) (local.get $b))
                    (i64.sub (i64.mul (local.get $a) (local.get $a)) (i64.const 2)))
                (i64.and (i64.sub (i64.shl (i64.const 1) (local.get $k)) (i64.const 1)) (i64.const 63))))
            {add_multiple} (br $steps)))"""


def _multiples_of_prime(prime: int) -> str:
    """Sets $md and $me, whose multiples of the prime make the new d and e divisible by 2^62.

    They count a negative d or e as one prime higher, which keeps both between -2q and q.
    """
    d, e, inverse = _digits("d"), _digits("e"), f"(i64.const {pow(prime, -1, 2**_BITS)})"
    return " ".join(
        f"""(local.set $m
            (i64.add (i64.and (local.get ${a}) {_sign(d)}) (i64.and (local.get ${b}) {_sign(e)})))
        (local.set $k (i64.add (i64.mul (local.get ${a}) {d[0]}) (i64.mul (local.get ${b}) {e[0]})))
        (local.set $m{name} (i64.sub (local.get $m)
            (i64.and (i64.add (i64.mul (local.get $k) {inverse}) (local.get $m)) {_MASK})))"""
        for name, (a, b) in zip("de", _MATRIX, strict=True)
    )


def _apply_matrix(x: str, y: str, prime: Number | None = None) -> str:
    """Each row is summed digit by digit in 128 bits, and its lowest digit, which is 0, is dropped."""
    text = []
    for name, (a, b) in zip((x, y), _MATRIX, strict=True):
        terms = [(a, _digits(x)), (b, _digits(y)), *([(f"m{name}", prime)] if prime else [])]
        text.append(f"{ZERO} {ZERO}")
        for i in range(_DIGITS):
            text += [
                f"(local.get ${factor}) {digits[i]} i64.mul_wide_s i64.add128" for factor, digits in terms
            ]
            text.append("local.set $high local.set $low")
            if i:
                text.append(f"(local.set $new_{name}{i - 1} (i64.and (local.get $low) {_MASK}))")
            text.append(
                f"""(i64.or (i64.shr_u (local.get $low) (i64.const {_BITS}))
                    (i64.shl (local.get $high) (i64.const {LIMB_BITS - _BITS})))
                (i64.shr_s (local.get $high) (i64.const {_BITS}))"""
            )
        text.append(f"drop local.set $new_{name}{_DIGITS - 1}")
    return " ".join(text + [assign(name, _digits(f"new_{name}")) for name in (x, y)])


def _carried(out: str, digits: Number) -> str:
    """Sets a number from digits that may be negative or too large."""
    lower = " ".join(
        f"""(local.set $k (i64.add {digit} {CARRY})) (local.set ${out}{i} (i64.and (local.get $k) {_MASK}))
        (local.set $carry (i64.shr_s (local.get $k) (i64.const {_BITS})))"""
        for i, digit in enumerate(digits[:-1])
    )
    return f"(local.set $carry {ZERO}) {lower} (local.set ${out}{_DIGITS - 1} (i64.add {digits[-1]} {CARRY}))"


def _digits(name: str) -> Number:
    return [f"(local.get ${name}{i})" for i in range(_DIGITS)]


def _sign(digits: Number) -> str:
    """-1 for a negative number, and else 0."""
    return f"(i64.shr_s {digits[-1]} (i64.const 63))"


def _to_digits(x: Number) -> Number:
    spare, limbs = LIMB_BITS - _BITS, [*x, ZERO]
    upper = [
        f"(i64.or (i64.shr_u {limbs[i - 1]} (i64.const {LIMB_BITS - spare * i})) "
        f"(i64.shl {limbs[i]} (i64.const {spare * i})))"
        for i in range(1, _DIGITS)
    ]
    return [f"(i64.and {digit} {_MASK})" for digit in (x[0], *upper)]


def _to_limbs(digits: Number) -> Number:
    spare = LIMB_BITS - _BITS
    return [
        f"(i64.or (i64.shr_u {digits[i]} (i64.const {spare * i})) "
        f"(i64.shl {digits[i + 1]} (i64.const {_BITS - spare * i})))"
        for i in range(LIMBS)
    ]
