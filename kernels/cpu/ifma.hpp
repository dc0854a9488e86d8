// Eight field elements at once, on processors with AVX-512 IFMA, which multiplies limbs of 52 bits.
#pragma once

#include "../field.hpp"

#ifdef CUZK_X86
#define WITH_IFMA __attribute__((target("avx512f,avx512dq,avx512ifma,bmi2")))
#define IFMA_INLINE WITH_IFMA INLINE
#define IFMA_OUTLINE WITH_IFMA OUTLINE __attribute__((flatten))

namespace cpu::ifma {

using Word = long long;
using Vector = __m512i;
using Words = u64 __attribute__((vector_size(64)));
constexpr int LIMB_BITS = 52, MOST_WORDS = 8;

// Exchanges the rows and columns of an 8 × 8 matrix of words. The compiler drops what unused rows need.
IFMA_INLINE void transpose(Words* rows) {
  const __m512i first[] = {
      {0, 8, 2, 10, 4, 12, 6, 14}, {0, 1, 8, 9, 4, 5, 12, 13}, {0, 1, 2, 3, 8, 9, 10, 11}};
  UNROLL for (int level = 0; level < 3; level++) {
    const int apart = 1 << level;
    UNROLL for (int i = 0; i < 8; i++) {
      if (i & apart) continue;
      const __m512i a = __m512i(rows[i]), b = __m512i(rows[i + apart]);
      rows[i] = Words(_mm512_permutex2var_epi64(a, first[level], b));
      rows[i + apart] = Words(_mm512_permutex2var_epi64(a, first[level] + apart, b));
    }
  }
}

template <class F>
IFMA_INLINE void load_words(Words* words, const F* first, u64 stride) {
  UNROLL for (u32 lane = 0; lane < 8; lane++)
    words[lane] = Words(_mm512_maskz_loadu_epi64((1 << F::LIMBS) - 1, first + lane * stride));
  transpose(words);
}

template <class F>
IFMA_INLINE void store_words(F* first, u64 stride, Words* words) {
  transpose(words);
  UNROLL for (u32 lane = 0; lane < 8; lane++)
    _mm512_mask_storeu_epi64(first + lane * stride, (1 << F::LIMBS) - 1, __m512i(words[lane]));
}

IFMA_INLINE Vector if_negative(Vector test, Vector then, Vector otherwise) {
  return _mm512_mask_blend_epi64(_mm512_movepi64_mask(test), otherwise, then);
}

IFMA_INLINE bool are_zero(Vector x) { return !_mm512_test_epi64_mask(x, x); }

// The multiplier ignores what lies above a limb's 52 bits.
IFMA_INLINE Vector as_factor(Vector limb) { return limb; }

}  // namespace cpu::ifma

#define VECTORS ifma
#define WITH_VECTORS WITH_IFMA
#include "eight.hpp"

namespace cpu::ifma {

// A sum of products, at double width and with its carries still to be taken.
template <class F>
struct Total {
  static constexpr int LIMBS = Eight<F>::LIMBS;

  __m512i column[2 * LIMBS] = {};

  IFMA_INLINE void add(const Eight<F>& a, const Eight<F>& b) {
    UNROLL for (int i = 0; i < LIMBS; i++) {
      UNROLL for (int j = 0; j < LIMBS; j++)
        add_product(i + j, a.limb[i], b.limb[j]);
    }
  }

  // The reduction of `divided_sum`.
  IFMA_INLINE Eight<F> divided() {
    UNROLL for (int i = 0; i < LIMBS; i++) {
      const __m512i m = _mm512_madd52lo_epu64(__m512i{}, column[i], _mm512_set1_epi64(F::REDUCER));
      UNROLL for (int j = 0; j < LIMBS; j++)
        add_product(i + j, m, _mm512_set1_epi64(Eight<F>::modulus_limb(j)));
      column[i + 1] += __m512i(Words(column[i]) >> 52);
    }
    Eight<F> x;
    UNROLL for (int i = 0; i < LIMBS; i++)
      x.limb[i] = column[LIMBS + i];
    return x;
  }

 private:
  IFMA_INLINE void add_product(int place, __m512i a, __m512i b) {
    column[place] = _mm512_madd52lo_epu64(column[place], a, b);
    column[place + 1] = _mm512_madd52hi_epu64(column[place + 1], a, b);
  }
};

template <class F, int TERMS>
IFMA_INLINE Eight<F> divided_sum(const Eight<F>* const (&a)[TERMS], const Eight<F> (&b)[TERMS]) {
  Total<F> total;
  UNROLL for (int k = 0; k < TERMS; k++)
    total.add(*a[k], b[k]);
  return total.divided();
}

}  // namespace cpu::ifma
#endif
