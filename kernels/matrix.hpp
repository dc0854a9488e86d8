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
template <class F>
struct Vector {
  const u32* bits;
  const Members* wide;
  const F* values;

  INLINE void add_term(F& sum, u32 place, u32 coefficient, const Coefficient<F>* table) const {
    if (wide) {
      const Members group = wide[place / 32];
      if (!group.has(place % 32)) {
        if (bits[place / 32] >> place % 32 & 1) sum = sum + load(&table[coefficient].plain);
        return;
      }
      place = group.rank(place % 32);
    }
    const F value = load(values + place);
    sum = sum + (coefficient == UNIT ? value : value * load(&table[coefficient].montgomery));
  }
};

// out = matrix · vector, added to `plus` if that is given. Rows that no block covers are empty.
template <class F>
KERNEL void apply_matrix(u64 count, F* out, const Block* blocks, u32 block_count, const u32* ports,
                         const u32* starts, const Term* terms, const Coefficient<F>* table, const u32* bits,
                         const Members* wide, const F* values, const F* plus) {
  each(count, [=](u64 i) {
    u32 after = 0;
    for (u32 end = block_count; after < end;) {
      const u32 middle = (after + end) / 2;
      blocks[middle].first_output <= i ? after = middle + 1 : end = middle;
    }
    F sum = plus ? load(plus + i) : F{};
    if (after && i - blocks[after - 1].first_output < blocks[after - 1].rows) {
      const Block block = blocks[after - 1];
      const Vector<F> vector{bits, wide, values};
      const u64 row = block.first_row + (i - block.first_output);
      for (u32 t = starts[row], end = starts[row + 1]; t < end; t++)
        vector.add_term(sum, block.place(terms[t].column, ports), terms[t].coefficient, table);
    }
    out[i] = sum;
  });
}
