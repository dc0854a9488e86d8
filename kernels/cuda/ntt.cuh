// The NTT on the GPU, up to ten levels in each pass over memory. See butterfly.hpp.
#pragma once

#include "../butterfly.hpp"
#include "planes.cuh"

constexpr u32 TILE_BITS = 10, NTT_THREADS = 256;

template <class F>
using Tile = Planes<F, 1 << TILE_BITS>;

// One block's share of the levels that pair index bits `lowest` … `lowest + levels − 1`. A tile holds every
// value of those bits, and fills up with neighbours in memory, so that loads are as wide as they can be.
template <class F>
struct Pass {
  Tile<F>& tile;
  u32 bits, lowest, levels, size, near_bits;
  u64 origin;

  INLINE Pass(Tile<F>& tile, u32 bits, u32 lowest, u32 levels)
      : tile(tile), bits(bits), lowest(lowest), levels(levels) {
    const u32 tile_bits = least(bits, TILE_BITS);
    size = 1u << tile_bits;
    near_bits = least(lowest, tile_bits - levels);
    const u32 gap_bits = lowest - near_bits;
    origin = u64(blockIdx.x >> gap_bits) << (tile_bits + gap_bits) | u64(blockIdx.x & ((1u << gap_bits) - 1))
                                                                         << near_bits;
  }

  // Where the tile's element i is in the whole vector.
  INLINE u64 place(u32 i) const {
    return origin | u64(i >> near_bits) << lowest | (i & ((1u << near_bits) - 1));
  }

  INLINE void read(const F* values) const {
    for (u32 i = threadIdx.x; i < size; i += NTT_THREADS) tile.set(i, load(values + place(i)));
    __syncthreads();
  }

  INLINE void write(F* values) const {
    for (u32 i = threadIdx.x; i < size; i += NTT_THREADS) values[place(i)] = tile.get(i);
  }

  template <bool Inverse>
  INLINE void transform(u32 root, Twiddles<F> twiddles) const {
    ROLLED for (u32 step = 0; step < levels; step++) {
      const u32 level = Inverse ? step : levels - 1 - step, bit = near_bits + level;
      const u32 first_node = (u64(root) << bits | origin) >> (lowest + level + 1);
      UNROLL for (u32 turn = 0; turn < (1 << TILE_BITS) / 2 / NTT_THREADS; turn++) {
        const u32 pair = turn * NTT_THREADS + threadIdx.x;
        if (pair >= size / 2) break;
        const u32 i = pair + (pair >> bit << bit), j = i + (1u << bit);
        const u32 node = first_node + (pair >> bit);
        const F w = twiddles.template factor<Inverse>(node);
        F low = tile.get(i), high = tile.get(j);
        node ? butterfly<Inverse>(low, high, w) : first_butterfly(low, high);
        tile.set(i, low);
        tile.set(j, high);
      }
      __syncthreads();
    }
  }
};

template <class F, bool Inverse>
__global__ void __launch_bounds__(NTT_THREADS, 4)
    ntt_pass(F* values, u32 bits, u32 root, const F* table, u32 table_bits, u32 lowest, u32 levels) {
  __shared__ Tile<F> tile;
  const Pass<F> pass(tile, bits, lowest, levels);
  pass.read(values);
  pass.template transform<Inverse>(root, {table, table_bits});
  pass.write(values);
  spare_the_multiplier<1000>(values);
}

// The middle of a derivative, in one pass over memory: the last levels of the forward transform, the
// products with the degrees, and the first levels of the inverse.
template <class F>
__global__ void __launch_bounds__(NTT_THREADS, 4)
    derivative_pass(F* values, u32 bits, u32 transposed, const F* table, u32 table_bits, u32 levels) {
  __shared__ Tile<F> tile;
  const Pass<F> pass(tile, bits, 0, levels);
  pass.read(values);
  pass.template transform<false>(0, {table, table_bits});
  ROLLED for (u32 i = threadIdx.x; i < pass.size; i += NTT_THREADS)
    tile.set(i, times_degree(tile.get(i), pass.place(i), bits, transposed));
  __syncthreads();
  pass.template transform<true>(0, {table, table_bits});
  pass.write(values);
  spare_the_multiplier<1000>(values);
}
