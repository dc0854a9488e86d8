// Four elements of Fq2 in one set of lanes, for work that has too few of them to fill eight.
#pragma once

#include "ifma.hpp"

#ifdef CUZK_X86
namespace cpu::ifma {

// Each lane takes the one that its index names, among the eight of `low` and then those of `high`.
template <class F>
IFMA_INLINE Eight<F> picked(const Eight<F>& low, const Eight<F>& high, __m512i index) {
  Eight<F> r;
  UNROLL for (int i = 0; i < Eight<F>::LIMBS; i++)
    r.limb[i] = _mm512_permutex2var_epi64(low.limb[i], index, high.limb[i]);
  return r;
}

// An element's c0 and c1 take adjacent lanes.
template <class Fq>
struct Four {
  static constexpr u32 WIDTH = LANES / 2;
  using F = Quadratic<Fq>;
  using Parts = Eight<Fq>;

  Parts parts;

  // Element i is first[i · stride].
  static IFMA_OUTLINE Four load(const F* first, u64 stride) {
    F values[WIDTH];
    for (u32 i = 0; i < WIDTH; i++) values[i] = first[i * stride];
    return {Parts::load((const Fq*)values, 1)};
  }

  // Each argument gives the element at its own place, and the last also gives those after it.
  template <u32 PLACE = 0, class... Rest>
  static WITH_IFMA Four of(const Four& first, const Rest&... rest) {
    if constexpr (sizeof...(rest) == 0)
      return first;
    else
      return {blended((1 << 2 * (PLACE + 1)) - 1, first.parts, of<PLACE + 1>(rest...).parts)};
  }

  // One element, in every place.
  WITH_IFMA Four operator[](u32 i) const { return {shuffled(2 * i + (ORDER & 1))}; }

  WITH_IFMA Four operator+(const Four& o) const { return {parts + o.parts}; }
  WITH_IFMA Four operator-(const Four& o) const { return {parts - o.parts}; }
  WITH_IFMA Four operator-() const { return {-parts}; }

  // The product is c0 · o + c1 · (u · o).
  IFMA_OUTLINE Four operator*(const Four& o) const {
    const Parts swapped = o.shuffled(ORDER ^ 1), times_u = blended(0x55, -swapped, swapped);
    return {Parts::dot(shuffled(ORDER & 6), o.parts, shuffled(ORDER | 1), times_u)};
  }

  static Four one() {
    const F one = F::one();
    return load(&one, 0);
  }

  WITH_IFMA bool is_zero() const { return parts.is_zero(); }
  Four squared() const { return *this * *this; }
  static Four square(const Four& a) { return a * a; }
  static Four dot(const Four& a, const Four& b, const Four& c, const Four& d) { return a * b + c * d; }

 private:
  static constexpr __m512i ORDER = {0, 1, 2, 3, 4, 5, 6, 7};

  IFMA_INLINE Parts shuffled(__m512i index) const { return picked(parts, parts, index); }

  static IFMA_INLINE Parts blended(__mmask8 mask, const Parts& if_set, const Parts& if_clear) {
    Parts r;
    UNROLL for (int i = 0; i < Parts::LIMBS; i++)
      r.limb[i] = _mm512_mask_blend_epi64(mask, if_clear.limb[i], if_set.limb[i]);
    return r;
  }
};

}  // namespace cpu::ifma
#endif
