// A sparse matrix made of repeated templates, times a vector. See engine/r1cs/matrix.py.
#pragma once

#include "digits.hpp"
#include "field.hpp"

// One placement of a template. Its columns are its ports, then its own run of the vector.
struct Block {
  u32 first_output, rows, first_row, first_port, ports, first_own;

  INLINE u32 place(u32 column, const u32* all_ports) const {
    return column < ports ? all_ports[u64(first_port) + column] : first_own + (column - ports);
  }
};

struct Term {
  u32 column, coefficient;
};

template <class F>
struct Coefficient {
  F plain, montgomery;
};

// The coefficient table starts with 1, which needs no product.
constexpr u32 UNIT = 0;

// A vector held as packed bits, except at the places in `wide`. With no `wide`, all are in `values`.
// If `base_bits` is given, each of those is subtracted from the bit at its place.
template <class F>
struct Vector {
  const u32 *bits, *base_bits;
  const Members* wide;
  const F* values;

  INLINE void add_term(F& sum, u32 place, u32 coefficient, const Coefficient<F>* table) const {
    if (wide) {
      const Members group = wide[place / 32];
      if (!group.has(place % 32)) {
        const u32 word = bits[place / 32], base = base_bits ? base_bits[place / 32] : 0;
        if ((word ^ base) >> place % 32 & 1) {
          const F k = load(&table[coefficient].plain);
          sum = word >> place % 32 & 1 ? sum + k : sum - k;
        }
        return;
      }
      place = group.rank(place % 32);
    }
    const F value = load(values + place);
    sum = sum + (coefficient == UNIT ? value : value * load(&table[coefficient].montgomery));
  }
};

// One output of a matrix: the row of a template, in the block that places it.
template <class F>
class PlacedRow {
  Block block{};
  u64 row = 0;
  const u32* ports;
  const Coefficient<F>* table;

 public:
  // An output that no block covers is an empty row.
  INLINE PlacedRow(u64 output, const Block* blocks, u32 block_count, const u32* ports,
                   const Coefficient<F>* table)
      : ports(ports), table(table) {
    u32 after = 0;
    for (u32 end = block_count; after < end;) {
      const u32 middle = (after + end) / 2;
      blocks[middle].first_output <= output ? after = middle + 1 : end = middle;
    }
    if (after && output - blocks[after - 1].first_output < blocks[after - 1].rows) {
      block = blocks[after - 1];
      row = block.first_row + (output - block.first_output);
    }
  }

  // Makes this an empty row.
  INLINE void clear() { block.rows = 0; }

  // This row of the templates with these starts and terms, times the vector. On a GPU, `whole_warp` promises
  // that all 32 threads of the warp make this call.
  INLINE F times(const u32* starts, const Term* terms, const Vector<F>& vector, bool whole_warp) const {
    const u32 first = block.rows ? starts[row] : 0, end = block.rows ? starts[row + 1] : 0;
#ifdef ON_DEVICE
    if (whole_warp) return with_warp(first, end, terms, vector);
#endif
    return sum_terms(block, first, end, 1, terms, vector);
  }

 private:
  INLINE F sum_terms(const Block& of, u32 first, u32 end, u32 step, const Term* terms,
                     const Vector<F>& vector) const {
    F sum{};
    ROLLED for (u32 t = first; t < end; t += step)
      vector.add_term(sum, of.place(terms[t].column, ports), terms[t].coefficient, table);
    return sum;
  }

#ifdef ON_DEVICE
  // Each row that packs SHA-256's sums has over a thousand terms, and lies among rows of two or three. The
  // whole warp shares such a row, where it would otherwise wait for one thread.
  INLINE F with_warp(u32 first, u32 end, const Term* terms, const Vector<F>& vector) const {
    constexpr u32 LONGEST_ALONE = 128;
    const u32 lane = threadIdx.x % WARP;
    const bool is_long = end - first > LONGEST_ALONE;
    F sum = sum_terms(block, first, is_long ? first : end, 1, terms, vector);
    ROLLED for (u32 owners = __ballot_sync(WHOLE_WARP, is_long); owners; owners &= owners - 1) {
      const u32 owner = __ffs(owners) - 1;
      const auto owners_own = [=](u32 word) { return __shfl_sync(WHOLE_WARP, word, owner); };
      const Block shared{
          0, 0, 0, owners_own(block.first_port), owners_own(block.ports), owners_own(block.first_own)};
      const u32 shared_first = owners_own(first), shared_end = owners_own(end);
      F part = sum_terms(shared, shared_first + lane, shared_end, WARP, terms, vector);
      ROLLED for (u32 distance = 1; distance < WARP; distance *= 2) {
        F other;
        UNROLL for (int i = 0; i < F::LIMBS; i++)
          other.limb[i] = __shfl_sync(WHOLE_WARP, part.limb[i], lane ^ distance);
        part = part + other;
      }
      if (lane == owner) sum = part;
    }
    return sum;
  }
#endif
};

// out = (matrix · vector) ∘ times + plus, where either of the last two may be left out.
template <class F>
KERNEL void apply_matrix(u64 count, F* out, const Block* blocks, u32 block_count, const u32* ports,
                         const Coefficient<F>* table, const u32* starts, const Term* terms, const u32* bits,
                         const u32* base_bits, const Members* wide, const F* values, const F* times,
                         const F* plus) {
  each(count, [=](u64 i) {
    const PlacedRow<F> row(i, blocks, block_count, ports, table);
    F product = row.times(starts, terms, {bits, base_bits, wide, values}, is_in_whole_warp(i, count));
    if (times) product = product.to_montgomery() * load(times + i);
    out[i] = plus ? product + load(plus + i) : product;
  });
}

// The row of a domain that index i evaluates. A small circuit takes as long as its slowest warp, and long rows
// tend to lie together. So there a warp's rows are far apart, which in a large circuit would cost more in
// scattered reads than it gains.
INLINE u64 row_of(u64 i, u64 domain) {
#ifdef ON_DEVICE
  constexpr u32 LARGEST_SPREAD = 1 << 19, LARGEST_TILE = 8192;
  if (const u32 tile = least<u64>(domain, LARGEST_TILE);
      domain <= LARGEST_SPREAD && tile >= WARP && !(domain & (domain - 1))) {
    const u32 within = i & (tile - 1);
    return i - within + within % WARP * (tile / WARP) + within / WARP;
  }
#endif
  return i;
}

// a = A · vector and, if it is given, b = B · vector, for two matrices with the same blocks. If `is_nonzero`
// is given, it receives for each row whether either value is not zero.
template <class F>
KERNEL void evaluate_rows(u64 count, F* a, F* b, u8* is_nonzero, const Block* blocks, u32 block_count,
                          const u32* ports, const Coefficient<F>* table, const u32* a_starts,
                          const Term* a_terms, const u32* b_starts, const Term* b_terms, const u32* bits,
                          const u32* base_bits, const Members* wide, const F* values) {
  each(count, [=](u64 index) {
    const u64 i = row_of(index, count);
    const PlacedRow<F> row(i, blocks, block_count, ports, table);
    const Vector<F> vector{bits, base_bits, wide, values};
    const F of_a = row.times(a_starts, a_terms, vector, is_in_whole_warp(index, count));
    a[i] = of_a;
    if (!b && !is_nonzero) return;
    const F of_b = row.times(b_starts, b_terms, vector, is_in_whole_warp(index, count));
    if (b) b[i] = of_b;
    if (is_nonzero) is_nonzero[i] = !(of_a.is_zero() && of_b.is_zero());
  });
}
