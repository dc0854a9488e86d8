// The optimal ate pairing: on BN254 to verify proofs, and on BLS12-381 to aggregate them.
#pragma once

#include <cstring>
#include <vector>

#include "../scalar_multiply.hpp"
#include "doubling.hpp"
#include "lanes.hpp"
#include "tower.hpp"

namespace cpu {

// constant + of_x · x + of_y · y, up to a factor in Fq2, which the final exponentiation removes.
template <class F2>
struct Line {
  F2 constant, of_x, of_y;

  template <class F>
  Line at(const Affine<F>& p) const {
    return {constant, scaled(of_x, p.x), scaled(of_y, p.y)};
  }
};

// Doubles t, and gives its tangent.
template <class F2>
Line<F2> double_with_line(Jacobian<F2>& t) {
  const auto xx = t.x.squared(), yy = t.y.squared(), zz = t.z.squared(), rise = xx + xx + xx;
  const auto constant = rise * t.x - yy - yy;
  t = t.doubled();
  return {constant, -(rise * zz), t.z * zz};
}

// Adds q to t, and gives the line through both.
template <class F2>
Line<F2> add_with_line(Jacobian<F2>& t, const Affine<F2>& q) {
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
  static constexpr cpu::Naf LOOP{6 * (unsigned __int128)X + 2, 2};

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
    static const Fq2 square = Fq12::gamma().squared(), cube = square * Fq12::gamma();
    return {cpu::conjugate(q.x) * square, cpu::conjugate(q.y) * cube};
  }

  // The map by which engine/groth16/endomorphisms.py splits scalars. In G1 it is ψ², whose factors are in Fq.
  static Affine<Fq2> endomorphism(const Affine<Fq2>& q) { return psi(q); }
  static Affine<Fq> endomorphism(const Affine<Fq>& p) {
    const Affine<Fq2> image = psi(psi({{p.x, {}}, {p.y, {}}}));
    return {image.x.c0, image.y.c0};
  }

  // Each of the `count` points gives `parts` of `out`: itself, its image, the image of that, and so on.
  template <class F>
  static void images(Affine<F>* out, const Affine<F>* points, u64 count, u32 parts) {
    for (u64 i = 0; i < count * parts; i++) out[i] = i % parts ? endomorphism(out[i - 1]) : points[i / parts];
  }

  // The points that are added to q's multiple after the loop.
  static constexpr u32 LAST_ADDENDS = 2;
  static Affine<Fq2> last_addend(const Affine<Fq2>& q, u32 which) {
    return which ? psi(psi(q)).negated_if(true) : psi(q);
  }

  // *verdict = whether a point of the twist is in G2. By eprint 2022/348, section 5.1, that is so exactly if
  // (X + 1) · q + ψ(X · q) + ψ²(X · q) = ψ³(2X · q), which takes a quarter of the work of r · q.
  static void is_in_g2(u8* verdict, const Affine<Fq2>* q) {
    constexpr cpu::Naf naf(X, 2);
    static_assert(X % 2 == 1, "the last step is an addition");
    Point<Fq2> sum = Point<Fq2>::of(*q), multiple = sum;
    for (int reached = naf.length - 1, place = reached; place--;) {
      if (!naf.digits[place]) continue;
      cpu::double_repeatedly(multiple, std::exchange(reached, place) - place);
      multiple.add(Point<Fq2>::of(q->negated_if(naf.digits[place] < 0)));
    }
    Affine<Fq2> image = multiple.affine(multiple.zzz.inverse());
    for (int i = 0; i < 3; i++, image = psi(image)) sum.add(Point<Fq2>::of(image));
    sum.add(Point<Fq2>::twice(Point<Fq2>::of(image.negated_if(true))));
    *verdict = sum.is_identity();
  }

  // To the power 2X · (6X² + 3X + 1) · (p⁴ − p² + 1) / r, after Fuentes-Castañeda, Knapp and
  // Rodríguez-Henríquez. The extra factor is prime to r, so the same products come to 1. In base p the digits
  // are a + 6X² + 1, a − 2X, a and a − 2X − 1, where a = 12X³ + 6X² + 6X.
  template <class T>
  static T hard_part(const T& f) {
    const T two_x = f.to(X).cyclotomic_squared(), six_x = two_x.cyclotomic_squared() * two_x;
    const T six_xx = six_x.to(X);
    const T a = six_xx.cyclotomic_squared().to(X) * six_xx * six_x;
    const T less = a * two_x.conjugated();
    return (((less * f.conjugated()).frobenius() * a).frobenius() * less).frobenius() * a * six_xx * f;
  }
};

}  // namespace bn254

namespace bls12_381 {

struct Pairing {
  using Fq = bls12_381::Fq;
  using Fq12 = cpu::Dodecic<Pairing>;

  // The curve's parameter is z = −X.
  static constexpr u64 X = 0xd201000000010000;
  static constexpr cpu::Naf LOOP{X, 2};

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
    const Fq12 a = f.to(X + 1).to(X + 1), b = a.to(X).conjugated() * a.frobenius();
    return (b.to(X).to(X) * b.frobenius().frobenius() * b.conjugated() * f.to(3)).conjugated();
  }
};

}  // namespace bls12_381

namespace cpu {

template <class Curve>
OUTLINE void multiply_by(Dodecic<Curve>& product, const Dodecic<Curve>& factor) {
  product = product * factor;
}

// Takes the qs through Miller's loop, a column of the lanes' width at a time. It calls `square()` where the
// loop's value is to be squared, and `multiply(column, line)` for each line.
template <class Curve, class Lanes, class Fq2, class Square, class Multiply>
void walk_miller_loop(const Affine<Fq2>* qs, u64 count, Square square, Multiply multiply) {
  using F2 = std::decay_t<decltype(Lanes::load(&qs->x, 2))>;
  struct Column {
    Affine<F2> q;
    Jacobian<F2> t;
  };
  const auto load = [](const Affine<Fq2>* q) {
    return Affine<F2>{Lanes::load(&q->x, 2), Lanes::load(&q->y, 2)};
  };
  std::vector<Column> columns(count / Lanes::WIDTH);
  for (u64 k = 0; k < columns.size(); k++) {
    const Affine<F2> q = load(qs + k * Lanes::WIDTH);
    columns[k] = {q, {q.x, q.y, F2::one()}};
  }
  // Doubles the column's point if there is no addend.
  const auto step = [&](u64 k, const Affine<F2>* addend) {
    multiply(k, addend ? add_with_line(columns[k].t, *addend) : double_with_line(columns[k].t));
  };
  for (int place = Curve::LOOP.length - 1; place--;) {
    square();
    const int digit = Curve::LOOP.digits[place];
    for (u64 k = 0; k < columns.size(); k++) {
      const Affine<F2> addend = columns[k].q.negated_if(digit < 0);
      for (int adds = 0; adds <= (digit != 0); adds++) step(k, adds ? &addend : nullptr);
    }
  }
  if constexpr (Curve::LAST_ADDENDS > 0)
    for (u64 k = 0; k < columns.size(); k++)
      for (u32 which = 0; which < Curve::LAST_ADDENDS; which++) {
        Affine<Fq2> addends[Lanes::WIDTH];
        for (u32 lane = 0; lane < Lanes::WIDTH; lane++)
          addends[lane] = Curve::last_addend(qs[k * Lanes::WIDTH + lane], which);
        const Affine<F2> addend = load(addends);
        step(k, &addend);
      }
}

// Multiplies out[row] by the Miller loops of ps[row · stride + i] and qs[i], for each row and i below count.
// The rows share the lines of each q, and the pairs of a row share its squarings.
template <class Curve, template <class> class Lanes, class Fq>
void add_miller_loops(Lanes<Fq> lanes, Dodecic<Curve>* out, const Affine<Fq>* ps, u32 rows, u64 stride,
                      const Affine<Quadratic<Fq>>* qs, u64 count) {
  using F = typename Lanes<Fq>::Value;
  std::vector<Affine<F>> loaded;
  loaded.reserve(count / lanes.WIDTH * rows);
  for (u64 i = 0; i < count; i += lanes.WIDTH)
    for (const Affine<Fq>* p = ps + i; p < ps + i + rows * stride; p += stride)
      loaded.push_back({lanes.load(&p->x, 2), lanes.load(&p->y, 2)});
  std::vector<Dodecic<Curve, F>> values(rows, Dodecic<Curve, F>::one());
  const auto square = [&] {
    for (auto& value : values) value = value.squared();
  };
  walk_miller_loop<Curve, Lanes<Quadratic<Fq>>>(qs, count, square, [&](u64 column, const auto& line) {
    for (u32 row = 0; row < rows; row++)
      values[row] = Curve::times_line(values[row], line.at(loaded[column * rows + row]));
  });
  for (u32 row = 0; row < rows; row++) {
    Dodecic<Curve> shares[Lanes<Fq>::WIDTH];
    for (u32 c = 0; c < 12; c++) lanes.store((Fq*)shares + c, 12, ((const F*)&values[row])[c]);
    for (const Dodecic<Curve>& share : shares) multiply_by(out[row], share);
  }
}

// The final exponentiation begins with the power (p⁶ − 1) · (p² + 1), and ends with `Curve::hard_part`.
template <class Curve>
OUTLINE Dodecic<Curve> easy_part(Dodecic<Curve> f) {
  f = f.conjugated() * f.inverse();
  return f.frobenius().frobenius() * f;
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
  run_tasks(rows, [&](u64 row) { out[row] = Curve::hard_part(easy_part(parts[row])); });
}

// On BLS12-381's target group p = −X, so this raises an element of that group to the power X.
template <class Curve>
Dodecic<Curve> to_x(const Dodecic<Curve>& f) {
  return f.frobenius().conjugated();
}

// *verdict = whether *f, which is not zero, is in BLS12-381's target group. Its order must divide both
// p⁴ − p² + 1 and p + X, whose greatest common divisor is r. The second test is valid only after the first.
template <class Curve>
void is_in_target_group(u8* verdict, const Dodecic<Curve>* f) {
  const auto equal = [](const auto& a, const auto& b) { return !std::memcmp(&a, &b, sizeof a); };
  Dodecic<Curve> to_pp = f->frobenius().frobenius(), product = to_pp.frobenius().frobenius();
  multiply_by(product, *f);
  *verdict = equal(product, to_pp) && equal(f->to(Curve::X), to_x(*f));
}

// *out = the product of powers of bases[i], which are in BLS12-381's target group. Each exponent is given as
// four digits in base X, lowest first. The digits share 64 squarings, and take about 50 products in all.
template <class Curve>
void product_of_powers(Dodecic<Curve>* out, const Dodecic<Curve>* bases, const u64* digits, u64 count) {
  constexpr int WIDTH = 4, DIGITS = 4, ODD_POWERS = 1 << (WIDTH - 2);
  std::vector<Dodecic<Curve>> powers(count, Dodecic<Curve>::one());
  run_tasks(count, [&](u64 i) {
    std::vector<Naf> nafs;
    int length = 0;
    for (int k = 0; k < DIGITS; k++) {
      nafs.emplace_back(digits[DIGITS * i + k], WIDTH);
      if (nafs[k].length > length) length = nafs[k].length;
    }
    const Dodecic<Curve> square = bases[i].cyclotomic_squared();
    Dodecic<Curve> odd[DIGITS][ODD_POWERS] = {{bases[i]}};
    for (int j = 1; j < ODD_POWERS; j++) multiply_by(odd[0][j] = odd[0][j - 1], square);
    for (int k = 1; k < DIGITS; k++)
      for (int j = 0; j < ODD_POWERS; j++) odd[k][j] = to_x(odd[k - 1][j]);
    for (int place = length; place--;) {
      powers[i] = powers[i].cyclotomic_squared();
      for (int k = 0; k < DIGITS; k++)
        if (const int digit = place < nafs[k].length ? nafs[k].digits[place] : 0)
          multiply_by(powers[i], digit > 0 ? odd[k][digit / 2] : odd[k][-digit / 2].conjugated());
    }
  });
  *out = Dodecic<Curve>::one();
  for (const Dodecic<Curve>& factor : powers) multiply_by(*out, factor);
}

template <class Curve>
void quotient(Dodecic<Curve>* out, const Dodecic<Curve>* dividend, const Dodecic<Curve>* divisor) {
  *out = *dividend * divisor->inverse();
}

}  // namespace cpu
