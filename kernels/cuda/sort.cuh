// Lists the entries of an MSM or a subset sum in bucket order.
#pragma once

#include "../digits.hpp"

constexpr u32 WHOLE_WARP = ~0u, WARP = 32;

// Takes one ticket from counters[bucket]; every lane must call it. Lanes that share the first
// lane's bucket take theirs together, or equal scalars would queue at one address.
INLINE u32 take_ticket(u32* counters, u32 bucket) {
  const u32 lane = threadIdx.x % WARP;
  const bool with_first = bucket == __shfl_sync(WHOLE_WARP, bucket, 0);
  const Members together{__ballot_sync(WHOLE_WARP, with_first), 0};
  u32 ticket = 0;
  if (bucket != ABSENT && (!lane || !with_first))
    ticket = atomicAdd(counters + bucket, lane ? 1 : count_ones(together.mask));
  const u32 first = __shfl_sync(WHOLE_WARP, ticket, 0);
  return with_first ? first + together.rank(lane) : ticket;
}

// A counting sort over the windows from `first_window`, one for each blockIdx.y. The first run counts
// into `counters`. With those turned into the buckets' starts, the second places the entries and
// leaves the buckets' ends.
template <bool Place>
__global__ void sort_digits(u64 count, u32* counters, u32* entries, const u32* scalars, const u32* index,
                            u32 first_window, u32 windows, u32 bucket_bits) {
  const u64 i = thread_index();
  const u32 point = i >= count ? ABSENT : index ? index[i] : u32(i);
  const int digit =
      point == ABSENT ? 0 : signed_digit(scalars + i * SCALAR_WORDS, first_window + blockIdx.y, windows);
  const u32 ticket =
      take_ticket(counters, digit ? (blockIdx.y << bucket_bits) + magnitude(digit) - 1 : ABSENT);
  if (Place && digit) entries[ticket] = point | (digit < 0 ? NEGATED : 0);
}

// Lists the points of the members whose bit is set, as one bucket that ends at *end.
template <class = void>
__global__ void list_subset(u64 words, u32* end, u32* entries, const u32* bits, const Members* members) {
  const u64 word = thread_index();
  const u32 lane = threadIdx.x % WARP;
  const Members group = word < words ? members[word] : Members{};
  u32 set = word < words ? bits[word] & group.mask : 0;
  u32 through = count_ones(set);
  for (u32 step = 1; step < WARP; step *= 2) {
    const u32 earlier = __shfl_sync(WHOLE_WARP, through, lane - step);
    if (lane >= step) through += earlier;
  }
  const u32 base = __shfl_sync(WHOLE_WARP, lane == WARP - 1 ? atomicAdd(end, through) : 0, WARP - 1);
  for (u32 at = base + through - count_ones(set); set; set &= set - 1)
    entries[at++] = group.rank(__ffs(set) - 1);
}
