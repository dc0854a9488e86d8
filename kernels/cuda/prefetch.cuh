// Copies from global to shared memory that a thread need not wait for.
//
// A load into registers cannot stay on its way during a call of the field product, and a prefetch into the
// cache was measured not to hide the wait for a point.
#pragma once

#include "../platform.hpp"

// Cards before compute capability 8.0 have no such copies, and wait at once.
#if __CUDA_ARCH__ >= 800
template <class T>
INLINE void start_copy(T& shared, const T& global) {
  const u32 to = __cvta_generic_to_shared(&shared);
  if constexpr (sizeof(T) == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(&global) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(&global), "n"(sizeof(T))
                 : "memory");
}

// Waits for all of this thread's copies.
INLINE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#else
template <class T>
INLINE void start_copy(T& shared, const T& global) {
  shared = global;
}

INLINE void finish_copies() {}
#endif
