// An array of field elements that a warp reads and writes at full speed.
#pragma once

#include "prefetch.cuh"

// Elements are stored as 16-byte parts in separate planes. That spreads them over the banks of shared memory,
// and makes a warp's access to global memory contiguous.
template <class F, u32 Size>
struct Planes {
  struct alignas(16) Part {
    u32 word[4];
  };
  static constexpr int PARTS = sizeof(F) / sizeof(Part);
  union Parted {
    F value;
    Part parts[PARTS];
  };
  Part planes[PARTS][Size];

  INLINE F get(u32 i) const {
    Parted parted;
    UNROLL for (int p = 0; p < PARTS; p++)
      parted.parts[p] = load(&planes[p][i]);
    return parted.value;
  }

  INLINE void set(u32 i, const F& value) {
    const Parted parted{value};
    UNROLL for (int p = 0; p < PARTS; p++)
      planes[p][i] = parted.parts[p];
  }

  // For planes in shared memory. See `start_copy`.
  INLINE void start_setting(u32 i, const F& value) {
    UNROLL for (int p = 0; p < PARTS; p++)
      start_copy(planes[p][i], ((const Part*)&value)[p]);
  }

  INLINE void start_setting(u32 i, const Planes& from) {
    UNROLL for (int p = 0; p < PARTS; p++)
      start_copy(planes[p][i], from.planes[p][i]);
  }
};
