// Adds up sorted entries on the GPU.
//
// Every thread takes a run of the same length, wherever the buckets' borders fall, so skewed scalars
// cost no more than uniform ones. Thread t leaves its part of bucket b in slots[b + t], which no other
// pair shares. Bucket b holds the entries from bounds[b] to bounds[b + 1].
#pragma once

#include "../digits.hpp"
#include "../point.hpp"
#include "paired.cuh"

constexpr u32 POINT_THREADS = 128;

// Blocks for each multiprocessor. G2 needs every register that a thread may have.
template <class F>
constexpr int POINT_BLOCKS = sizeof(F) <= 48 ? 3 : 2;

// For `spare_the_multiplier`: enough to outnumber the other instructions of a kernel that adds points.
template <class F>
constexpr int IDLE_PRODUCTS = Sharing<F>::THREADS == 1 ? 1000 : 4000;

INLINE u32 bucket_of(u32 entry, const u32* bounds, u32 first, u32 buckets) {
  while (first + 1 < buckets) {
    const u32 middle = (first + buckets) / 2;
    bounds[middle] <= entry ? first = middle : buckets = middle;
  }
  return first;
}

// The bucket of the entry at which `bucket` ends.
INLINE u32 next_bucket(u32 entry, const u32* bounds, u32 bucket, u32 buckets) {
  return bounds[bucket + 2] > entry ? bucket + 1 : bucket_of(entry, bounds, bucket, buckets);
}

template <class F>
INLINE Affine<typename Sharing<F>::Share> load_entry(const Affine<F>* points, u32 entry) {
  return load_share(points[entry & ~NEGATED]).negated_if(entry & NEGATED);
}

// *length = the least with which so many runs hold every entry, or `shortest` if that is more. Only the card
// knows how many digits are not zero, and a witness of small numbers has few.
template <class = void>
__global__ void cut_runs(u64 count, u32* length, const u32* entries, u32 runs, u32 shortest) {
  if (thread_index() >= count) return;
  const u32 needed = (u64(*entries) + runs - 1) / runs;
  *length = needed > shortest ? needed : shortest;
}

template <class F>
__global__ void __launch_bounds__(POINT_THREADS, POINT_BLOCKS<F>)
    add_runs(u64 threads, Point<F>* slots, u32* last_buckets, const Affine<F>* points, const u32* entries,
             const u32* bounds, u32 buckets, const u32* length) {
  if (thread_index() >= threads) return;
  const u32 run = *length;
  const u64 thread = sharing_index<F>();
  const u32 end = least<u64>((thread + 1) * run, bounds[buckets]);
  if (thread * run >= end) {
    last_buckets[thread] = ABSENT;
    return;
  }
  u32 bucket = bucket_of(thread * run, bounds, 0, buckets), border = bounds[bucket + 1];
  Point<typename Sharing<F>::Share> sum{};
  u32 next = entries[thread * run];
  ROLLED for (u32 k = thread * run; k < end; k++) {
    if (k == border) {
      store_share(slots[bucket + thread], sum);
      sum.zz = {};
      bucket = next_bucket(k, bounds, bucket, buckets);
      border = bounds[bucket + 1];
    }
    const u32 entry = next;
    if (k + 1 < end) next = entries[k + 1];
    sum.add(load_entry(points, entry));
  }
  store_share(slots[bucket + thread], sum);
  last_buckets[thread] = bucket;
  spare_the_multiplier<IDLE_PRODUCTS<F>>(slots);
}

// The kernels below add whole points, and need every register that a thread may have.
constexpr int SUM_BLOCKS = 2;

// One level of the tree that adds a bucket's parts into its first, `fan` parts `stride` apart at a time.
// A part that takes in others is never the bucket's last, so it ends some thread's run. A bucket with no more
// than `few` parts is left as it is. A lone bucket's parts begin at the first run, so there the runs that
// take in others are known, and only those get a thread.
template <class F>
__global__ void __launch_bounds__(POINT_THREADS, SUM_BLOCKS)
    merge_runs(u64 threads, Point<F>* slots, const u32* last_buckets, const u32* bounds, const u32* length,
               u32 few, u32 stride, u32 fan, u32 runs_a_thread) {
  const u32 thread = sharing_index<F>() * runs_a_thread, run = *length;
  if (thread_index() >= threads || last_buckets[thread] == ABSENT) return;
  const u32 bucket = last_buckets[thread], first = bounds[bucket] / run,
            last = (bounds[bucket + 1] - 1) / run;
  if (last - first < few || (thread - first) % (stride * fan) || thread + stride > last) return;
  auto sum = load_share(slots[bucket + thread]);
  ROLLED for (u32 other = thread + stride; other < thread + stride * fan && other <= last; other += stride)
    sum.add(load_share(slots[bucket + other]));
  store_share(slots[bucket + thread], sum);
}

// A group of n consecutive buckets B_0, B_1, …, as Σ (j + 1) · B_j and n · Σ B_j.
template <class F>
struct Group {
  Point<F> weighted, scaled;
};

template <class F>
INLINE Point<F> times_power_of_two(Point<F> point, u32 bits) {
  ROLLED while (bits--)
    point = Point<F>::twice(point);
  return point;
}

template <class F>
__global__ void __launch_bounds__(POINT_THREADS, SUM_BLOCKS)
    group_buckets(u64 threads, Group<F>* groups, const Point<F>* slots, const u32* bounds, const u32* length,
                  u32 few, u32 size_bits) {
  if (thread_index() >= threads) return;
  const u32 group = sharing_index<F>(), run = *length;
  Point<typename Sharing<F>::Share> running{}, weighted{};
  ROLLED for (u32 bucket = (group + 1) << size_bits; bucket-- > group << size_bits;) {
    if (bounds[bucket] < bounds[bucket + 1]) {
      const u32 first = bounds[bucket] / run, last = (bounds[bucket + 1] - 1) / run;
      ROLLED for (u32 part = first; part <= (last - first < few ? last : first); part++)
        running.add(load_share(slots[bucket + part]));
    }
    weighted.add(running);
  }
  store_share(groups[group].weighted, weighted);
  store_share(groups[group].scaled, times_power_of_two(running, size_bits));
}

// Joins neighbouring groups in pairs. These levels have few threads, each with a long chain of
// additions, so the two results are computed by different blocks at once.
template <class F>
__global__ void __launch_bounds__(POINT_THREADS, SUM_BLOCKS)
    join_groups(u64 threads, Group<F>* out, const Group<F>* groups) {
  if (thread_index() >= threads) return;
  const u32 i = sharing_index<F>();
  const Group<F>&low = groups[2 * i], &high = groups[2 * i + 1];
  auto sum = load_share(high.scaled);
  if (blockIdx.y) {
    sum.add(load_share(low.scaled));
    store_share(out[i].scaled, times_power_of_two(sum, 1));
  } else {
    sum.add(load_share(low.weighted)), sum.add(load_share(high.weighted));
    store_share(out[i].weighted, sum);
  }
}
