// The steps of a template that defines only full-width wires, for eight instances at once, on processors
// with AVX-512 IFMA. Such templates, Poseidon above all, are nearly the whole of a PoSt's witness.
//
// Elements are kept in Montgomery form for 2^260, so that a sum of products needs no scaling.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "../matrix.hpp"
#include "ifma.hpp"
#include "steps.hpp"

#ifdef CUZK_X86
namespace cpu::ifma {

// More terms in one combination could overflow a column.
constexpr u32 MOST_TERMS = 200;
// The modulus is below 2^255, so the reduction of this many products is below twice the modulus.
constexpr u32 FEW_TERMS = 32;

// A coefficient in the form that the lanes multiply by, so that a term takes only loads and products.
template <class F>
struct Factor {
  long long limb[Eight<F>::LIMBS];

  static std::vector<Factor> of(const Coefficient<F>* table, u64 count) {
    constexpr F scale = F::power_of_two(516);
    std::vector<Factor> factors(count);
    for (u64 k = 0; k < count; k++) {
      const F scaled = table[k].plain * scale;
      for (int i = 0; i < Eight<F>::LIMBS; i++) factors[k].limb[i] = Eight<F>::limb_of(scaled, i);
    }
    return factors;
  }

  IFMA_INLINE Eight<F> broadcast() const {
    Eight<F> r;
    UNROLL for (int i = 0; i < Eight<F>::LIMBS; i++)
      r.limb[i] = _mm512_set1_epi64(limb[i]);
    return r;
  }
};

// The reduction of a sum of so many products, which may be many times the modulus.
template <class F>
IFMA_INLINE Eight<F> reduce(Total<F>& total, u32 products = 1) {
  Eight<F> x = total.divided();
  if (products <= FEW_TERMS) return x.reduced();
  // The top limbs tell the quotient, too small by at most one.
  const double scale = 1 / (x.modulus_limb(4) + 2.0);
  const __m512i quotient = _mm512_cvttpd_epi64(_mm512_cvtepi64_pd(x.limb[4]) * scale);
  UNROLL for (int i = 0; i < 5; i++)
    x.limb[i] -= quotient * x.modulus_limb(i);
  return x.reduced();
}

template <class F>
struct Solver {
  using Eight = ifma::Eight<F>;

  const Block* blocks;
  u32 lanes;
  const u32* ports;
  const Factor<F>* factors;
  const u32* bits;
  const Members* wide;
  F* values;
  Eight* columns;

  WITH_IFMA void run(const u32* at, const u32* end) {
    for (u32 column = 0; column < blocks->ports; column++) gather(column);
    while (at < end) {
      const u32 step = *at++, target = *at++;
      const Combination a(at), b(a.end), rest(b.end);
      at = rest.end;
      Eight x = value_of(a);
      if (!b.is_one()) {
        Total<F> product;
        product.add(x, value_of(b));
        x = reduce(product);
      }
      if (step == SOLVE_NEGATED_NUMBER)
        x = value_of(rest) - x;
      else if (rest.count)
        x = x - value_of(rest);
      columns[target] = x;
    }
  }

  // A list of bit terms and one of wide terms, each after its length.
  struct Combination {
    const u32 *lists[2], *end, count;
    const Term* first;

    explicit Combination(const u32* at)
        : lists{at, at + 1 + 2 * *at},
          end(lists[1] + 1 + 2 * *lists[1]),
          count(*at + *lists[1]),
          first(reinterpret_cast<const Term*>(lists[!*at] + 1)) {}

    bool is_one() const { return count == 1 && first->column == 0 && first->coefficient == UNIT; }
  };

  IFMA_INLINE Eight value_of(const Combination& sum) const {
    if (sum.count == 0) return {};
    if (sum.count == 1 && sum.first->coefficient == UNIT) return columns[sum.first->column];
    if (sum.count == 1 && sum.first->column == 0) return factors[sum.first->coefficient].broadcast();
    return sum_of_products(sum);
  }

  IFMA_OUTLINE Eight sum_of_products(const Combination& sum) const {
    Total<F> total;
    for (const u32* list : sum.lists)
      for (u32 k = 0; k < *list; k++)
        total.add(columns[list[1 + 2 * k]], factors[list[2 + 2 * k]].broadcast());
    return reduce(total, sum.count);
  }

  WITH_IFMA void gather(u32 column) {
    F plain[LANES] = {};
    for (u32 lane = 0; lane < lanes; lane++) {
      const u32 wire = blocks[lane].place(column, ports);
      const Members group = wide[wire / 32];
      plain[lane] = group.has(wire % 32)
                        ? values[group.rank(wire % 32)]
                        : F{{__atomic_load_n(bits + wire / 32, __ATOMIC_RELAXED) >> wire % 32 & 1}};
    }
    constexpr F r_squared = F::power_of_two(520);
    Total<F> total;
    total.add(Eight::load(plain, 1), Eight::broadcast(r_squared));
    columns[column] = reduce(total);
  }

  // Writes out the own wires by way of `plain`, so that each lane's go to memory in one run.
  WITH_IFMA void scatter(u32 own, F* plain) const {
    for (u32 k = 0; k < own; k++) {
      Total<F> total;
      UNROLL for (int i = 0; i < 5; i++)
        total.column[i] = columns[blocks->ports + k].limb[i];
      reduce(total).store(plain + k, own);
    }
    for (u32 lane = 0; lane < lanes; lane++) {
      const u32 wire = blocks[lane].first_own;
      std::copy_n(plain + lane * own, own, values + wide[wire / 32].rank(wire % 32));
    }
  }
};

// Whether these steps are all of the kind that `solve` takes.
inline bool suits(const u32* at, const u32* end) {
  while (at < end) {
    if (*at != SOLVE_NUMBER && *at != SOLVE_NEGATED_NUMBER) return false;
    at += 2;
    for (int list = 0; list < 6; list++, at += 1 + 2 * *at)
      if (*at > MOST_TERMS / 2) return false;
  }
  return true;
}

template <class F>
WITH_IFMA void solve(u64 count, const Block* blocks, u32 own, const u32* steps, const u32* end,
                     const u32* ports, const Factor<F>* factors, const u32* bits, const Members* wide,
                     F* values) {
  static_assert(F::LIMBS == 4);
  const std::unique_ptr<Eight<F>[]> columns(new Eight<F>[blocks->ports + own]);
  const std::unique_ptr<F[]> plain(new F[LANES * own]);
  for (u64 first = 0; first < count; first += LANES) {
    Solver<F> solver{
        blocks + first, u32(least<u64>(LANES, count - first)), ports, factors, bits, wide, values,
        columns.get()};
    solver.run(steps, end);
    solver.scatter(own, plain.get());
  }
}

}  // namespace cpu::ifma
#endif
