// The product of the few pairings that verify a proof on BN254.
#pragma once

#include "pairing.hpp"
#include "tower_ifma.hpp"

namespace cpu {

#ifdef CUZK_X86
// The lines of four pairs are made at once, and each multiplies one value that is spread over all the lanes.
template <class Curve, class Fq>
WITH_IFMA __attribute__((flatten)) Dodecic<Curve> spread_product(std::vector<Affine<Fq>> ps,
                                                                 std::vector<Affine<Quadratic<Fq>>> qs) {
  static_assert(std::is_same_v<Curve, bn254::Pairing>, "the lines of another twist have other powers of w");
  using Four = ifma::Four<Fq>;
  const u64 count = ps.size();
  while (ps.size() % Four::WIDTH) ps.push_back(ps.back()), qs.push_back(qs.back());
  std::vector<Affine<typename Four::Parts>> loaded;
  for (u64 i = 0; i < count; i += Four::WIDTH) {
    // Both parts of an element of Fq2 are multiplied by the same coordinate.
    Affine<Fq> twice[ifma::LANES];
    for (u32 lane = 0; lane < ifma::LANES; lane++) twice[lane] = ps[i + lane / 2];
    loaded.push_back({Four::Parts::load(&twice->x, 2), Four::Parts::load(&twice->y, 2)});
  }
  const Quadratic<Fq> xi = Curve::times_xi(Quadratic<Fq>::one());
  const Four xis = Four::load(&xi, 0);
  Spread<Curve> f(Dodecic<Curve>::one());
  const auto square = [&] { f = f.squared(); };
  walk_miller_loop<Curve, Four>(qs.data(), qs.size(), square, [&](u64 column, const Line<Four>& line) {
    const Four of_1{line.of_y.parts * loaded[column].y}, of_w{line.of_x.parts * loaded[column].x};
    const Four terms[] = {of_1, of_w, line.constant}, wrapped[] = {of_1, of_w * xis, line.constant * xis};
    for (u32 i = 0; i < least<u64>(Four::WIDTH, count - column * Four::WIDTH); i++)
      f = f.times_sparse(terms, wrapped, i);
  });
  return Curve::hard_part(Spread<Curve>(easy_part(f.gathered()))).gathered();
}
#endif

// The lines of a point's Miller loop, in order, for a point of G2 that is paired again and again.
template <class Curve, class Fq = typename Curve::Fq, class Fq2 = Quadratic<Fq>>
struct LineTable {
  static constexpr u32 LENGTH = [] {
    u32 lines = Curve::LAST_ADDENDS;
    for (int place = Curve::LOOP.length - 1; place--;) lines += Curve::LOOP.digits[place] ? 2 : 1;
    return lines;
  }();

  // Each line is divided by its `of_y`, which saves three products wherever it is used.
  struct {
    Fq2 constant, of_x;
  } lines[LENGTH];

  // For a point of G2. The table of the identity is never read.
  static void make(LineTable* table, const Affine<Fq2>* q) {
    u32 step = 0;
    const auto keep = [&](u64, const Line<Fq2>& line) {
      const Fq2 scale = line.of_y.inverse();
      table->lines[step++] = {line.constant * scale, line.of_x * scale};
    };
    walk_miller_loop<Curve, OneLane<Fq2>>(q, 1, [] {}, keep);
  }

  // Multiplies f by a line at the point (x, y), which is given as (x / y, 1 / y).
  OUTLINE void multiply(Dodecic<Curve>& f, u32 step, const Affine<Fq>& over_y) const {
    static_assert(std::is_same_v<Curve, bn254::Pairing>, "the lines of another twist have other powers of w");
    const Fq2 of_w = scaled(lines[step].of_x, over_y.x), of_www = scaled(lines[step].constant, over_y.y);
    f = {f.even + f.odd.times(of_w, of_www).times_v(), f.odd + f.even.times(of_w, of_www)};
  }
};

// *out = the product of the pairings of ps[i] and qs[i], which must be in the subgroups. The last `tabulated`
// of the qs also have their lines in `tables`.
template <class Curve, class Fq = typename Curve::Fq, class Fq2 = Quadratic<Fq>>
void short_product(Dodecic<Curve>* out, const Affine<Fq>* ps, const Affine<Fq2>* qs, u64 count,
                   const LineTable<Curve>* tables, u64 tabulated) {
  // The lanes make four pairs' lines in the time of one, and so gain nothing from a table.
  const bool is_spread = instructions >= Instructions::IFMA;
  std::vector<Affine<Fq>> walked_ps;
  std::vector<Affine<Fq2>> walked_qs;
  std::vector<std::pair<const LineTable<Curve>*, Affine<Fq>>> looked_up;
  for (u64 i = 0; i < count; i++) {
    if (ps[i].is_identity() || qs[i].is_identity()) continue;
    // The first pair is always walked, since its lines set the pace for the tables.
    if (is_spread || i + tabulated < count || walked_ps.empty()) {
      walked_ps.push_back(ps[i]), walked_qs.push_back(qs[i]);
    } else {
      const Fq inverse = ps[i].y.inverse();
      looked_up.push_back({tables + (i + tabulated - count), {ps[i].x * inverse, inverse}});
    }
  }
#ifdef CUZK_X86
  if (is_spread) {
    *out = spread_product<Curve>(walked_ps, walked_qs);
    return;
  }
#endif
  Dodecic<Curve> f = Dodecic<Curve>::one();
  u32 step = 0;
  const auto multiply = [&](u64 pair, const Line<Fq2>& line) {
    f = Curve::times_line(f, line.at(walked_ps[pair]));
    if (pair) return;
    for (const auto& [table, over_y] : looked_up) table->multiply(f, step, over_y);
    step++;
  };
  walk_miller_loop<Curve, OneLane<Fq2>>(
      walked_qs.data(), walked_qs.size(), [&] { f = f.squared(); }, multiply);
  *out = Curve::hard_part(easy_part(f));
}

}  // namespace cpu
