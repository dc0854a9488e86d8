// The host's product in Fq2, which reduces twice where the plain one reduces three times.
//
// It replaces the product of field.hpp, and so must be included before anything that multiplies in Fq2.
#pragma once

#include "../curves.hpp"

namespace cpu {

// t[0…2N−1] = a · b.
template <int N, bool Adx>
INLINE void wide_product(Limb* t, const Limb* a, const Limb* b) {
  UNROLL for (int j = 0; j < 2 * N; j++)
    t[j] = 0;
  UNROLL for (int i = 0; i < N; i++)
    add_row<N, Adx>(t + i, a, b[i]);
}

// (low + high · R) / R in the field, where R = 2^(bits in F) and `high` is below the prime.
template <class F, bool Adx>
INLINE F wide_reduced(const Limb* low, const F& high) {
  constexpr int N = F::LIMBS;
  static constexpr F p = F::modulus();
  Limb t[2 * N] = {};
  UNROLL for (int j = 0; j < N; j++)
    t[j] = low[j];
  UNROLL for (int i = 0; i < N; i++)
    add_row<N, Adx>(t + i, p.limb, t[i] * F::REDUCER);
  F sum;
  add<N>(sum.limb, t + N, high.limb);
  return sum.reduced();
}

// Karatsuba's three products are subtracted at their full width.
template <class F, bool Adx>
OUTLINE void karatsuba_rows(Quadratic<F>& r, const Quadratic<F>& a, const Quadratic<F>& b) {
  constexpr int N = F::LIMBS;
  Limb real[2 * N], imaginary[2 * N], cross[2 * N], sum_a[N], sum_b[N];
  add<N>(sum_a, a.c0.limb, a.c1.limb), add<N>(sum_b, b.c0.limb, b.c1.limb);
  wide_product<N, Adx>(real, a.c0.limb, b.c0.limb);
  wide_product<N, Adx>(imaginary, a.c1.limb, b.c1.limb);
  wide_product<N, Adx>(cross, sum_a, sum_b);
  subtract<2 * N>(cross, cross, real), subtract<2 * N>(cross, cross, imaginary);
  const Limb is_negative = subtract<2 * N>(real, real, imaginary);
  F real_high, cross_high;
  UNROLL for (int j = 0; j < N; j++)
    real_high.limb[j] = real[N + j], cross_high.limb[j] = cross[N + j];
  r.c0 = wide_reduced<F, Adx>(real, real_high.plus_prime_if(is_negative));
  r.c1 = wide_reduced<F, Adx>(cross, cross_high);
}

template <class F>
INLINE Quadratic<F> quadratic_product(const Quadratic<F>& a, const Quadratic<F>& b) {
  Quadratic<F> r;
  has_adx() ? karatsuba_rows<F, true>(r, a, b) : karatsuba_rows<F, false>(r, a, b);
  return r;
}

}  // namespace cpu

template <>
INLINE bn254::Fq2 bn254::Fq2::operator*(const Quadratic& other) const {
  return cpu::quadratic_product(*this, other);
}

template <>
INLINE bls12_381::Fq2 bls12_381::Fq2::operator*(const Quadratic& other) const {
  return cpu::quadratic_product(*this, other);
}
