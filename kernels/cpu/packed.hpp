// A few elements of Fq or Fq2 in one set of lanes, for work that has too few of them to fill eight.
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

// These name the prime field below F, and are never called.
template <class F>
F base_of(const F&);
template <class F>
F base_of(const Quadratic<F>&);

// Eight elements of Fq, or four of Fq2, whose c0 and c1 take adjacent lanes.
template <class F>
struct Packed {
  using Fq = decltype(base_of(F{}));
  static constexpr u32 DEGREE = sizeof(F) / sizeof(Fq), WIDTH = LANES / DEGREE;
  using Parts = Eight<Fq>;

  Parts parts;

  // Element i is first[i · stride].
  static IFMA_OUTLINE Packed load(const F* first, u64 stride) {
    F values[WIDTH];
    for (u32 i = 0; i < WIDTH; i++) values[i] = first[i * stride];
    return {Parts::load((const Fq*)values, 1)};
  }

  // Each argument gives the element at its own place, and the last also gives those after it.
  template <u32 PLACE = 0, class... Rest>
  static WITH_IFMA Packed of(const Packed& first, const Rest&... rest) {
    if constexpr (sizeof...(rest) == 0)
      return first;
    else
      return {blended((1 << (PLACE + 1) * DEGREE) - 1, first.parts, of<PLACE + 1>(rest...).parts)};
  }

  // One element, in every place.
  WITH_IFMA Packed operator[](u32 i) const { return {shuffled(i * DEGREE + (ORDER & (DEGREE - 1)))}; }

  WITH_IFMA Packed operator+(const Packed& o) const { return {parts + o.parts}; }
  WITH_IFMA Packed operator-(const Packed& o) const { return {parts - o.parts}; }
  WITH_IFMA Packed operator-() const { return {-parts}; }

  // In Fq2, it is c0 · o + c1 · (u · o).
  IFMA_OUTLINE Packed operator*(const Packed& o) const {
    if constexpr (DEGREE == 1) return {parts * o.parts};
    const Parts swapped = o.shuffled(ORDER ^ 1), times_u = blended(0x55, -swapped, swapped);
    return {Parts::dot(shuffled(ORDER & 6), o.parts, shuffled(ORDER | 1), times_u)};
  }

  static Packed one() {
    const F one = F::one();
    return load(&one, 0);
  }

  WITH_IFMA bool is_zero() const { return parts.is_zero(); }
  Packed squared() const { return *this * *this; }
  static Packed square(const Packed& a) { return a * a; }
  static Packed dot(const Packed& a, const Packed& b, const Packed& c, const Packed& d) {
    return a * b + c * d;
  }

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
