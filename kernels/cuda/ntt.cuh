// The NTT on the GPU, up to ten levels in each pass over memory. See butterfly.hpp.
#pragma once

#include "../butterfly.hpp"

constexpr u32 TILE_BITS = 10, NTT_THREADS = 256;

// Elements are stored as 16-byte parts in separate planes, which spreads them over the banks.
template <class F>
struct Tile {
  struct alignas(16) Part {
    u32 limb[4];
  };
  static constexpr int PARTS = sizeof(F) / sizeof(Part);
  Part planes[PARTS][1 << TILE_BITS];

  INLINE F get(u32 i) const {
    F value;
    UNROLL for (int p = 0; p < PARTS; p++) {
      const Part part = planes[p][i];
      UNROLL for (int k = 0; k < 4; k++)
        value.limb[4 * p + k] = part.limb[k];
    }
    return value;
  }

  INLINE void set(u32 i, const F& value) {
    UNROLL for (int p = 0; p < PARTS; p++)
      planes[p][i] = {
          {value.limb[4 * p], value.limb[4 * p + 1], value.limb[4 * p + 2], value.limb[4 * p + 3]}};
  }
};

// Does the levels that pair index bits `lowest` … `lowest + levels − 1`. A tile holds every value of
// those bits, and fills up with neighbours in memory, so that loads are as wide as they can be.
template <class F, bool Inverse>
__global__ void __launch_bounds__(NTT_THREADS, 4)
    ntt_pass(F* values, u32 bits, u32 root, const F* table, u32 table_bits, u32 lowest, u32 levels) {
  __shared__ Tile<F> tile;
  const u32 tile_bits = least(bits, TILE_BITS), size = 1u << tile_bits;
  const u32 near_bits = least(lowest, tile_bits - levels), gap_bits = lowest - near_bits;
  const u64 origin = u64(blockIdx.x >> gap_bits) << (tile_bits + gap_bits) |
                     u64(blockIdx.x & ((1u << gap_bits) - 1)) << near_bits;
  const auto place = [=](u32 i) {
    return origin | u64(i >> near_bits) << lowest | (i & ((1u << near_bits) - 1));
  };

  for (u32 i = threadIdx.x; i < size; i += NTT_THREADS) tile.set(i, load(values + place(i)));
  ROLLED for (u32 step = 0; step < levels; step++) {
    const u32 level = Inverse ? step : levels - 1 - step, bit = near_bits + level;
    const u64 first_node = (u64(root) << bits | origin) >> (lowest + level + 1);
    __syncthreads();
    ROLLED for (u32 pair = threadIdx.x; pair < size / 2; pair += NTT_THREADS) {
      const u32 i = pair + (pair >> bit << bit), j = i + (1u << bit);
      const F w = Twiddles<F>{table, table_bits}.template factor<Inverse>(first_node + (pair >> bit));
      F low = tile.get(i), high = tile.get(j);
      butterfly<Inverse>(low, high, w);
      tile.set(i, low);
      tile.set(j, high);
    }
  }
  __syncthreads();
  for (u32 i = threadIdx.x; i < size; i += NTT_THREADS) values[place(i)] = tile.get(i);
}
