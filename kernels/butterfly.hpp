// The step that both NTTs are made of.
//
// A forward transform splits a polynomial modulo X^2m − w² into its remainders modulo X^m ∓ w, down
// to single values: coefficients go in, and evaluations come out in bit-reversed order. The splits
// form a binary tree in which node j has the children 2j and 2j + 1 and uses w = twiddles[j].
// Node 0 is X^n − 1, the domain, and node 1 is X^n + 1, a coset of it, so the coset costs nothing
// more. The inverse undoes the splits, and leaves a factor of n.
#pragma once

#include "field.hpp"

template <bool Inverse, class F>
INLINE F twiddle(const F* twiddles, u64 node) {
  if (!Inverse) return load(twiddles + node);
  // −1/w is in the same table, at the mirrored place of its level.
  return node ? load(twiddles + (node ^ ((1ull << (63 - leading_zeros(node))) - 1))) : -F::one();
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
