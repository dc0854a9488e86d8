// One element of tower.hpp's field of degree 12, spread over the lanes. A verifier has too few pairs to fill
// the lanes with one each, and only one final exponentiation.
#pragma once

#include "four.hpp"
#include "lanes.hpp"
#include "tower.hpp"

#ifdef CUZK_X86
namespace cpu {

// Lane k has the coefficient of w^k, where w⁶ = ξ. The last two lanes are unused.
//
// A coefficient is kept times 2^SPARE_BITS. Products then need no scaling, and a dozen share one reduction.
template <class Curve>
class Spread {
  using Fq = typename Curve::Fq;
  using Fq2 = Quadratic<Fq>;
  using Part = ifma::Eight<Fq>;
  using F2 = Quadratic<Part>;
  using Four = ifma::Four<Fq>;
  static_assert(12 < 1 << Part::SPARE_BITS);

  static constexpr __m512i POWERS = {0, 1, 2, 3, 4, 5, 0, 1};

  F2 lanes;

  explicit Spread(const F2& lanes) : lanes(lanes) {}

 public:
  Spread() = default;

  WITH_IFMA explicit Spread(Dodecic<Curve> value) {
    Fq2 spread[ifma::LANES] = {};
    for (int k = 0; k < 6; k++) spread[k] = scaled(value.coefficient(k), scale());
    lanes = ifma::Lanes<Fq2>::load(spread, 1);
  }

  IFMA_OUTLINE Dodecic<Curve> gathered() const {
    static const Fq inverse_scale = scale().inverse();
    Fq2 spread[ifma::LANES];
    ifma::Lanes<Fq2>::store(spread, 1, scaled(lanes, Part::broadcast(inverse_scale)));
    Dodecic<Curve> value;
    for (int k = 0; k < 6; k++) value.coefficient(k) = spread[k];
    return value;
  }

  IFMA_OUTLINE Spread operator*(const Spread& other) const {
    const F2 wrapped = Curve::times_xi(other.lanes);
    Sum sum;
    for (int k = 0; k < 6; k++) sum.add(rotated(k), picked(other.lanes, wrapped, wrapping(k) + k));
    return Spread(sum.reduced());
  }

  // The product with terms[0] + terms[1] · w + terms[2] · w³, up to a factor in Fq. Of each four elements it
  // takes the one at `place`. `wrapped` has the terms times ξ, but its first is not used.
  IFMA_OUTLINE Spread times_sparse(const Four* terms, const Four* wrapped, u32 place) const {
    Sum sum;
    for (int i = 0; i < 3; i++) {
      const int power = (1 << i) - 1;
      const __m512i index = wrapping(power) + 2 * place;
      const Part &low = terms[i].parts, &high = wrapped[i].parts;
      sum.add(rotated(power), {ifma::picked(low, high, index), ifma::picked(low, high, index + 1)});
    }
    return Spread(sum.reduced());
  }

  Spread squared() const { return *this * *this; }

  // As Dodecic's. The coefficients of w^k and w^(k + 3) make an element a + b · s of Fq4, where s² = ξ. Each
  // lane takes a half of one such square: a · a + b · ξb, or a · b + b · a, or that times ξ.
  IFMA_OUTLINE Spread cyclotomic_squared() const {
    const F2 wrapped = Curve::times_xi(lanes);
    Sum sum;
    sum.add(picked(lanes, lanes, __m512i{0, 2, 1, 0, 2, 1}),
            picked(lanes, wrapped, __m512i{0, 13, 1, 3, 2, 4}));
    sum.add(picked(lanes, lanes, __m512i{3, 5, 4, 3, 5, 4}),
            picked(lanes, wrapped, __m512i{11, 10, 12, 0, 13, 1}));
    const F2 squares = sum.reduced(), less = squares - conjugated().lanes;
    return Spread(less + less + squares);
  }

  IFMA_OUTLINE Spread conjugated() const {
    return Spread(picked(lanes, -lanes, __m512i{0, 9, 2, 11, 4, 13}));
  }

  IFMA_OUTLINE Spread frobenius() const { return Spread(gathered().frobenius()); }
  IFMA_OUTLINE Spread to(u64 exponent) const { return cyclotomic_power(*this, exponent); }

 private:
  // A sum of up to six products in Fq2.
  struct Sum {
    ifma::Total<Fq> real, imaginary;

    IFMA_INLINE void add(const F2& a, const F2& b) {
      real.add(a.c0, b.c0), real.add(-a.c1, b.c1);
      imaginary.add(a.c0, b.c1), imaginary.add(a.c1, b.c0);
    }

    IFMA_INLINE F2 reduced() { return {real.divided().reduced(), imaginary.divided().reduced()}; }
  };

  static Fq scale() {
    constexpr Fq value = Fq::power_of_two(52 * Part::LIMBS);
    return value;
  }

  static IFMA_INLINE F2 picked(const F2& low, const F2& high, __m512i index) {
    return {ifma::picked(low.c0, high.c0, index), ifma::picked(low.c1, high.c1, index)};
  }

  // A product with w^power moves each coefficient up. Those that pass w⁶ come round, and need a factor ξ.
  IFMA_INLINE F2 rotated(int power) const {
    const __m512i from = POWERS - power;
    return picked(lanes, lanes, from + (from >> 63 & 6));
  }

  // Added to an index of `picked`, this makes the lanes that came round take from `high`.
  static IFMA_INLINE __m512i wrapping(int power) { return (POWERS - power) >> 63 & 8; }
};

}  // namespace cpu
#endif
