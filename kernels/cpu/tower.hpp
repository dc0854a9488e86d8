// The field of degree 12 in which pairings take their values, for one element or for lanes of them.
//
// It is built in two steps over Fq2: v³ = ξ, and then w² = v.
#pragma once

#include <utility>

#include "../field.hpp"
#include "naf.hpp"

namespace cpu {

template <class F>
INLINE Quadratic<F> conjugate(const Quadratic<F>& a) {
  return {a.c0, -a.c1};
}

template <class F>
INLINE Quadratic<F> scaled(const Quadratic<F>& a, const F& k) {
  return {a.c0 * k, a.c1 * k};
}

// For an exponent of `words` words, lowest first.
template <class T>
T power(const T& base, const u64* exponent, int words) {
  int bit = 64 * words - 1;
  while (bit >= 0 && !(exponent[bit / 64] >> bit % 64 & 1)) bit--;
  if (bit < 0) return T::one();
  T result = base;
  while (bit--) {
    result = result.squared();
    if (exponent[bit / 64] >> bit % 64 & 1) result = result * base;
  }
  return result;
}

// For the elements that `cyclotomic_squared` takes, whose conjugates are their inverses.
template <class T>
T cyclotomic_power(const T& base, u64 exponent) {
  constexpr int WIDTH = 4;
  const Naf naf(exponent, WIDTH);
  const T square = base.cyclotomic_squared();
  T odd_powers[1 << (WIDTH - 2)] = {base};
  for (int i = 1; i < 1 << (WIDTH - 2); i++) odd_powers[i] = odd_powers[i - 1] * square;
  T result = odd_powers[naf.digits[naf.length - 1] / 2];
  for (int place = naf.length - 1; place--;) {
    result = result.cyclotomic_squared();
    if (const int digit = naf.digits[place])
      result = result * (digit > 0 ? odd_powers[digit / 2] : odd_powers[-digit / 2].conjugated());
  }
  return result;
}

// c0 + c1 · v + c2 · v². `Curve` gives `times_xi`, and F is its Fq or lanes of that.
template <class Curve, class F>
struct Sextic {
  using F2 = Quadratic<F>;
  F2 c0, c1, c2;

  Sextic operator+(const Sextic& o) const { return {c0 + o.c0, c1 + o.c1, c2 + o.c2}; }
  Sextic operator-(const Sextic& o) const { return {c0 - o.c0, c1 - o.c1, c2 - o.c2}; }
  Sextic times_v() const { return {Curve::times_xi(c2), c0, c1}; }
  Sextic times(const F2& k) const { return {c0 * k, c1 * k, c2 * k}; }

  // The product with k0 + k1 · v, in 5 products of Fq2.
  Sextic times(const F2& k0, const F2& k1) const {
    const F2 t0 = c0 * k0, t1 = c1 * k1;
    return {t0 + Curve::times_xi(c2 * k1), (c0 + c1) * (k0 + k1) - t0 - t1, t1 + c2 * k0};
  }

  // Karatsuba: 6 products of Fq2.
  Sextic operator*(const Sextic& o) const {
    const F2 t0 = c0 * o.c0, t1 = c1 * o.c1, t2 = c2 * o.c2;
    return {t0 + Curve::times_xi((c1 + c2) * (o.c1 + o.c2) - t1 - t2),
            (c0 + c1) * (o.c0 + o.c1) - t0 - t1 + Curve::times_xi(t2),
            (c0 + c2) * (o.c0 + o.c2) - t0 - t2 + t1};
  }

  // The adjugate over the norm. Zero gives zero.
  Sextic inverse() const {
    const Sextic adjugate{c0.squared() - Curve::times_xi(c1 * c2), Curve::times_xi(c2.squared()) - c0 * c1,
                          c1.squared() - c0 * c2};
    return adjugate.times((*this * adjugate).c0.inverse());
  }
};

// even + odd · w. In memory its twelve coefficients are in the order in which blst keeps them.
template <class Curve, class F = typename Curve::Fq>
struct Dodecic {
  using F2 = Quadratic<F>;
  using F6 = Sextic<Curve, F>;
  F6 even, odd;

  static Dodecic one() { return {{F2::one(), {}, {}}, {}}; }

  // The coefficient of w^power.
  F2& coefficient(int power) {
    F6& half = power % 2 ? odd : even;
    return power < 2 ? half.c0 : power < 4 ? half.c1 : half.c2;
  }

  // Karatsuba's last step, from the products of the even parts, of the odd parts and of their sums.
  static Dodecic joined(const F6& evens, const F6& odds, const F6& sums) {
    return {evens + odds.times_v(), sums - evens - odds};
  }

  Dodecic operator*(const Dodecic& o) const {
    return joined(even * o.even, odd * o.odd, (even + odd) * (o.even + o.odd));
  }

  Dodecic squared() const {
    const F6 cross = even * odd;
    return {(even + odd) * (even + odd.times_v()) - cross - cross.times_v(), cross + cross};
  }

  // Granger and Scott (eprint 2009/565): 9 squarings of Fq2, for an element whose order divides p⁴ − p² + 1.
  Dodecic cyclotomic_squared() const {
    // The square of a + b · s, where s² = ξ.
    const auto square = [](const F2& a, const F2& b) {
      const F2 aa = a.squared(), bb = b.squared();
      return std::pair{aa + Curve::times_xi(bb), (a + b).squared() - aa - bb};
    };
    const auto first = square(even.c0, odd.c1), second = square(odd.c0, even.c2),
               third = square(even.c1, odd.c2);
    const F6 evens{first.first, second.first, third.first};
    const F6 odds{Curve::times_xi(third.second), first.second, second.second};
    const F6 less = evens - even, more = odds + odd;
    return {less + less + evens, more + more + odds};
  }

  // To the power p⁶. On the values of a pairing, that is the inverse.
  Dodecic conjugated() const { return {even, F6{} - odd}; }

  Dodecic inverse() const {
    return conjugated() * Dodecic{(even * even - (odd * odd).times_v()).inverse(), {}};
  }

  // w^p = γ · w, where γ = ξ^((p − 1) / 6).
  static const F2& gamma() {
    static const F2 value = [] {
      u64 sixth[F::LIMBS];
      unsigned __int128 rest = 0;
      for (int i = F::LIMBS - 1; i >= 0; i--) {
        rest = rest << 64 | F::modulus().word(i);
        sixth[i] = u64(rest / 6), rest %= 6;
      }
      return power(Curve::times_xi(F2::one()), sixth, F::LIMBS);
    }();
    return value;
  }

  // To the power p.
  OUTLINE Dodecic frobenius() const {
    Dodecic r = *this;
    F2 factor = F2::one();
    for (int k = 0; k < 6; k++, factor = factor * gamma())
      r.coefficient(k) = conjugate(r.coefficient(k)) * factor;
    return r;
  }

  OUTLINE Dodecic to(u64 exponent) const { return cyclotomic_power(*this, exponent); }
};

}  // namespace cpu
