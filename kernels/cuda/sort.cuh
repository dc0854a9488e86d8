// Lists the entries of an MSM or a subset sum in bucket order.
//
// An MSM's entries take two counting sorts: by range of 2^range_bits buckets, and then by bucket. In either,
// a block's entries fall into few enough bins to be counted and ordered in shared memory, so that global
// memory sees few atomic operations and few scattered writes.
#pragma once

#include "../digits.hpp"

constexpr u32 SORT_THREADS = 512, SORT_ITEMS = 8, SORT_TILE = SORT_THREADS * SORT_ITEMS;
constexpr u32 SORT_BINS = 2048, MOST_RANGES = 8192;

// Where this thread's `amount` of items begin, in a list that ends at *end. The whole warp must call it.
INLINE u32 append(u32* end, u32 amount) {
  const u32 lane = threadIdx.x % WARP;
  u32 through = amount;
  UNROLL for (u32 step = 1; step < WARP; step *= 2) {
    const u32 earlier = __shfl_sync(WHOLE_WARP, through, lane - step);
    if (lane >= step) through += earlier;
  }
  const u32 base = __shfl_sync(WHOLE_WARP, lane == WARP - 1 ? atomicAdd(end, through) : 0, WARP - 1);
  return base + through - amount;
}

// A block's share of some counters in global memory.
template <u32 Bins>
struct Histogram {
  static constexpr u32 EACH = Bins / SORT_THREADS;
  u32 bins[Bins];

  // This thread's bin number k.
  static INLINE u32 own(u32 k) { return k * SORT_THREADS + threadIdx.x; }

  INLINE void clear() {
    UNROLL for (u32 k = 0; k < EACH; k++)
      bins[own(k)] = 0;
    __syncthreads();
  }

  INLINE void add_to(u32* counters) const {
    __syncthreads();
    UNROLL for (u32 k = 0; k < EACH; k++)
      if (bins[own(k)]) atomicAdd(counters + own(k), bins[own(k)]);
  }
};

// This thread's item number k of its block's tile.
INLINE u64 tile_item(u32 k) { return u64(blockIdx.x) * SORT_TILE + k * SORT_THREADS + threadIdx.x; }

// An entry with its bucket, which is ABSENT if there is no entry.
struct alignas(8) Record {
  u32 bucket, entry;
};

// Writes a row of `digits` for each of `taken` windows from `first_window`, with each digit's bucket and
// sign, and counts the ranges.
template <class = void>
__global__ void __launch_bounds__(SORT_THREADS)
    count_ranges(u64 count, u32* counters, u32* digits, const u32* scalars, const u32* index,
                 u32 first_window, u32 taken, u32 windows, u32 bucket_bits, u32 range_bits) {
  __shared__ Histogram<MOST_RANGES> ranges;
  ranges.clear();
  ROLLED for (u32 k = 0; k < SORT_ITEMS && tile_item(k) < count; k++) {
    const u64 i = tile_item(k);
    const bool has_point = !index || index[i] != ABSENT;
    for (u32 window = 0; window < taken; window++) {
      const int digit =
          has_point ? signed_digit(scalars + i * SCALAR_WORDS, first_window + window, windows) : 0;
      const u32 bucket = (window << bucket_bits) + magnitude(digit) - 1;
      if (digit) atomicAdd(ranges.bins + (bucket >> range_bits), 1);
      digits[window * count + i] = digit ? bucket | (digit < 0 ? NEGATED : 0) : ABSENT;
    }
  }
  ranges.add_to(counters);
}

// Gives each of a block's records a place, from the counter of its bucket over 2^shift, and calls
// write(place, record). A record beyond the SORT_BINS counters from `first_bin` takes its own global atomic.
template <class Write>
INLINE void distribute(const Record (&records)[SORT_ITEMS], u32* counters, u32 shift, u32 first_bin,
                       Write write) {
  using Bins = Histogram<SORT_BINS>;
  __shared__ Bins histogram;
  __shared__ Record ordered[SORT_TILE];
  __shared__ u32 ordered_count;
  const auto bin_of = [=](Record record) { return (record.bucket >> shift) - first_bin; };
  if (!threadIdx.x) ordered_count = 0;
  histogram.clear();

  u32 ranks[SORT_ITEMS];
  UNROLL for (u32 k = 0; k < SORT_ITEMS; k++) {
    if (bin_of(records[k]) < SORT_BINS)
      ranks[k] = atomicAdd(histogram.bins + bin_of(records[k]), 1);
    else if (records[k].bucket != ABSENT)
      write(atomicAdd(counters + (records[k].bucket >> shift), 1), records[k]);
  }
  __syncthreads();

  // Each bin gets its start in `ordered`, and later the distance from there to its start in global memory.
  u32 sizes[Bins::EACH], starts[Bins::EACH], total = 0;
  UNROLL for (u32 k = 0; k < Bins::EACH; k++) {
    total += sizes[k] = histogram.bins[Bins::own(k)];
    starts[k] = sizes[k] ? atomicAdd(counters + first_bin + Bins::own(k), sizes[k]) : 0;
  }
  u32 at = append(&ordered_count, total);
  UNROLL for (u32 k = 0; k < Bins::EACH; k++)
    histogram.bins[Bins::own(k)] = at, at += sizes[k];
  __syncthreads();
  UNROLL for (u32 k = 0; k < SORT_ITEMS; k++)
    if (bin_of(records[k]) < SORT_BINS) ordered[histogram.bins[bin_of(records[k])] + ranks[k]] = records[k];
  __syncthreads();
  UNROLL for (u32 k = 0; k < Bins::EACH; k++)
    histogram.bins[Bins::own(k)] = starts[k] - histogram.bins[Bins::own(k)];
  __syncthreads();
  for (u32 i = threadIdx.x; i < ordered_count; i += SORT_THREADS)
    write(i + histogram.bins[bin_of(ordered[i])], ordered[i]);
}

// Turns `counters` from the ranges' starts into their ends. There is a row of blocks for each window.
template <class = void>
__global__ void __launch_bounds__(SORT_THREADS, 2)
    place_in_ranges(u64 count, u32* counters, Record* out, const u32* digits, const u32* index,
                    u32 bucket_bits, u32 range_bits) {
  Record records[SORT_ITEMS];
  UNROLL for (u32 k = 0; k < SORT_ITEMS; k++) {
    const u64 i = tile_item(k);
    const u32 digit = i < count ? digits[blockIdx.y * count + i] : ABSENT;
    const u32 point = index && i < count ? index[i] : u32(i);
    records[k] = {digit == ABSENT ? ABSENT : digit & ~NEGATED, point | (digit & NEGATED)};
  }
  distribute(records, counters, range_bits, blockIdx.y << (bucket_bits - range_bits),
             [=](u32 place, Record record) { out[place] = record; });
}

// Loads the block's tile of the records, which are in order of range, and gives its first range's first
// bucket.
INLINE u32 load_tile(Record (&tile)[SORT_ITEMS], const Record* records, u32 total, u32 range_bits) {
  UNROLL for (u32 k = 0; k < SORT_ITEMS; k++)
    tile[k] = tile_item(k) < total ? records[tile_item(k)] : Record{ABSENT, 0};
  return records[u64(blockIdx.x) * SORT_TILE].bucket >> range_bits << range_bits;
}

template <class = void>
__global__ void __launch_bounds__(SORT_THREADS)
    count_buckets(u64, u32* counters, const Record* records, const u32* total, u32 range_bits) {
  __shared__ Histogram<SORT_BINS> buckets;
  if (u64(blockIdx.x) * SORT_TILE >= *total) return;
  Record tile[SORT_ITEMS];
  const u32 first = load_tile(tile, records, *total, range_bits);
  buckets.clear();
  UNROLL for (const Record& record : tile) {
    if (record.bucket - first < SORT_BINS)
      atomicAdd(buckets.bins + (record.bucket - first), 1);
    else if (record.bucket != ABSENT)
      atomicAdd(counters + record.bucket, 1);
  }
  buckets.add_to(counters + first);
}

// Turns `counters` from the buckets' starts into their ends.
template <class = void>
__global__ void __launch_bounds__(SORT_THREADS, 2)
    place_in_buckets(u64, u32* counters, u32* entries, const Record* records, const u32* total,
                     u32 range_bits) {
  if (u64(blockIdx.x) * SORT_TILE >= *total) return;
  Record tile[SORT_ITEMS];
  const u32 first = load_tile(tile, records, *total, range_bits);
  distribute(tile, counters, 0, first, [=](u32 place, Record record) { entries[place] = record.entry; });
}

// Lists the points of the members whose bit differs from the base's, as one bucket that ends at *end.
// Those whose bit is set in the base are to be subtracted. With no `base_bits`, the base is zero.
template <class = void>
__global__ void list_subset(u64 words, u32* end, u32* entries, const u32* bits, const u32* base_bits,
                            const Members* members) {
  const u64 word = thread_index();
  const Members group = word < words ? members[word] : Members{};
  const u32 negated = word < words && base_bits ? base_bits[word] : 0;
  u32 set = word < words ? (bits[word] ^ negated) & group.mask : 0;
  for (u32 at = append(end, count_ones(set)); set; set &= set - 1) {
    const u32 place = trailing_zeros(set);
    entries[at++] = group.rank(place) | (negated >> place & 1 ? NEGATED : 0);
  }
}
