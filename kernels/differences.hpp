// The scalars of a prepared key's h query, for the rows that differ from the base. See docs/architecture.md.
#pragma once

#include "matrix.hpp"

// Packs `total` flags, each 0 or 1, into `count` masks of 32, and counts the flags of each.
template <class F>
KERNEL void pack_flags(u64 count, u32* masks, u32* counts, const u8* flags, u64 total) {
  each(count, [=](u64 word) {
    u32 mask = 0;
    for (u32 k = 0; k < 32 && 32 * word + k < total; k++) mask |= u32(flags[32 * word + k]) << k;
    masks[word] = mask;
    counts[word] = count_ones(mask);
  });
}

// Lists the rows in `count` masks, numbered from the first mask's. ends[word] counts the rows up to that
// word's end, and may start from any number.
template <class F>
KERNEL void list_rows(u64 count, u32* index, const u32* masks, const u32* ends) {
  each(count, [=](u64 word) {
    u32 next = ends[word] - count_ones(masks[word]) - (ends[0] - count_ones(masks[0]));
    ROLLED for (u32 left = masks[word]; left; left &= left - 1)
      index[next++] = 32 * word + lowest_place(left);
  });
}

// For each row in `masks`, appends (da · b + db · a) · *scale / R² to `out`. The derivatives, masks and ends
// all begin at row `first`. The derivatives have overwritten a and b, which are evaluated again, since
// keeping them would take two more vectors.
template <class F>
KERNEL void cross_rows(u64 count, F* out, u64 first, const F* da, const F* db, const u32* masks,
                       const u32* ends, const F* scale, const Block* blocks, u32 block_count,
                       const u32* ports, const Coefficient<F>* table, const u32* a_starts,
                       const Term* a_terms, const u32* b_starts, const Term* b_terms, const u32* bits,
                       const u32* base_bits, const Members* wide, const F* values) {
  each(count, [=](u64 i) {
    const u32 from_here = masks[i / 32] >> i % 32;
    PlacedRow<F> row(first + i, blocks, block_count, ports, table);
    // The thread of a row that is left out still helps with the long rows of its warp.
    if (!(from_here & 1)) row.clear();
    const Vector<F> vector{bits, base_bits, wide, values};
    const F a = row.times(a_starts, a_terms, vector, is_in_whole_warp(i, count));
    const F b = row.times(b_starts, b_terms, vector, is_in_whole_warp(i, count));
    if (!(from_here & 1)) return;
    const u32 rank = ends[i / 32] - count_ones(from_here) - (ends[0] - count_ones(masks[0]));
    out[rank] = (load(da + i) * b + load(db + i) * a) * load(scale);
  });
}
