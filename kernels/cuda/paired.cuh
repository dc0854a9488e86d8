// An element of a quadratic extension shared by two neighbouring threads, which must branch alike.
// A thread then holds no more of a G2 point than of a G1 point, and its registers are enough.
#pragma once

#include "../point.hpp"

template <class F>
struct Paired {
  F half;  // c0 in an even thread, and c1 in an odd one

  static INLINE bool is_odd() { return threadIdx.x & 1; }
  static INLINE u32 swap(u32 word) { return __shfl_xor_sync(3u << (threadIdx.x & 30), word, 1); }

  static INLINE F select(const F& if_odd, const F& if_even) {
    F r;
    UNROLL for (int i = 0; i < F::LIMBS; i++)
      r.limb[i] = is_odd() ? if_odd.limb[i] : if_even.limb[i];
    return r;
  }

  INLINE F other() const {
    F r;
    UNROLL for (int i = 0; i < F::LIMBS; i++)
      r.limb[i] = swap(half.limb[i]);
    return r;
  }

  // It is a call where the field's own product is one.
  static INLINE F sum_of_products(const F& a, const F& b, const F& c, const F& d) {
    return F::LIMBS > 8 ? F::called_dot(a, b, c, d) : F::dot(a, b, c, d);
  }

  static INLINE Paired one() { return {select(F{}, F::one())}; }

  INLINE bool is_zero() const {
    const u32 is = half.is_zero();
    return is & swap(is);
  }

  INLINE bool operator==(const Paired& o) const { return (*this - o).is_zero(); }
  INLINE Paired operator+(const Paired& o) const { return {half + o.half}; }
  INLINE Paired operator-(const Paired& o) const { return {half - o.half}; }
  INLINE Paired operator-() const { return {-half}; }

  INLINE Paired operator*(const Paired& o) const {
    const F theirs = o.other();
    return {sum_of_products(half, select(theirs, o.half), other(), select(o.half, -theirs))};
  }

  INLINE Paired squared() const {
    const F theirs = other();
    return {(half + select(half, theirs)) * select(theirs, half - theirs)};
  }

  static INLINE Paired dot(const Paired& a, const Paired& b, const Paired& c, const Paired& d) {
    return a * b + c * d;
  }

  INLINE Paired inverse() const {
    const F theirs = other();
    return {select(-half, half) * sum_of_products(half, half, theirs, theirs).inverse()};
  }
};

// How many threads share an element of F, and what each holds.
template <class F>
struct Sharing {
  static constexpr u32 THREADS = 1;
  using Share = F;
};

template <class F>
struct Sharing<Quadratic<F>> {
  static constexpr u32 THREADS = 2;
  using Share = Paired<F>;
};

// Threads that share their elements count as one.
template <class F>
INLINE u64 sharing_index() {
  return thread_index() / Sharing<F>::THREADS;
}

// This thread's share of a coordinate in memory.
template <class F, class Share = typename Sharing<F>::Share>
INLINE Share* share_of(const F& coordinate) {
  return (Share*)&coordinate + threadIdx.x % Sharing<F>::THREADS;
}

template <class F, class Share = typename Sharing<F>::Share>
INLINE Affine<Share> load_share(const Affine<F>& point) {
  return {load(share_of(point.x)), load(share_of(point.y))};
}

template <class F, class Share = typename Sharing<F>::Share>
INLINE Point<Share> load_share(const Point<F>& point) {
  return {load(share_of(point.x)), load(share_of(point.y)), load(share_of(point.zz)),
          load(share_of(point.zzz))};
}

template <class F, class Share>
INLINE void store_share(Point<F>& place, const Point<Share>& point) {
  *share_of(place.x) = point.x, *share_of(place.y) = point.y;
  *share_of(place.zz) = point.zz, *share_of(place.zzz) = point.zzz;
}
