// The optimal ate pairing: on BN254 to verify proofs, and on BLS12-381 to aggregate them.
#pragma once

#include <cstring>

#include "../scalar_multiply.hpp"
#include "lanes.hpp"
#include "points.hpp"
#include "tower.hpp"

namespace cpu {

// constant + of_x · x + of_y · y, up to a factor in Fq2, which the final exponentiation removes.
template <class F>
struct Line {
  Quadratic<F> constant, of_x, of_y;

  Line at(const Affine<F>& p) const { return {constant, scaled(of_x, p.x), scaled(of_y, p.y)}; }
};

// Doubles t, and gives its tangent.
template <class F>
Line<F> double_with_line(Jacobian<Quadratic<F>>& t) {
  const auto xx = t.x.squared(), yy = t.y.squared(), zz = t.z.squared(), rise = xx + xx + xx;
  const auto constant = rise * t.x - yy - yy;
  t = t.doubled();
  return {constant, -(rise * zz), t.z * zz};
}

// Adds q to t, and gives the line through both.
template <class F>
Line<F> add_with_line(Jacobian<Quadratic<F>>& t, const Affine<Quadratic<F>>& q) {
  const auto rise = q.y * (t.z * t.z.squared()) - t.y;
  t.add(q.x, q.y);
  return {rise * q.x - t.z * q.y, -rise, t.z};
}

}  // namespace cpu

namespace bn254 {

struct Pairing {
  using Fq = bn254::Fq;
  using Fq12 = cpu::Dodecic<Pairing>;

  // The curve's parameter: both primes are polynomials in it.
  static constexpr u64 X = 4965661367192848881;
  static constexpr unsigned __int128 LOOP = 6 * (unsigned __int128)X + 2;
  static constexpr int LOOP_BITS = 65;

  // ξ = 9 + u.
  template <class F2>
  static F2 times_xi(const F2& a) {
    const F2 two = a + a, four = two + two, nine = four + four + a;
    return {nine.c0 - a.c1, nine.c1 + a.c0};
  }

  // The twist's point (x, y) is the curve's (x · w², y · w³), so a line is of_y + of_x · w + constant · w³.
  template <class T, class Line>
  static T times_line(const T& f, const Line& line) {
    return T::joined(f.even.times(line.of_y), f.odd.times(line.of_x, line.constant),
                     (f.even + f.odd).times(line.of_y + line.of_x, line.constant));
  }

  // ψ, the Frobenius map as it acts on the twist. On G2 it multiplies by p.
  static OUTLINE Affine<Fq2> psi(const Affine<Fq2>& q) {
    const Fq2 square = Fq12::gamma().squared(), cube = square * Fq12::gamma();
    return {cpu::conjugate(q.x) * square, cpu::conjugate(q.y) * cube};
  }

  // The points that are added to q's multiple after the loop.
  static constexpr u32 LAST_ADDENDS = 2;
  static Affine<Fq2> last_addend(const Affine<Fq2>& q, u32 which) {
    return which ? psi(psi(q)).negated_if(true) : psi(q);
  }

  // *verdict = whether a point of the twist is in G2. By eprint 2022/348, section 5.1, that is so exactly if
  // (X + 1) · q + ψ(X · q) + ψ²(X · q) = ψ³(2X · q), which takes a quarter of the work of r · q.
  static void is_in_g2(u8* verdict, const Affine<Fq2>* q) {
    const u64 scalar[4] = {X};
    Affine<Fq2> image;
    cpu::add_multiples(&image, q, scalar, 1);
    Point<Fq2> sum{};
    sum.add(*q);
    for (int i = 0; i < 3; i++, image = psi(image)) sum.add(image);
    for (int i = 0; i < 2; i++) sum.add(image.negated_if(true));
    *verdict = sum.is_identity();
  }

  // To the power (p⁴ − p² + 1) / r, which in base p has the digits below, and 1.
  static Fq12 hard_part(const Fq12& f) {
    const Fq12 x = f.to(X), xx = x.to(X), shared = xx.to(X).to(36);
    const Fq12 digit0 = (shared * xx.to(30) * x.to(18) * f.squared()).conjugated();
    const Fq12 digit1 = (shared * xx.to(18) * x.to(12)).conjugated() * f;
    const Fq12 digit2 = xx.to(6) * f;
    return ((f.frobenius() * digit2).frobenius() * digit1).frobenius() * digit0;
  }
};

}  // namespace bn254

namespace bls12_381 {

struct Pairing {
  using Fq = bls12_381::Fq;
  using Fq12 = cpu::Dodecic<Pairing>;

  // The curve's parameter is z = −LOOP.
  static constexpr u64 LOOP = 0xd201000000010000;
  static constexpr int LOOP_BITS = 64;

  // ξ = 1 + u.
  template <class F2>
  static F2 times_xi(const F2& a) {
    return {a.c0 - a.c1, a.c0 + a.c1};
  }

  // The twist's point (x, y) is the curve's (x / w², y / w³), so a line is constant + of_x · w² + of_y · w³.
  template <class T, class Line>
  static T times_line(const T& f, const Line& line) {
    return T::joined(f.even.times(line.constant, line.of_x), f.odd.times(line.of_y).times_v(),
                     (f.even + f.odd).times(line.constant, line.of_x + line.of_y));
  }

  static constexpr u32 LAST_ADDENDS = 0;

  // To the power 3 · (p⁴ − p² + 1) / r = (z − 1)² (z + p) (z² + p² − 1) + 3 (eprint 2020/875), and inverted
  // since z is negative. blst's pairing has the factor 3 too, and SnarkPack hashes its values.
  static Fq12 hard_part(const Fq12& f) {
    const Fq12 a = f.to(LOOP + 1).to(LOOP + 1), b = a.to(LOOP).conjugated() * a.frobenius();
    return (b.to(LOOP).to(LOOP) * b.frobenius().frobenius() * b.conjugated() * f.to(3)).conjugated();
  }
};

}  // namespace bls12_381

namespace cpu {

template <class Curve>
OUTLINE void multiply_by(Dodecic<Curve>& product, const Dodecic<Curve>& factor) {
  product = product * factor;
}

// Multiplies out[row] by the Miller loops of ps[row · stride + i] and qs[i], for each row and i below count.
// The rows share the lines of each q, and the pairs of a row share its squarings.
template <class Curve, class Lanes, class Fq = typename Curve::Fq>
void add_miller_loops(Lanes lanes, Dodecic<Curve>* out, const Affine<Fq>* ps, u32 rows, u64 stride,
                      const Affine<Quadratic<Fq>>* qs, u64 count) {
  using F = typename Lanes::Value;
  using F2 = Quadratic<F>;
  struct Column {
    std::vector<Affine<F>> ps;
    Affine<F2> q;
    Jacobian<F2> t;
  };
  const auto load_twisted = [&](const Affine<Quadratic<Fq>>* q) {
    const auto part = [&](const Fq& first) { return lanes.load(&first, 4); };
    return Affine<F2>{{part(q->x.c0), part(q->x.c1)}, {part(q->y.c0), part(q->y.c1)}};
  };
  std::vector<Column> columns(count / lanes.WIDTH);
  for (u64 k = 0, i = 0; i < count; k++, i += lanes.WIDTH) {
    const Affine<F2> q = load_twisted(qs + i);
    columns[k].q = q, columns[k].t = {q.x, q.y, F2::one()};
    for (const Affine<Fq>* p = ps + i; p < ps + rows * stride; p += stride)
      columns[k].ps.push_back({lanes.load(&p->x, 2), lanes.load(&p->y, 2)});
  }
  std::vector<Dodecic<Curve, F>> values(rows, Dodecic<Curve, F>::one());
  // Doubles the column's point if there is no addend.
  const auto step = [&](Column& column, const Affine<F2>* addend) {
    const Line<F> line = addend ? add_with_line(column.t, *addend) : double_with_line(column.t);
    for (u32 row = 0; row < rows; row++)
      values[row] = Curve::times_line(values[row], line.at(column.ps[row]));
  };
  for (int bit = Curve::LOOP_BITS - 2; bit >= 0; bit--) {
    for (auto& value : values) value = value.squared();
    for (Column& column : columns)
      for (u32 adds = 0; adds <= (Curve::LOOP >> bit & 1); adds++) step(column, adds ? &column.q : nullptr);
  }
  if constexpr (Curve::LAST_ADDENDS > 0)
    for (u64 k = 0; k < columns.size(); k++)
      for (u32 which = 0; which < Curve::LAST_ADDENDS; which++) {
        Affine<Quadratic<Fq>> addends[Lanes::WIDTH];
        for (u32 lane = 0; lane < lanes.WIDTH; lane++)
          addends[lane] = Curve::last_addend(qs[k * lanes.WIDTH + lane], which);
        const Affine<F2> addend = load_twisted(addends);
        step(columns[k], &addend);
      }
  for (u32 row = 0; row < rows; row++) {
    Dodecic<Curve> shares[Lanes::WIDTH];
    for (u32 c = 0; c < 12; c++) lanes.store((Fq*)shares + c, 12, ((const F*)&values[row])[c]);
    for (const Dodecic<Curve>& share : shares) multiply_by(out[row], share);
  }
}

template <class Curve>
Dodecic<Curve> final_exponentiation(Dodecic<Curve> f) {
  f = f.conjugated() * f.inverse();
  return Curve::hard_part(f.frobenius().frobenius() * f);
}

// *verdict = whether the pairings of ps[i] and qs[i], which must be in the subgroups, multiply to 1.
template <class Curve, class Fq = typename Curve::Fq>
void pairing_check(u8* verdict, const Affine<Fq>* ps, const Affine<Quadratic<Fq>>* qs, u64 count) {
  std::vector<Affine<Fq>> kept_ps;
  std::vector<Affine<Quadratic<Fq>>> kept_qs;
  for (u64 i = 0; i < count; i++)
    if (!ps[i].is_identity() && !qs[i].is_identity()) kept_ps.push_back(ps[i]), kept_qs.push_back(qs[i]);
  const Dodecic<Curve> one = Dodecic<Curve>::one();
  Dodecic<Curve> f = one;
  on_lanes<Fq>([&](auto lanes) {
    // At (0, 0) each line is in a subfield, which the final exponentiation takes to 1.
    while (kept_ps.size() % lanes.WIDTH) kept_ps.push_back({}), kept_qs.push_back(kept_qs.back());
    add_miller_loops(lanes, &f, kept_ps.data(), 1, kept_ps.size(), kept_qs.data(), kept_ps.size());
  });
  f = final_exponentiation(f);
  *verdict = !std::memcmp(&f, &one, sizeof f);
}

// out[row] = the product over i of the pairings of ps[row · count + i] and qs[i]. None may be the identity.
template <class Curve, class Fq = typename Curve::Fq>
void pairing_products(Dodecic<Curve>* out, const Affine<Fq>* ps, u32 rows, const Affine<Quadratic<Fq>>* qs,
                      u64 count) {
  // A longer share would leave the second-level cache, and a shorter one spend more on squarings.
  constexpr u64 LONGEST_SHARE = 128;
  const u64 per_thread = (count - 1) / (MOST_LANES * thread_limit) + 1;
  const u64 share = least(LONGEST_SHARE, per_thread * MOST_LANES), tasks = (count - 1) / share + 1;
  std::vector<Dodecic<Curve>> parts(tasks * rows, Dodecic<Curve>::one());
  run_tasks(tasks, [&](u64 task) {
    const u64 first = task * share, size = least(share, count - first);
    on_lanes_that_divide<Fq>(size, [&](auto lanes) {
      add_miller_loops(lanes, &parts[task * rows], ps + first, rows, count, qs + first, size);
    });
  });
  for (u64 i = rows; i < parts.size(); i++) multiply_by(parts[i % rows], parts[i]);
  run_tasks(rows, [&](u64 row) { out[row] = final_exponentiation(parts[row]); });
}

// *out = the product of bases[i] to the powers exponents[i], which have four words each.
template <class Curve>
void product_of_powers(Dodecic<Curve>* out, const Dodecic<Curve>* bases, const u64* exponents, u64 count) {
  std::vector<Dodecic<Curve>> powers(count);
  each(count, [&](u64 i) { powers[i] = power(bases[i], exponents + 4 * i, 4); });
  *out = Dodecic<Curve>::one();
  for (const Dodecic<Curve>& factor : powers) multiply_by(*out, factor);
}

template <class Curve>
void quotient(Dodecic<Curve>* out, const Dodecic<Curve>* dividend, const Dodecic<Curve>* divisor) {
  *out = *dividend * divisor->inverse();
}

}  // namespace cpu
