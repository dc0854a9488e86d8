"""SHA-256 (FIPS 180-4). Messages and digests are bits in the standard's order, highest first."""

import math
from collections.abc import Callable, Sequence

from engine.r1cs.builder import Builder, block
from engine.r1cs.gadgets.bits import assert_bit, choose, majority, xor
from engine.r1cs.gadgets.numbers import weighted
from engine.r1cs.template import Tracer
from engine.r1cs.wires import FALSE, ONE, TRUE, Bit, Wire, constant_bits, is_constant

Word = list[Bit]
"""32 bits, lowest first."""

_PRIMES = [n for n in range(2, 312) if all(n % d for d in range(2, n))]
INITIAL_STATE = [math.isqrt(p << 64) % 2**32 for p in _PRIMES[:8]]
ROUND_CONSTANTS = [int(math.cbrt(p) % 1 * 2**32) for p in _PRIMES]


def sha256(c: Builder, message: Sequence[Bit]) -> list[Bit]:
    zeros = [FALSE] * ((447 - len(message)) % 512)
    padded = [*message, TRUE, *zeros, *reversed(constant_bits(len(message), 64))]
    state = _join([constant_bits(word, 32) for word in INITIAL_STATE])
    for start in range(0, len(padded), 512):
        state = compress(c, state, padded[start : start + 512])
    return state


class _Adder:
    """Adds words. As many sums as fit in a scalar share one row, each shifted clear of the last."""

    def __init__(self, t: Tracer) -> None:
        self._t = t
        self._used = 0
        self._operands: list[tuple[int, Wire]] = []
        self._results: list[tuple[int, Wire]] = []

    def __call__(self, *words: Word) -> Word:
        if all(is_constant(bit) for word in words for bit in word):
            return constant_bits(sum(k for word in words for k, bit in weighted(word) if bit == TRUE), 32)
        width = (len(words) * (2**32 - 1)).bit_length()
        total = self._t.sum_bits(words, width)
        for bit in total:
            assert_bit(self._t, bit)
        if self._used + width >= self._t.field.order.bit_length() - 1:
            self.flush()
        for word in words:
            self._operands += weighted(word, self._used)
        self._results += weighted(total, self._used)
        self._used += width
        return total[:32]

    def flush(self) -> None:
        if self._used:
            self._t.constrain(self._operands, [(1, ONE)], self._results)
        self._used, self._operands, self._results = 0, [], []


@block
def compress(t: Tracer, state: Sequence[Bit], chunk: Sequence[Bit]) -> list[Bit]:
    add = _Adder(t)
    w = _split(chunk)
    for i in range(16, 64):
        s0 = _mix(t, _rotate(w[i - 15], 7), _rotate(w[i - 15], 18), _shift(w[i - 15], 3))
        s1 = _mix(t, _rotate(w[i - 2], 17), _rotate(w[i - 2], 19), _shift(w[i - 2], 10))
        w.append(add(w[i - 16], s0, w[i - 7], s1))

    before = _split(state)
    a, b, c, d, e, f, g, h = before
    # A round leaves a and e as lists of summands, which the next round or the final addition takes in.
    next_a: list[Word] = []
    next_e: list[Word] = []
    for i, constant in enumerate(ROUND_CONSTANTS):
        e = add(*next_e) if i else e
        sigma1 = _mix(t, _rotate(e, 6), _rotate(e, 11), _rotate(e, 25))
        shared = [h, sigma1, _bitwise(t, choose, e, f, g), constant_bits(constant, 32), w[i]]
        a = add(*next_a) if i else a
        sigma0 = _mix(t, _rotate(a, 2), _rotate(a, 13), _rotate(a, 22))
        next_a, next_e = [*shared, sigma0, _bitwise(t, majority, a, b, c)], [*shared, d]
        b, c, d, f, g, h = a, b, c, e, f, g

    summands = [next_a, [b], [c], [d], next_e, [f], [g], [h]]
    after = [add(*words, old) for words, old in zip(summands, before, strict=True)]
    add.flush()
    return _join(after)


def _split(bits: Sequence[Bit]) -> list[Word]:
    return [list(reversed(bits[start : start + 32])) for start in range(0, len(bits), 32)]


def _join(words: Sequence[Word]) -> list[Bit]:
    return [bit for word in words for bit in reversed(word)]


def _rotate(word: Word, by: int) -> Word:
    return word[by:] + word[:by]


def _shift(word: Word, by: int) -> Word:
    return word[by:] + [FALSE] * by


def _bitwise(t: Tracer, gate: Callable[..., Bit], *words: Word) -> Word:
    return [gate(t, *bits) for bits in zip(*words, strict=True)]


def _mix(t: Tracer, x: Word, y: Word, z: Word) -> Word:
    return _bitwise(t, xor, _bitwise(t, xor, x, y), z)
