// What a verifier needs on BN254: multiples of single points, and the optimal ate pairing.
#pragma once

#include "../curves.hpp"
#include "../point.hpp"

namespace cpu {

// *out = scalar · point, for any scalar of four words.
template <class F>
void times(Affine<F>* out, const Affine<F>* point, const u64* scalar) {
  Point<F> product{};
  for (int bit = 255; bit >= 0; bit--) {
    if (!product.is_identity()) product = Point<F>::twice(product);
    if (scalar[bit / 64] >> bit % 64 & 1) product.add(*point);
  }
  *out = product.affine(product.zzz.inverse());
}

template <class F>
void add_points(Affine<F>* out, const Affine<F>* points, u64 count) {
  Point<F> sum{};
  for (u64 i = 0; i < count; i++) sum.add(points[i]);
  *out = sum.affine(sum.zzz.inverse());
}

}  // namespace cpu

namespace bn254 {

// The curve's parameter: both primes are polynomials in it.
constexpr u64 X = 4965661367192848881;

inline Fq2 conjugate(const Fq2& a) { return {a.c0, -a.c1}; }
inline Fq2 scaled(const Fq2& a, const Fq& k) { return {a.c0 * k, a.c1 * k}; }

// ξ = 9 + u.
inline Fq2 times_xi(const Fq2& a) {
  const Fq2 two = a + a, four = two + two, nine = four + four + a;
  return {nine.c0 - a.c1, nine.c1 + a.c0};
}

template <class T>
T power(const T& base, const u64* exponent, int words) {
  int bit = 64 * words - 1;
  while (!(exponent[bit / 64] >> bit % 64 & 1)) bit--;
  T result = base;
  while (bit--) {
    result = result.squared();
    if (exponent[bit / 64] >> bit % 64 & 1) result = result * base;
  }
  return result;
}

// w^p = γ · w, where γ = ξ^((p − 1) / 6).
inline const Fq2& gamma() {
  static const Fq2 value = [] {
    u64 sixth[4];
    unsigned __int128 rest = 0;
    for (int i = 3; i >= 0; i--) {
      rest = rest << 64 | BasePrime::word(i);
      sixth[i] = u64(rest / 6), rest %= 6;
    }
    return power(times_xi(Fq2::one()), sixth, 4);
  }();
  return value;
}

// Σ c[i] · w^i, where w⁶ = ξ. The even powers alone make the subfield of degree 6.
struct Fq12 {
  Fq2 c[6];

  // Zero coefficients of `other` are skipped, and half of a line's are zero.
  Fq12 operator*(const Fq12& other) const {
    Fq2 wide[12] = {};
    for (int j = 0; j < 6; j++)
      for (int i = 0; i < 6 && !other.c[j].is_zero(); i++) wide[i + j] = wide[i + j] + c[i] * other.c[j];
    return reduced(wide);
  }

  Fq12 squared() const {
    Fq2 wide[12] = {};
    for (int j = 0; j < 6; j++) {
      const Fq2 twice = c[j] + c[j];
      for (int i = 0; i < j; i++) wide[i + j] = wide[i + j] + c[i] * twice;
      wide[2 * j] = c[j].squared();
    }
    return reduced(wide);
  }

  // To the power p⁶.
  Fq12 conjugated() const { return {{c[0], -c[1], c[2], -c[3], c[4], -c[5]}}; }

  // To the power p.
  Fq12 frobenius() const {
    Fq12 result;
    Fq2 factor = Fq2::one();
    for (int i = 0; i < 6; i++, factor = factor * gamma()) result.c[i] = conjugate(c[i]) * factor;
    return result;
  }

  Fq12 to(u64 exponent) const { return power(*this, &exponent, 1); }

 private:
  static Fq12 reduced(const Fq2* wide) {
    Fq12 result;
    for (int i = 0; i < 6; i++) result.c[i] = wide[i] + times_xi(wide[i + 6]);
    return result;
  }
};

// One pair on its way through Miller's loop. The twist's point (x, y) is the curve's (x · w², y · w³).
struct Walk {
  Affine<Fq> p;
  Affine<Fq2> q;
  Point<Fq2> t;

  Fq12 double_step() {
    const Fq2 xx = t.x.squared();
    const Fq12 tangent = line((xx + xx + xx) * t.zz, (t.y + t.y) * t.zzz);
    t = Point<Fq2>::twice(t);
    return tangent;
  }

  Fq12 add_step(const Affine<Fq2>& other) {
    const Fq12 chord = line((other.y * t.zzz - t.y) * t.zz, (other.x * t.zz - t.x) * t.zzz);
    t.add(other);
    return chord;
  }

 private:
  // The line through t of slope rise / run, at p, times its denominators.
  Fq12 line(const Fq2& rise, const Fq2& run) const {
    const Fq2 z = t.zz * t.zzz;
    return {{scaled(run * z, p.y), -scaled(rise * z, p.x), {}, rise * t.x * t.zzz - run * t.y * t.zz}};
  }
};

inline Affine<Fq2> frobenius(const Affine<Fq2>& q) {
  const Fq2 square = gamma().squared();
  return {conjugate(q.x) * square, conjugate(q.y) * square * gamma()};
}

inline Fq12 miller_loop(std::vector<Walk>& walks) {
  constexpr unsigned __int128 LENGTH = 6 * (unsigned __int128)X + 2;  // of 65 bits
  Fq12 f{{Fq2::one()}};
  for (int bit = 63; bit >= 0; bit--) {
    f = f.squared();
    for (Walk& walk : walks) {
      f = f * walk.double_step();
      if (LENGTH >> bit & 1) f = f * walk.add_step(walk.q);
    }
  }
  for (Walk& walk : walks) {
    const Affine<Fq2> once = frobenius(walk.q);
    f = f * walk.add_step(once);
    f = f * walk.add_step(frobenius(once).negated_if(true));
  }
  return f;
}

// Whether f^((p¹² − 1) / r) is 1. The exponent's factor p⁶ − 1 sends just the subfield of degree 6 to 1,
// so it is left out and all else is done up to that subfield, where the conjugate serves as the inverse.
inline bool exponentiates_to_one(Fq12 f) {
  f = f.frobenius().frobenius() * f;
  // (p⁴ − p² + 1) / r in base p has the digits below, and 1.
  const Fq12 x = f.to(X), xx = x.to(X), shared = xx.to(X).to(36);
  const Fq12 digit0 = (shared * xx.to(30) * x.to(18) * f.squared()).conjugated();
  const Fq12 digit1 = (shared * xx.to(18) * x.to(12)).conjugated() * f;
  const Fq12 digit2 = xx.to(6) * f;
  const Fq12 g = ((f.frobenius() * digit2).frobenius() * digit1).frobenius() * digit0;
  const bool is_zero = g.c[0].is_zero() && g.c[2].is_zero() && g.c[4].is_zero();
  return g.c[1].is_zero() && g.c[3].is_zero() && g.c[5].is_zero() && !is_zero;
}

// *verdict = whether the pairings of ps[i] and qs[i], which must be in the subgroups, multiply to 1.
inline void pairing_check(u8* verdict, const Affine<Fq>* ps, const Affine<Fq2>* qs, u64 count) {
  std::vector<Walk> walks;
  for (u64 i = 0; i < count; i++)
    if (!ps[i].is_identity() && !qs[i].is_identity())
      walks.push_back({ps[i], qs[i], {qs[i].x, qs[i].y, Fq2::one(), Fq2::one()}});
  *verdict = exponentiates_to_one(miller_loop(walks));
}

}  // namespace bn254
