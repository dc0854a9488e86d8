// Adds up the runs of msm.cuh in affine coordinates, with 6 products for an addition in place of 9.
//
// A thread has `depth` runs, and in each step adds one point to each of them. The divisions of a step share
// one inversion, by Montgomery's trick. So an addition is begun in one step, waits in memory, and is finished
// in the next, which visits the runs in the opposite order. That moves about 520 bytes for each G1 addition.
#pragma once

#include "msm.cuh"
#include "planes.cuh"

// A field element for each thread of a block.
template <class F>
struct PerThread : Planes<F, POINT_THREADS> {
  INLINE F operator*() const { return this->get(threadIdx.x); }
  INLINE void operator=(const F& value) { this->set(threadIdx.x, value); }
};

// For each thread, a point (x, y) to which a point at x + dx is still to be added.
template <class F>
class Additions {
  PerThread<F> x, y, dx;
  // The slope's numerator, times the denominator of every addition that was begun before it in its step.
  // If it and dx are zero, there is nothing to add. A tangent's is 3x², which is not zero: points with
  // x = 0 have order 3, and so are in no key.
  PerThread<F> numerator;

  INLINE void set_finished(const Affine<F>& a) { x = a.x, y = a.y, dx = F{}, numerator = F{}; }

 public:
  INLINE void begin(const Affine<F>& a, const Affine<F>& b, F& product) {
    if (a.is_identity()) return set_finished(b);
    if (b.is_identity()) return set_finished(a);
    F run = b.x - a.x, rise = b.y - a.y;
    x = a.x, y = a.y, dx = run;
    if (run.is_zero()) {
      if (!rise.is_zero()) return set_finished({});
      run = a.y + a.y;
      const F xx = a.x * a.x;
      rise = xx + xx + xx;
    }
    numerator = rise * product;
    product = product * run;
  }

  // `inverse` is that of the product up to this addition, and becomes that of the product before it.
  INLINE Affine<F> finish(F& inverse) const {
    F run = *dx;
    if (run.is_zero()) {
      if ((*numerator).is_zero()) return {*x, *y};
      run = *y + *y;
    }
    const F slope = *numerator * inverse;
    inverse = inverse * run;
    const F sum_x = slope.squared() - (*x + *x + *dx), product = slope * (*x - sum_x);
    return {sum_x, product - *y};
  }

  INLINE void start_copying(const Additions& from) {
    x.start_setting(threadIdx.x, from.x), y.start_setting(threadIdx.x, from.y);
    dx.start_setting(threadIdx.x, from.dx), numerator.start_setting(threadIdx.x, from.numerator);
  }
};

// A thread reads a whole sector of memory at a time.
struct alignas(32) EightEntries {
  u32 entry[8];
};

constexpr u32 START_WARPS = POINT_THREADS / WARP;

// Finds each run's first bucket, and writes its entries to `steps`, which has a row for each step. A run's
// length is a multiple of 8, and so is the room in `entries`. A block's warps share 32 runs and read
// neighbouring sectors together, since the cache would drop a line before one thread came back to it.
template <class = void>
__global__ void start_runs(u64, u32* steps, u32* run_buckets, u32* borders, const EightEntries* entries,
                           const u32* bounds, u32 buckets, u32 runs, u32 run) {
  const u32 i = blockIdx.x * WARP + threadIdx.x % WARP, warp = threadIdx.x / WARP;
  if (i >= runs) return;
  const u32 length = least(run, bounds[buckets] - i * run);
  for (u32 step = 8 * warp; step < length; step += 8 * START_WARPS) {
    const EightEntries eight = load(entries + (i * run + step) / 8);
    UNROLL for (int k = 0; k < 8; k++)
      steps[u64(step + k) * runs + i] = eight.entry[k];
  }
  if (warp != START_WARPS - 1) return;
  const u32 bucket = bucket_of(i * run, bounds, 0, buckets);
  run_buckets[i] = bucket, borders[i] = bounds[bucket + 1];
}

template <class F>
constexpr int AFFINE_BLOCKS = Sharing<F>::THREADS == 1 ? 4 : 3;

// The steps from `first_step` to `end_step`, of which there are run + 1 in all. Every block is whole.
// Each thread's next operands are copied to shared memory while it multiplies.
template <class F, class Share = typename Sharing<F>::Share>
__global__ void __launch_bounds__(POINT_THREADS, AFFINE_BLOCKS<F>)
    add_affine_runs(u64 threads, Point<F>* slots, u32* run_buckets, u32* borders, Additions<Share>* waiting,
                    PerThread<Share>* products, const Affine<F>* points, const u32* steps, const u32* bounds,
                    u32 buckets, u32 total, u32 runs, u32 run, u32 depth, u32 first_step, u32 end_step) {
  __shared__ Additions<Share> begun;
  __shared__ PerThread<Share> point_x, point_y;
  __shared__ u32 entry[POINT_THREADS], bucket[POINT_THREADS], border[POINT_THREADS];
  const u32 me = threadIdx.x;
  const u32 thread = sharing_index<F>(), stride = threads / Sharing<F>::THREADS;
  Share product = first_step ? *products[blockIdx.x] : Share::one();
  ROLLED for (u32 step = first_step; step < end_step && thread * run + step <= total; step++) {
    // The first step only loads a point, so the first additions are finished in the third.
    Share inverse = step > 1 ? product.inverse() : product;
    product = Share::one();
    const auto is_over = [=](u32 i) { return step == run || i * run + step == total; };
    const auto start_copying = [&](u32 level) {
      const u32 i = level * stride + thread;
      if (step) begun.start_copying(waiting[blockIdx.x * depth + level]);
      if (!is_over(i)) start_copy(entry[me], steps[u64(step) * runs + i]);
      start_copy(bucket[me], run_buckets[i]), start_copy(border[me], borders[i]);
    };
    // The last run may be shorter than the others.
    u32 turns = (least(runs, (total - step) / run + 1) + stride - 1 - thread) / stride;
    u32 level = step % 2 ? turns - 1 : 0;
    if (turns) start_copying(level);
    ROLLED while (turns--) {
      const u32 i = level * stride + thread, k = i * run + step;
      Additions<Share>& place = waiting[blockIdx.x * depth + level];
      finish_copies();
      if (!is_over(i)) {
        const Affine<F>& point = points[entry[me] & ~NEGATED];
        point_x.start_setting(me, *share_of(point.x)), point_y.start_setting(me, *share_of(point.y));
      }
      Affine<Share> sum = step ? begun.finish(inverse) : Affine<Share>{};
      finish_copies();
      if (is_over(i) || k == border[me]) {
        store_share(slots[bucket[me] + i], Point<Share>::of(sum));
        sum = {};
        if (!is_over(i)) {
          const u32 next = next_bucket(k, bounds, bucket[me], buckets);
          run_buckets[i] = next, borders[i] = bounds[next + 1];
        }
      }
      const bool is_negated = entry[me] & NEGATED;
      level += step % 2 ? -1 : 1;
      if (turns) start_copying(level);
      if (!is_over(i)) place.begin(sum, Affine<Share>{*point_x, *point_y}.negated_if(is_negated), product);
    }
  }
  products[blockIdx.x] = product;
  spare_the_multiplier<IDLE_PRODUCTS<F>>(slots);
}
