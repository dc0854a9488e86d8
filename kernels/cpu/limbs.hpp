// Carry chains and the Montgomery product on 64-bit limbs.
#pragma once

#include "../platform.hpp"
#include "instructions.hpp"

using Limb = u64;
using SignedLimb = long long;
using SignedPair = __int128;
constexpr int LIMB_ALIGNMENT = 8;

INLINE int trailing_zeros(Limb limb) { return __builtin_ctzll(limb); }

// `mask` is all ones or zero. No branch: it would be mispredicted half the time.
INLINE Limb choose(Limb mask, Limb if_set, Limb if_clear) {
#ifdef CUZK_X86
  asm("test %1, %1; cmovnz %2, %0" : "+&r"(if_clear) : "r"(mask), "rm"(if_set) : "cc");
  return if_clear;
#else
  return if_clear ^ ((if_set ^ if_clear) & mask);
#endif
}

// r = a + b and r = a − b over N limbs. `subtract` gives all ones if it borrowed, else zero.
template <int N>
INLINE void add(Limb* r, const Limb* a, const Limb* b) {
  u8 carry = 0;
  UNROLL for (int i = 0; i < N; i++) {
#ifdef CUZK_X86
    carry = _addcarry_u64(carry, a[i], b[i], &r[i]);
#else
    const unsigned __int128 sum = (unsigned __int128)a[i] + b[i] + carry;
    r[i] = Limb(sum), carry = u8(sum >> 64);
#endif
  }
}

template <int N>
INLINE Limb subtract(Limb* r, const Limb* a, const Limb* b) {
  u8 borrow = 0;
  UNROLL for (int i = 0; i < N; i++) {
#ifdef CUZK_X86
    borrow = _subborrow_u64(borrow, a[i], b[i], &r[i]);
#else
    const unsigned __int128 difference = (unsigned __int128)a[i] - b[i] - borrow;
    r[i] = Limb(difference), borrow = u8(difference >> 64) & 1;
#endif
  }
  return -Limb(borrow);
}

// t[0…N] += x[0…N−1] · y, where the sum is known to fit.
template <int N, bool Adx>
INLINE void add_row(Limb* t, const Limb* x, Limb y) {
#ifdef CUZK_X86
  if constexpr (Adx) {
    static_assert(N == 4 || N == 6);
    Limb low, high;
    // Low halves ride the overflow flag and high halves the carry flag: two independent chains.
#define STEP(i, j) "mulx 8*" #i "(%[x]), %[low], %[high]; adox %[low], %[t" #i "]; adcx %[high], %[t" #j "];"
#define FIRST_FOUR "xor %k[low], %k[low];" STEP(0, 1) STEP(1, 2) STEP(2, 3) STEP(3, 4)
#define LAST(j) "mov $0, %k[low]; adox %[low], %[t" #j "]"
#define T(i) [t##i] "+&r"(t[i])
#define OUTPUTS [low] "=&r"(low), [high] "=&r"(high), T(0), T(1), T(2), T(3), T(4)
#define INPUTS [x] "r"(x), "d"(y), "m"(*(const Limb(*)[N])x)
    if constexpr (N == 4)
      asm(FIRST_FOUR LAST(4) : OUTPUTS : INPUTS : "cc");
    else
      asm(FIRST_FOUR STEP(4, 5) STEP(5, 6) LAST(6) : OUTPUTS, T(5), T(6) : INPUTS : "cc");
#undef STEP
#undef FIRST_FOUR
#undef LAST
#undef T
#undef OUTPUTS
#undef INPUTS
    return;
  }
#endif
  Limb carry = 0;
  UNROLL for (int i = 0; i < N; i++) {
    const unsigned __int128 sum = (unsigned __int128)x[i] * y + t[i] + carry;
    t[i] = Limb(sum), carry = Limb(sum >> 64);
  }
  t[N] += carry;
}

template <class F, bool Adx>
OUTLINE void montgomery_rows(F& r, const F& a, const F& b) {
  constexpr int N = F::LIMBS;
  static constexpr F p = F::modulus();
  Limb t[N + 1] = {};
  UNROLL for (int i = 0; i < N; i++) {
    add_row<N, Adx>(t, a.limb, b.limb[i]);
    add_row<N, Adx>(t, p.limb, t[0] * F::REDUCER);
    UNROLL for (int j = 0; j < N; j++)
      t[j] = t[j + 1];
    t[N] = 0;
  }
  F product;
  UNROLL for (int j = 0; j < N; j++)
    product.limb[j] = t[j];
  r = product.reduced();
}

INLINE bool has_adx() { return instructions >= Instructions::ADX; }

// a · b / 2^(bits in F), modulo F's prime.
template <class F>
INLINE F montgomery(const F& a, const F& b) {
  F r;
  has_adx() ? montgomery_rows<F, true>(r, a, b) : montgomery_rows<F, false>(r, a, b);
  return r;
}

// a · b / 2^64, modulo F's prime.
template <class F>
INLINE F montgomery_small(const F& a, Limb b) {
  F shifted{};
  shifted.limb[F::LIMBS - 1] = b;
  return montgomery(a, shifted);
}

template <class F>
INLINE F montgomery_square(const F& a) {
  return montgomery(a, a);
}

template <class F>
INLINE F montgomery_dot(const F& a, const F& b, const F& c, const F& d) {
  return montgomery(a, b) + montgomery(c, d);
}
