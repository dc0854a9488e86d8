// Inversion by Bernstein and Yang's division steps (eprint 2019/266), in a small part of the time of a power.
//
// The steps run a gcd on the modulus and the number. The lowest limbs alone decide all but two of a limb's
// bits of them, which are then applied to the whole numbers as one matrix.
#pragma once

constexpr int DIVISION_STEPS = 8 * sizeof(Limb) - 2;

template <class F>
INLINE Limb sign_mask(const F& x) {
  return SignedLimb(x.limb[F::LIMBS - 1]) >> (F::LIMB_BITS - 1);
}

// Adds the prime to a negative number.
template <class F>
INLINE F raised(const F& x) {
  return x.plus_prime_if(sign_mask(x));
}

// 2^DIVISION_STEPS times a new number is of_f · f + of_g · g.
struct StepRow {
  SignedLimb of_f, of_g;

  // The numbers are in two's complement. `of_prime` times the prime is added before the division.
  template <class F>
  INLINE F apply(const F& f, const F& g, SignedLimb of_prime = 0) const {
    constexpr F p = F::modulus();
    F out;
    SignedPair sum = 0;
    Limb below = 0;
    UNROLL for (int i = 0; i < F::LIMBS; i++) {
      const auto wide = [i](const F& x) {
        return i < F::LIMBS - 1 ? SignedPair(x.limb[i]) : SignedPair(SignedLimb(x.limb[i]));
      };
      sum += of_f * wide(f) + of_g * wide(g) + of_prime * wide(p);
      if (i) out.limb[i - 1] = below >> DIVISION_STEPS | Limb(sum) << 2;
      below = Limb(sum), sum >>= DIVISION_STEPS + 2;
    }
    out.limb[F::LIMBS - 1] = below >> DIVISION_STEPS | Limb(sum) << 2;
    return out;
  }

  // The same in the field, for numbers between −p and p. A negative multiple of the prime makes it exact.
  template <class F>
  INLINE F apply_in_field(const F& d, const F& e) const {
    const Limb lowest = of_f * d.limb[0] + of_g * e.limb[0];
    return raised(apply(d, e, lowest * F::REDUCER | ~Limb(0) << DIVISION_STEPS));
  }
};

// Gives the rows for the new f and g. The first must be odd.
INLINE void division_steps(SignedLimb& delta, Limb f, Limb g, StepRow& for_f, StepRow& for_g) {
  Limb u = 1, v = 0, q = 0, r = 1;
  ROLLED for (int left = DIVISION_STEPS;;) {
    const int zeros = trailing_zeros(g | Limb(1) << left);
    g >>= zeros, u <<= zeros, v <<= zeros, delta += zeros, left -= zeros;
    if (!left) break;
    // Masks stand in for a branch that could not be predicted. With a swap, (f, g) becomes (g, g − f).
    const Limb swaps = -Limb(delta > 0);
    const auto step = [swaps](Limb& first, Limb& second) {
      second += (first ^ swaps) - swaps;
      first += second & swaps;
    };
    step(f, g), step(u, q), step(v, r);
    delta = (delta ^ swaps) - swaps;
  }
  for_f = {SignedLimb(u), SignedLimb(v)}, for_g = {SignedLimb(q), SignedLimb(r)};
}

template <class F>
OUTLINE F inverse_by_steps(F x) {
  static_assert(F::BITS + 2 <= F::LIMBS * F::LIMB_BITS, "there must be room for −2p");
  // f is d · x and g is e · x, over R², which leaves the inverse in Montgomery form.
  constexpr F R_SQUARED = F::power_of_two(2 * F::LIMBS * F::LIMB_BITS);
  F f = F::modulus(), g = x, d{}, e = R_SQUARED;
  ROLLED for (SignedLimb delta = 1; !g.is_zero();) {
    StepRow for_f, for_g;
    division_steps(delta, f.limb[0], g.limb[0], for_f, for_g);
    const F old_f = f, old_d = d;
    f = for_f.apply(f, g), g = for_g.apply(old_f, g);
    d = for_f.apply_in_field(d, e), e = for_g.apply_in_field(old_d, e);
  }
  // Now f is 1 or −1, unless x is zero.
  return sign_mask(f) ? -raised(d) : raised(d);
}
