// Reading a key's points on the host, eight at a time.
#pragma once

#include <cstring>

#include "../keys.hpp"
#include "lanes.hpp"

namespace cpu {

// The field that F is built on, and how many of its elements make one of F.
template <class F>
struct Tower {
  using Base = F;
  static constexpr u32 DEGREE = 1;

  template <class V>
  static INLINE const V& of(const V* parts) {
    return parts[0];
  }
};

template <class F>
struct Tower<Quadratic<F>> {
  using Base = F;
  static constexpr u32 DEGREE = 2;

  template <class V>
  static INLINE Quadratic<V> of(const V* parts) {
    return {parts[0], parts[1]};
  }
};

// Decodes MOST_LANES points, and gives false unless all are on the curve. The identity is not.
template <class F, class Lanes, class Base = typename Tower<F>::Base>
INLINE bool decode_group(Lanes lanes, Affine<F>* out, const u8* bytes, const F& b, const Base& r_squared) {
  constexpr u32 DEGREE = Tower<F>::DEGREE, WORDS = sizeof(F) / 8, PARTS = 2 * DEGREE;
  // A coordinate's bytes in reverse are its words, even if it has two parts.
  Base plain[MOST_LANES * PARTS];
  for (u32 i = 0; i < 2 * MOST_LANES * WORDS; i += WORDS) UNROLL
    for (u32 k = 0; k < WORDS; k++) {
      u64 word;
      std::memcpy(&word, bytes + 8 * (i + WORDS - 1 - k), 8);
      plain[(i + k) / Base::LIMBS].limb[k % Base::LIMBS] = __builtin_bswap64(word);
    }
  // A top word below the modulus's is enough, and nearly every number has one.
  for (const Base& part : plain)
    if (part.limb[Base::LIMBS - 1] >= Base::modulus().limb[Base::LIMBS - 1]) return false;
  for (u32 first = 0; first < MOST_LANES; first += lanes.WIDTH) {
    typename Lanes::Value parts[PARTS], b_parts[DEGREE];
    for (u32 k = 0; k < PARTS; k++) {
      parts[k] = lanes.load(plain + first * PARTS + k, PARTS) * lanes.broadcast(r_squared);
      lanes.store((Base*)(out + first) + k, PARTS, parts[k]);
    }
    for (u32 k = 0; k < DEGREE; k++) b_parts[k] = lanes.broadcast(((const Base*)&b)[k]);
    const auto &x = Tower<F>::of(parts), &y = Tower<F>::of(parts + DEGREE);
    if (!(y.squared() - x.squared() * x - Tower<F>::of(b_parts)).is_zero()) return false;
  }
  return true;
}

// As decode_points, but from `encoded`. That kernel is left the groups that have anything unusual.
template <class F>
void decode_points_from(u64 count, Affine<F>* out, const u8* encoded, const u8* encoded_b, u64* first_bad) {
  using Base = typename Tower<F>::Base;
  const Base r_squared = Base::one().to_montgomery();
  F b;
  b.read(encoded_b);
  each((count + MOST_LANES - 1) / MOST_LANES, [&](u64 group) {
    const u64 first = group * MOST_LANES, end = least(first + MOST_LANES, count);
    bool is_done = false;
    if (end - first == MOST_LANES)
      on_lanes<Base>([&](auto lanes) {
        is_done = decode_group(lanes, out + first, encoded + first * sizeof *out, b, r_squared);
      });
    for (u64 i = first; !is_done && i < end; i++) {
      u64 bad = 1;
      std::memcpy((void*)(out + i), encoded + i * sizeof *out, sizeof *out);
      decode_points(1, out + i, encoded_b, &bad);
      if (!bad) lower_to(first_bad, i);
    }
  });
}

}  // namespace cpu
