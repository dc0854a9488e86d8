// The step that both NTTs are made of.
//
// A forward transform splits a polynomial modulo X^2m − w² into its remainders modulo X^m ∓ w, down
// to single values: coefficients go in, and evaluations come out in bit-reversed order. The splits
// form a binary tree in which node j has the children 2j and 2j + 1 and has its own w.
// Node 0 is X^n − 1, the domain, and node 1 is X^n + 1, a coset of it, so the coset costs nothing
// more. The inverse undoes the splits, and leaves a factor of n.
#pragma once

#include "field.hpp"

// The table has the first 2^bits nodes, and after them every 2^bits-th. Any other node's w is the product
// of two of those, which trades one product for most of a large table.
template <class F>
struct Twiddles {
  const F* table;
  u32 bits;

  INLINE F of(u64 node) const {
    const F w = load(table + (node & ((1ull << bits) - 1)));
    return node >> bits ? w * load(table + (1ull << bits) + (node >> bits)) : w;
  }

  // w, or for the inverse −1/w, which is the w at the mirrored place of its level.
  template <bool Inverse>
  INLINE F factor(u64 node) const {
    if (!Inverse) return of(node);
    return node ? of(node ^ ((1ull << (63 - leading_zeros(node))) - 1)) : -F::one();
  }
};

// Node 0 has w = 1, so in both directions its butterfly needs no product.
template <class F>
INLINE void first_butterfly(F& low, F& high) {
  const F difference = low - high;
  low = low + high;
  high = difference;
}

// The step between a forward and an inverse transform that turns the values of p into those of X · p′.
// A forward transform of values gives at its point m the coefficient of degree −m modulo n, which is
// multiplied by that degree. The transposed operator multiplies by m. The result is also divided by 2^32.
template <class F>
INLINE F times_degree(const F& value, u64 place, u32 bits, bool transposed) {
  const u64 m = reversed(place, bits);
  const u32 degree = transposed || !m ? m : (1ull << bits) - m;
  return montgomery_small(value, Limb(degree) << (F::LIMB_BITS - 32));
}

template <bool Inverse, class F>
INLINE void butterfly(F& low, F& high, const F& w) {
  if (Inverse) {
    const F difference = high - low;
    low = low + high;
    high = difference * w;
  } else {
    const F product = high * w;
    high = low - product;
    low = low + product;
  }
}
