// The steps of a template that defines only full-width wires, for eight instances at once, on processors
// with AVX-512 IFMA. Such templates, Poseidon above all, are nearly the whole of a PoSt's witness.
//
// An element is five limbs of 52 bits, in Montgomery form for 2^260.
#pragma once

#include <memory>

#include "../matrix.hpp"
#include "steps.hpp"

#ifdef CUZK_X86
#define IFMA __attribute__((target("avx512f,avx512dq,avx512ifma")))
#define IFMA_INLINE IFMA INLINE

namespace cpu::ifma {

inline const bool is_supported =
    (__builtin_cpu_init(), __builtin_cpu_supports("avx512ifma") && __builtin_cpu_supports("avx512dq"));

constexpr u32 LANES = 8;
// More terms in one combination could overflow a column.
constexpr u32 MOST_TERMS = 200;
constexpr long long LIMB_MASK = (1ll << 52) - 1;

struct alignas(64) Eight {
  __m512i limb[5];
};

// Limb i of value · 2^shift.
template <class F>
INLINE long long narrow_limb(const F& value, int i, int shift = 0) {
  const int bit = 52 * i - shift, word = bit / 64;
  if (bit < 0) return value.limb[0] << shift & LIMB_MASK;
  return (value.limb[word] >> bit % 64 |
          (word < 3 && bit % 64 ? value.limb[word + 1] << (64 - bit % 64) : 0)) &
         LIMB_MASK;
}

template <class F>
IFMA_INLINE Eight broadcast(const F& value, int shift = 0) {
  Eight r;
  UNROLL for (int i = 0; i < 5; i++)
    r.limb[i] = _mm512_set1_epi64(narrow_limb(value, i, shift));
  return r;
}

// Moves what exceeds 52 bits, or is owed, into the next limb.
IFMA_INLINE void carry(Eight& x) {
  UNROLL for (int i = 0; i < 4; i++)
    x.limb[i + 1] += x.limb[i] >> 52, x.limb[i] &= LIMB_MASK;
}

// A sum of products, at double width and with its carries still to be taken.
template <class F>
struct Total {
  __m512i column[10] = {};

  IFMA_INLINE void add(const Eight& a, const Eight& b) {
    UNROLL for (int i = 0; i < 5; i++) {
      UNROLL for (int j = 0; j < 5; j++)
        add_product(i + j, a.limb[i], b.limb[j]);
    }
  }

  IFMA_INLINE void add_product(int place, __m512i a, __m512i b) {
    column[place] = _mm512_madd52lo_epu64(column[place], a, b);
    column[place + 1] = _mm512_madd52hi_epu64(column[place + 1], a, b);
  }

  // Divided by 2^260, below the modulus.
  IFMA_INLINE Eight reduced() {
    constexpr F modulus = F::modulus();
    const Eight p = broadcast(modulus);
    Eight x;
    UNROLL for (int i = 0; i < 5; i++) {
      const __m512i m = _mm512_madd52lo_epu64(__m512i{}, column[i], _mm512_set1_epi64(F::REDUCER));
      UNROLL for (int j = 0; j < 5; j++)
        add_product(i + j, m, p.limb[j]);
      column[i + 1] += _mm512_srli_epi64(column[i], 52);
    }
    UNROLL for (int i = 0; i < 5; i++)
      x.limb[i] = column[5 + i];
    // The top limbs tell the quotient, too small by at most one.
    const double scale = 1 / (narrow_limb(modulus, 4) + 2.0);
    const __m512i quotient = _mm512_cvttpd_epi64(_mm512_cvtepi64_pd(x.limb[4]) * scale);
    UNROLL for (int i = 0; i < 5; i++)
      x.limb[i] -= (quotient + 1) * p.limb[i];
    return made_positive(x);
  }

  // For −p ≤ x < p.
  static IFMA_INLINE Eight made_positive(Eight x) {
    constexpr F modulus = F::modulus();
    carry(x);
    const __m512i is_negative = x.limb[4] >> 63;
    UNROLL for (int i = 0; i < 5; i++)
      x.limb[i] += is_negative & narrow_limb(modulus, i);
    carry(x);
    return x;
  }
};

template <class F>
struct Solver {
  const Block* blocks;
  u32 lanes;
  const u32* ports;
  const Coefficient<F>* table;
  const u32* bits;
  const Members* wide;
  F* values;
  Eight* columns;
  F* own[LANES] = {};

  IFMA void run(const u32* at, const u32* end) {
    for (u32 column = 0; column < blocks->ports; column++) gather(column);
    while (at < end) {
      const u32 step = *at++, target = *at++;
      Eight a, b, rest;
      combine(a, at);
      if (!combine(b, at)) {
        Total<F> product;
        product.add(a, b);
        a = product.reduced();
      }
      combine(rest, at);
      UNROLL for (int i = 0; i < 5; i++)
        a.limb[i] = step == SOLVE_NUMBER ? a.limb[i] - rest.limb[i] : rest.limb[i] - a.limb[i];
      columns[target] = Total<F>::made_positive(a);
      scatter(target);
    }
  }

  // Reads a list of bit terms and one of wide terms, and says whether they are just the constant one.
  IFMA bool combine(Eight& sum, const u32*& at) {
    const u32 *lists[] = {at, at + 1 + 2 * at[0]}, count = *lists[0] + *lists[1];
    at = lists[1] + 1 + 2 * *lists[1];
    const u32* first = lists[!*lists[0]] + 1;
    if (count == 0 || (count == 1 && first[1] == UNIT)) {
      sum = count ? columns[first[0]] : Eight{};
      return count && first[0] == 0;
    }
    Total<F> total;
    // The table's form is for 2^256, four bits short of ours.
    for (const u32* list : lists)
      for (u32 k = 0; k < *list; k++)
        total.add(columns[list[1 + 2 * k]], broadcast(table[list[2 + 2 * k]].montgomery, 4));
    sum = total.reduced();
    return false;
  }

  IFMA void gather(u32 column) {
    Eight plain = {};
    for (u32 lane = 0; lane < lanes; lane++) {
      const u32 wire = blocks[lane].place(column, ports);
      const Members group = wide[wire / 32];
      const F value =
          group.has(wire % 32) ? values[group.rank(wire % 32)] : F{{bits[wire / 32] >> wire % 32 & 1}};
      UNROLL for (int i = 0; i < 5; i++)
        plain.limb[i][lane] = narrow_limb(value, i);
    }
    constexpr F r_squared = F::power_of_two(520);
    Total<F> total;
    total.add(plain, broadcast(r_squared));
    columns[column] = total.reduced();
  }

  IFMA void scatter(u32 column) {
    Total<F> total;
    UNROLL for (int i = 0; i < 5; i++)
      total.column[i] = columns[column].limb[i];
    const Eight x = total.reduced();
    __m512i words[4];
    UNROLL for (int i = 0; i < 4; i++)
      words[i] = x.limb[i] >> 12 * i | x.limb[i + 1] << (52 - 12 * i);
    for (u32 lane = 0; lane < lanes; lane++) {
      UNROLL for (int i = 0; i < 4; i++)
        own[lane][column - blocks->ports].limb[i] = words[i][lane];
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
IFMA void solve(u64 count, const Block* blocks, u32 own, const u32* steps, const u32* end, const u32* ports,
                const Coefficient<F>* table, const u32* bits, const Members* wide, F* values) {
  static_assert(F::LIMBS == 4);
  const std::unique_ptr<Eight[]> columns(new Eight[blocks->ports + own]);
  for (u64 first = 0; first < count; first += LANES) {
    Solver<F> solver{blocks + first, u32(least<u64>(LANES, count - first)), ports, table, bits, wide, values,
                     columns.get()};
    for (u32 lane = 0; lane < solver.lanes; lane++) {
      const u32 wire = solver.blocks[lane].first_own;
      solver.own[lane] = values + wide[wire / 32].rank(wire % 32);
    }
    solver.run(steps, end);
  }
}

}  // namespace cpu::ifma
#endif
