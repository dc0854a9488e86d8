// Kernels over vectors of plain scalars.
#pragma once

#include "digits.hpp"
#include "field.hpp"

// out[i] = low[i mod 2^low_bits] · high[i div 2^low_bits]: any table of powers, from two short ones.
template <class F>
KERNEL void outer_product(u64 count, F* out, const F* low, const F* high, u32 low_bits) {
  each(count, [=](u64 i) { out[i] = low[i & ((1ull << low_bits) - 1)] * high[i >> low_bits]; });
}

// out = a ∘ b.
template <class F>
KERNEL void multiply(u64 count, F* out, const F* a, const F* b) {
  each(count, [=](u64 i) { out[i] = load(a + i).to_montgomery() * load(b + i); });
}

// out = weights[0] · a + weights[1] · b, with the weights in Montgomery form.
template <class F>
KERNEL void combine(u64 count, F* out, const F* a, const F* b, const F* weights) {
  each(count, [=](u64 i) { out[i] = load(a + i) * weights[0] + load(b + i) * weights[1]; });
}

template <class F>
KERNEL void bit_reverse(u64 count, F* values, u32 bits) {
  each(count, [=](u64 i) {
    const u64 j = reversed(i, bits);
    if (i >= j) return;
    const F kept = load(values + i);
    values[i] = load(values + j);
    values[j] = kept;
  });
}

// Keeps the values at the members' places, in order.
template <class F>
KERNEL void keep_members(u64 count, F* out, const F* values, const Members* members) {
  each(count, [=](u64 i) {
    if (members[i / 32].has(i % 32)) out[members[i / 32].rank(i % 32)] = values[i];
  });
}

// For each member of `wanted`, in order, its position among `members` or ABSENT. Each has `count` words.
template <class F>
KERNEL void rank_places(u64 count, u32* ranks, const Members* wanted, const Members* members) {
  each(count, [=](u64 word) {
    const Members among = members[word];
    u32 next = wanted[word].before - wanted[0].before;
    ROLLED for (u32 left = wanted[word].mask; left; left &= left - 1)
      ranks[next++] = among.has(lowest_place(left)) ? among.rank(lowest_place(left)) : ABSENT;
  });
}

// Lowers *first to the first index where a and b differ. A b that is not given is zero.
template <class F>
KERNEL void first_difference(u64 count, const F* a, const F* b, u64* first) {
  each(count, [=](u64 i) {
    if (b ? !(a[i] == b[i]) : !a[i].is_zero()) lower_to(first, i);
  });
}
