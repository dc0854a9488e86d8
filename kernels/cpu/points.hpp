// Arithmetic on a few points for BN254's verifier, and on vectors of them for SnarkPack.
#pragma once

#include "../scalar_multiply.hpp"
#include "lanes.hpp"

// On the twist, the same eigenvalue belongs to the other cube root of 1.
template <>
struct Endomorphism<bls12_381::Fq2> : Endomorphism<bls12_381::Fq> {
  struct Beta {
    static constexpr u64 word(int i) {
      const u64 words[] = {0xcd03c9e48671f071, 0x5dab22461fcda5d2, 0x587042afd3851b95,
                           0x8eb60ebe01bacb9e, 0x03f97d6e83d050d2, 0x18f0206554638741};
      return words[i];
    }
  };
};

#ifdef CUZK_X86
template <class F>
struct Endomorphism<cpu::ifma::Eight<F>> : Endomorphism<F> {};

template <class F>
struct Endomorphism<Quadratic<cpu::ifma::Eight<F>>> : Endomorphism<Quadratic<F>> {};

template <class F>
struct Endomorphism<cpu::avx2::Eight<F>> : Endomorphism<F> {};

template <class F>
struct Endomorphism<Quadratic<cpu::avx2::Eight<F>>> : Endomorphism<Quadratic<F>> {};
#endif

namespace cpu {

template <class F>
void add_points(Affine<F>* out, const Affine<F>* points, u64 count) {
  Point<F> sum{};
  for (u64 i = 0; i < count; i++) sum.add(points[i]);
  *out = sum.affine(sum.zzz.inverse());
}

// out[i] = low[i] + scalar · high[i]. No point may be the identity, whether given or made.
//
// Points of one prime order meet the same special cases under one scalar, so the lanes never part ways.
template <class F>
void fold_points(u64 count, Affine<F>* out, const Affine<F>* low, const Affine<F>* high,
                 const typename Endomorphism<F>::Scalar* scalar) {
  run_tasks((count + MOST_LANES - 1) / MOST_LANES, [=](u64 task) {
    const u64 first = task * MOST_LANES, end = least(first + MOST_LANES, count);
    on_lanes_that_divide<F>(end - first, [=](auto lanes) {
      using V = typename decltype(lanes)::Value;
      for (u64 i = first; i < end; i += lanes.WIDTH) {
        Point<V> point{lanes.load(&high[i].x, 2), lanes.load(&high[i].y, 2), V::one(), V::one()};
        scalar_multiply(&point, *scalar, true);
        point.add(Affine<V>{lanes.load(&low[i].x, 2), lanes.load(&low[i].y, 2)});
        const Affine<V> sum = point.affine(point.zzz.inverse());
        lanes.store(&out[i].x, 2, sum.x), lanes.store(&out[i].y, 2, sum.y);
      }
    });
  });
}

}  // namespace cpu
