// Carry chains and the Montgomery product on 32-bit limbs.
#pragma once

#include "../platform.hpp"

using Limb = u32;
using SignedLimb = int;
using SignedPair = long long;
constexpr int LIMB_ALIGNMENT = 16;  // for 128-bit loads

INLINE int trailing_zeros(Limb limb) { return __ffs(limb) - 1; }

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

// sum += (x[0], x[2], …) · y, leaving out the limbs below `first`. Products of every second limb do not
// overlap, so one carry chain adds them.
template <int N, bool CarryIn = false>
INLINE void add_alternate(Limb* sum, const Limb* x, Limb y, int first = 0) {
  UNROLL for (int i = 0; i < N; i += 2) {
    if (i >= first)
      CarryIn || i > first + 1 ? madc_cc(sum + i, x[i], y) : mad_cc(sum + i, x[i], y);
    else if (CarryIn)
      sum[i] = addc_cc(sum[i], 0), sum[i + 1] = addc_cc(sum[i + 1], 0);
  }
}

// A running total of low + 2^32 · high, so that the register pairs of all products stay aligned.
template <class F>
struct Halves {
  static constexpr int N = F::LIMBS;
  Limb *low, *high;

  // Divides by 2^32 and adds x · y. The division swaps the halves: `high` arrives as the last round's low
  // half, with a zero first limb and its second limb still to be added to `low`.
  INLINE void shift_and_add(const F& x, Limb y, int first = 0) {
    low[0] = add_cc(low[0], high[1]);
    UNROLL for (int i = 0; i < N; i++)
      high[i] = i + 2 < N ? high[i + 2] : 0;
    add_alternate<N, true>(high, x.limb + 1, y, first - 1);
    add_low(x, y, first);
  }

  INLINE void add(const F& x, Limb y) {
    add_alternate<N>(high, x.limb + 1, y);
    add_low(x, y, 0);
  }

  INLINE void add_low(const F& x, Limb y, int first) {
    add_alternate<N>(low, x.limb, y, first);
    if (first < N - 1) high[N - 1] = addc(high[N - 1], 0);
  }

  // BLS12-381's Fr has the lowest limbs 1 and 2^32 − 1, so 2^(bits in F) minus it has 2^32 − 1 and 0.
  static constexpr bool USES_COMPLEMENT = F::modulus().limb[0] == 1 && F::modulus().limb[1] == ~0u;

  // Adds the multiple of the prime, or of its complement, that makes the first limb zero, and gives the
  // factor.
  INLINE Limb clear_first_limb() {
    constexpr F p = F::modulus();
    const Limb m = USES_COMPLEMENT ? low[0] : low[0] * F::REDUCER;
    if constexpr (USES_COMPLEMENT) {
      F complement;
      UNROLL for (int i = 2; i < N; i++)
        complement.limb[i] = ~p.limb[i];
      // m + m · (2^32 − 1) is m · 2^32, so the two lowest limbs take no product.
      high[0] = add_cc(high[0], m);
      high[1] = addc_cc(high[1], 0);
      add_alternate<N - 2, true>(high + 2, complement.limb + 3, m);
      add_low(complement, m, 2);
    } else {
      add(p, m);
    }
    return m;
  }
};

// The sum of what add_row(total, i) adds for each limb i, times 2^(32 i) / 2^(bits in F), modulo the prime.
// The rows before `First` are taken to be zero.
template <class F, int First = 0, class AddRow>
INLINE F reduce_rows(AddRow add_row) {
  constexpr int N = F::LIMBS;
  Limb even[N] = {}, odd[N] = {};
  F factors{};
  UNROLL for (int i = First; i < N; i++) {
    Halves<F> total{i % 2 ? odd : even, i % 2 ? even : odd};
    add_row(total, i);
    factors.limb[i] = total.clear_first_limb();
  }
  F r;
  r.limb[0] = add_cc(even[0], odd[1]);
  UNROLL for (int i = 1; i < N; i++)
    r.limb[i] = addc_cc(even[i], i + 1 < N ? odd[i + 1] : 0);
  // Each multiple of the complement added its factor times 2^(bits in F) too much.
  return Halves<F>::USES_COMPLEMENT ? r - factors : r.reduced();
}

// a · b / 2^(bits in F), modulo F's prime.
template <class F>
INLINE F montgomery(const F& a, const F& b) {
  return reduce_rows<F>([&](Halves<F>& total, int i) { total.shift_and_add(a, b.limb[i]); });
}

// a · b / 2^32, modulo F's prime. It is one round of the product.
template <class F>
INLINE F montgomery_small(const F& a, u32 b) {
  return reduce_rows<F, F::LIMBS - 1>([&](Halves<F>& total, int) { total.shift_and_add(a, b); });
}

// The square and the dot product below add rows of up to twice the prime, and so need a second spare bit.
template <class F>
constexpr bool HAS_ROOM = F::BITS + 2 <= F::LIMBS * F::LIMB_BITS;

// Each product of two different limbs is taken once, and doubled.
template <class F>
INLINE F montgomery_square(const F& a) {
  static_assert(HAS_ROOM<F>);
  F row;
  add<F::LIMBS>(row.limb, a.limb, a.limb);
  return reduce_rows<F>([&](Halves<F>& total, int i) {
    row.limb[i] = a.limb[i];
    if (i + 1 < F::LIMBS) row.limb[i + 1] &= ~1u;
    total.shift_and_add(row, a.limb[i], i);
  });
}

// a · b + c · d, with one reduction for both.
template <class F>
INLINE F montgomery_dot(const F& a, const F& b, const F& c, const F& d) {
  static_assert(HAS_ROOM<F>);
  return reduce_rows<F>([&](Halves<F>& total, int i) {
    total.shift_and_add(a, b.limb[i]);
    total.add(c, d.limb[i]);
  });
}

// The assembler gives some of a kernel's additions and moves to the multiplier's pipe, unless the kernel's
// code has more products than additions. It counts a called product once, however often it runs. These
// products are never run, but leave that pipe to those that are, which makes a kernel 2% to 8% faster.
template <int Products>
INLINE void spare_the_multiplier(void* any_output) {
#ifdef __CUDACC__
  // No launch has a third dimension, but the compiler cannot know that.
  if (!blockIdx.z) return;
  Limb pair[2] = {};
  UNROLL for (u32 i = 1; i <= Products; i++)
    mad_cc(pair, threadIdx.x, i * 0x9e3779b9);
  *(Limb*)any_output = pair[0] ^ pair[1];
#endif
}
