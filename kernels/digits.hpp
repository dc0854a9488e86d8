// Scalars as signed digits, and what an MSM sorts by them.
#pragma once

#include "platform.hpp"

constexpr u32 SCALAR_BITS = 256, SCALAR_WORDS = SCALAR_BITS / 32;

// An entry is a point's index, with the top bit set if the point is to be subtracted.
constexpr u32 NEGATED = 1u << 31;

// In a table from scalars to points: this scalar has no point.
constexpr u32 ABSENT = ~0u;

// Windows differ in width by at most one bit. A short last one would crowd a few buckets.
INLINE u32 window_start(u32 window, u32 windows) { return window * SCALAR_BITS / windows; }

// Booth's recoding of a scalar below 2^255: |digit| ≤ 2^(width − 1), with no carry between windows.
INLINE int signed_digit(const u32* scalar, u32 window, u32 windows) {
  const u32 start = window_start(window, windows), width = window_start(window + 1, windows) - start;
  u64 bits = u64(scalar[0]) << 1;
  if (start) {
    const u32 word = (start - 1) / 32;
    bits = (scalar[word] | (word + 1 < SCALAR_WORDS ? u64(scalar[word + 1]) << 32 : 0)) >> (start - 1) % 32;
  }
  bits &= (2ull << width) - 1;
  return int((bits + 1) >> 1) - int(bits >> width << width);
}

INLINE u32 magnitude(int digit) { return digit < 0 ? -digit : digit; }

// The place of the lowest bit of a mask that is not zero.
INLINE u32 lowest_place(u32 mask) { return count_ones(~mask & (mask - 1)); }

// 32 wires of a set: which are members, and how many members come before them.
struct Members {
  u32 mask, before;

  INLINE bool has(u32 place) const { return mask >> place & 1; }
  INLINE u32 rank(u32 place) const { return before + count_ones(mask & ((1u << place) - 1)); }
};
