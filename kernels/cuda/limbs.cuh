// Carry chains and the Montgomery product on 32-bit limbs.
#pragma once

#include "../platform.hpp"

using Limb = u32;
constexpr int LIMB_ALIGNMENT = 16;  // for 128-bit loads

// One PTX instruction each. `volatile` keeps their order, and so the carry flag between them.
// A host build of the device code brings its own.
#ifdef __CUDACC__
#define BINARY(name, instruction)                                        \
  INLINE u32 name(u32 a, u32 b) {                                        \
    u32 r;                                                               \
    asm volatile(instruction " %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b)); \
    return r;                                                            \
  }
BINARY(add_cc, "add.cc.u32")
BINARY(addc_cc, "addc.cc.u32")
BINARY(addc, "addc.u32")
BINARY(sub_cc, "sub.cc.u32")
BINARY(subc_cc, "subc.cc.u32")
BINARY(subc, "subc.u32")
#undef BINARY

// pair += a · b. The assembler makes one wide multiply-add of the two halves.
#define WIDE(name, first)                                                          \
  INLINE void name(u32* pair, u32 a, u32 b) {                                      \
    asm volatile(first ".lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;" \
                 : "+r"(pair[0]), "+r"(pair[1])                                    \
                 : "r"(a), "r"(b));                                                \
  }
WIDE(mad_cc, "mad")
WIDE(madc_cc, "madc")
#undef WIDE
#endif

INLINE Limb choose(Limb mask, Limb if_set, Limb if_clear) { return mask ? if_set : if_clear; }

// r = a + b and r = a − b over N limbs. `subtract` gives all ones if it borrowed, else zero.
template <int N>
INLINE void add(Limb* r, const Limb* a, const Limb* b) {
  r[0] = add_cc(a[0], b[0]);
  UNROLL for (int i = 1; i < N; i++)
    r[i] = addc_cc(a[i], b[i]);
}

template <int N>
INLINE Limb subtract(Limb* r, const Limb* a, const Limb* b) {
  r[0] = sub_cc(a[0], b[0]);
  UNROLL for (int i = 1; i < N; i++)
    r[i] = subc_cc(a[i], b[i]);
  return subc(0, 0);
}

// sum += (x[0], x[2], …) · y: products of every second limb do not overlap, so one chain adds them.
template <int N, bool CarryIn = false>
INLINE void add_alternate(Limb* sum, const Limb* x, Limb y) {
  CarryIn ? madc_cc(sum, x[0], y) : mad_cc(sum, x[0], y);
  UNROLL for (int i = 2; i < N; i += 2)
    madc_cc(sum + i, x[i], y);
}

// One round of the product, on a total held as low + 2^32 · high so that register pairs stay
// aligned. Dividing by 2^32 swaps the two: `high` arrives as the last round's low half, with a
// zero first limb and its second limb still to be added to `low`.
template <class F>
INLINE void montgomery_round(Limb* low, Limb* high, const F& a, Limb y) {
  constexpr int N = F::LIMBS;
  constexpr F p = F::modulus();
  low[0] = add_cc(low[0], high[1]);
  UNROLL for (int i = 0; i < N; i++)
    high[i] = i + 2 < N ? high[i + 2] : 0;
  add_alternate<N, true>(high, a.limb + 1, y);
  add_alternate<N>(low, a.limb, y);
  high[N - 1] = addc(high[N - 1], 0);
  if constexpr (p.limb[0] == 1 && p.limb[1] == ~0u) {
    // Fields made for NTTs often end so, and then two of the products are only additions.
    const Limb m = sub_cc(0, low[0]), upper = subc(m, 0);
    high[0] = add_cc(high[0], low[0]);
    high[1] = addc_cc(high[1], upper);
    add_alternate<N - 2, true>(high + 2, p.limb + 3, m);
    low[0] = add_cc(low[0], m);
    low[1] = addc_cc(low[1], 0);
    add_alternate<N - 2, true>(low + 2, p.limb + 2, m);
  } else {
    const Limb m = low[0] * F::REDUCER;
    add_alternate<N>(high, p.limb + 1, m);
    add_alternate<N>(low, p.limb, m);
  }
  high[N - 1] = addc(high[N - 1], 0);
}

// a · b / 2^(bits in F), modulo F's prime.
template <class F>
INLINE F montgomery(const F& a, const F& b) {
  constexpr int N = F::LIMBS;
  Limb even[N] = {}, odd[N] = {};
  UNROLL for (int i = 0; i < N; i += 2) {
    montgomery_round(even, odd, a, b.limb[i]);
    montgomery_round(odd, even, a, b.limb[i + 1]);
  }
  F r;
  r.limb[0] = add_cc(even[0], odd[1]);
  UNROLL for (int i = 1; i < N; i++)
    r.limb[i] = addc_cc(even[i], i + 1 < N ? odd[i + 1] : 0);
  return r.reduced();
}
