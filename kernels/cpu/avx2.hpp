// Eight field elements at once, on processors with AVX2, in limbs of 29 bits.
#pragma once

#include "../field.hpp"

#ifdef CUZK_X86
#define WITH_AVX2 __attribute__((target("avx2,bmi2")))
#define AVX2_INLINE WITH_AVX2 INLINE

namespace cpu::avx2 {

using Word = int;
using Vector = Word __attribute__((vector_size(32)));
using Words = u32 __attribute__((vector_size(32)));
// With these limbs, a 64-bit column holds the 42 products that two terms and a reduction of 384 bits give it.
constexpr int LIMB_BITS = 29, MOST_WORDS = 12;

// Exchanges the rows and columns of a 4 × 4 matrix of words, in each half of the vectors.
AVX2_INLINE void transpose(Words* rows) {
  const __m256i a = __m256i(rows[0]), b = __m256i(rows[1]), c = __m256i(rows[2]), d = __m256i(rows[3]);
  const __m256i low[] = {_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d)};
  const __m256i high[] = {_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d)};
  rows[0] = Words(_mm256_unpacklo_epi64(low[0], low[1]));
  rows[1] = Words(_mm256_unpackhi_epi64(low[0], low[1]));
  rows[2] = Words(_mm256_unpacklo_epi64(high[0], high[1]));
  rows[3] = Words(_mm256_unpackhi_epi64(high[0], high[1]));
}

template <class F>
AVX2_INLINE void load_words(Words* words, const F* first, u64 stride) {
  UNROLL for (u32 part = 0; part < sizeof(F) / sizeof(__m128i); part++) {
    UNROLL for (u32 lane = 0; lane < 4; lane++)
      words[4 * part + lane] = Words(_mm256_loadu2_m128i((const __m128i*)(first + (lane + 4) * stride) + part,
                                                         (const __m128i*)(first + lane * stride) + part));
    transpose(words + 4 * part);
  }
}

template <class F>
AVX2_INLINE void store_words(F* first, u64 stride, Words* words) {
  UNROLL for (u32 part = 0; part < sizeof(F) / sizeof(__m128i); part++) {
    transpose(words + 4 * part);
    UNROLL for (u32 lane = 0; lane < 4; lane++)
      _mm256_storeu2_m128i((__m128i*)(first + (lane + 4) * stride) + part,
                           (__m128i*)(first + lane * stride) + part, __m256i(words[4 * part + lane]));
  }
}

AVX2_INLINE Vector if_negative(Vector test, Vector then, Vector otherwise) {
  return Vector(_mm256_blendv_ps(__m256(otherwise), __m256(then), __m256(test)));
}

AVX2_INLINE bool are_zero(Vector x) { return _mm256_testz_si256(__m256i(x), __m256i(x)); }

AVX2_INLINE Vector as_factor(Vector limb) { return limb & ((1 << LIMB_BITS) - 1); }

}  // namespace cpu::avx2

#define VECTORS avx2
#define WITH_VECTORS WITH_AVX2
#include "eight.hpp"

namespace cpu::avx2 {

// Sums of products for four of the lanes.
using Column = u64 __attribute__((vector_size(32)));

// The products of the even lanes.
template <class A, class B>
AVX2_INLINE Column times(A a, B b) {
  return Column(_mm256_mul_epu32(__m256i(a), __m256i(b)));
}

// Left to itself, the compiler would make all of a row's products before it adds any, and run out of
// registers.
AVX2_INLINE Column in_order(Column x) {
  asm("" : "+x"(x));
  return x;
}

// The columns take the registers, so the compiler must not keep any factor in one from row to row.
template <class T>
INLINE void read_afresh(const T*& constants) {
  asm("" : "+r"(constants) : : "memory");
}

// The limbs of p, and those of 2^−LIMB_BITS modulo p, which is (p · REDUCER + 1) / 2^LIMB_BITS.
template <class F>
struct Constants {
  static constexpr int LIMBS = Eight<F>::LIMBS;
  Column modulus[LIMBS] = {}, inverse_radix[LIMBS] = {};

  constexpr Constants() {
    constexpr u64 reducer = F::REDUCER & LIMB_MASK;
    u64 carry = (reducer * Eight<F>::modulus_limb(0) + 1) >> LIMB_BITS;
    for (int i = 0; i < LIMBS; i++) {
      carry += i + 1 < LIMBS ? reducer * Eight<F>::modulus_limb(i + 1) : 0;
      const u64 p = Eight<F>::modulus_limb(i), q = carry & LIMB_MASK;
      modulus[i] = Column{p, p, p, p}, inverse_radix[i] = Column{q, q, q, q};
      carry >>= LIMB_BITS;
    }
  }
};

// Adds to the columns the products of each a[k] and one limb of b[k].
template <class F, int TERMS>
AVX2_INLINE void add_row(Column* t, const Eight<F>* const (&a)[TERMS], const Eight<F> (&b)[TERMS], int limb) {
  UNROLL for (int k = 0; k < TERMS; k++) {
    UNROLL for (int j = 0; j < Eight<F>::LIMBS; j++)
      t[j] = in_order(t[j] + times(b[k].limb[limb], a[k]->limb[j]));
  }
}

// `divided_sum` of the even lanes.
//
// Each row ends by dividing the columns by the radix. Montgomery's step must first wait for a multiplier, so
// most rows instead multiply the lowest limb by the radix's inverse. That leaves the sum a limb longer, which
// Montgomery's step in the last two rows makes up for.
template <class F, int TERMS>
AVX2_INLINE void divide_even_lanes(Column* out, const Eight<F>* const (&a)[TERMS],
                                   const Eight<F> (&b)[TERMS]) {
  constexpr int LIMBS = Eight<F>::LIMBS, QUICK_ROWS = LIMBS - 2;
  static constexpr Constants<F> constants;
  const Constants<F>* known = &constants;
  Column t[LIMBS] = {};
  _Pragma("GCC unroll 1") for (int i = 0; i < QUICK_ROWS; i++) {
    read_afresh(known), add_row(t, a, b, i);
    const Column low = t[0] & LIMB_MASK;
    t[1] += t[0] >> LIMB_BITS;
    UNROLL for (int j = 1; j < LIMBS; j++)
      t[j - 1] = in_order(t[j] + times(low, known->inverse_radix[j - 1]));
    t[LIMBS - 1] = times(low, known->inverse_radix[LIMBS - 1]);
  }
  UNROLL for (int i = QUICK_ROWS; i < LIMBS; i++) {
    read_afresh(known), add_row(t, a, b, i);
    const Column m = times(t[0], Column{} + F::REDUCER) & LIMB_MASK,
                 carry = (t[0] + times(m, known->modulus[0])) >> LIMB_BITS;
    UNROLL for (int j = 1; j < LIMBS; j++)
      t[j - 1] = in_order(t[j] + times(m, known->modulus[j]));
    t[0] += carry, t[LIMBS - 1] = Column{};
  }
  UNROLL for (int j = 0; j < LIMBS; j++) {
    if (j + 1 < LIMBS) t[j + 1] += t[j] >> LIMB_BITS;
    out[j] = t[j];
  }
}

template <class F>
AVX2_INLINE Eight<F> odd_lanes(const Eight<F>& x) {
  Eight<F> r;
  UNROLL for (int j = 0; j < Eight<F>::LIMBS; j++)
    r.limb[j] = Vector(Column(x.limb[j]) >> 32);
  return r;
}

template <class F, int TERMS>
AVX2_INLINE Eight<F> divided_sum(const Eight<F>* const (&a)[TERMS], const Eight<F> (&b)[TERMS]) {
  Column even[Eight<F>::LIMBS], odd[Eight<F>::LIMBS];
  Eight<F> odd_a[TERMS], odd_b[TERMS], r;
  const Eight<F>* to_odd_a[TERMS];
  UNROLL for (int k = 0; k < TERMS; k++)
    odd_a[k] = odd_lanes(*a[k]), odd_b[k] = odd_lanes(b[k]), to_odd_a[k] = odd_a + k;
  divide_even_lanes(even, a, b), divide_even_lanes(odd, to_odd_a, odd_b);
  UNROLL for (int j = 0; j < Eight<F>::LIMBS; j++)
    r.limb[j] = Vector(_mm256_blend_epi32(__m256i(even[j]), __m256i(odd[j] << 32), 0xaa)) & LIMB_MASK;
  return r;
}

}  // namespace cpu::avx2
#endif
