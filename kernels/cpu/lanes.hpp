// Lets an algorithm be written once, for one field element at a time or for eight.
//
// A kind of lanes has a `Value` with the field's operations, which holds WIDTH elements. `load` and `store`
// move elements that lie `stride` elements apart.
#pragma once

#include "avx2.hpp"
#include "ifma.hpp"

namespace cpu {

constexpr u32 MOST_LANES = 8;

template <class F>
struct OneLane {
  using Value = F;
  static constexpr u32 WIDTH = 1;

  static INLINE const F& broadcast(const F& value) { return value; }
  static INLINE const F& load(const F* first, u64) { return *first; }
  static INLINE void store(F* first, u64, const F& value) { *first = value; }
};

// Calls `work` with the widest lanes that the processor has.
template <class F, class Work>
INLINE void on_lanes(Work work) {
#ifdef CUZK_X86
  if (instructions >= Instructions::IFMA) return ifma::on_lanes<F>(work);
  if (instructions >= Instructions::AVX2) return avx2::on_lanes<F>(work);
#endif
  work(OneLane<F>{});
}

// As `on_lanes`, but with one lane unless `count` elements would fill the widest.
template <class F, class Work>
INLINE void on_lanes_that_divide(u64 count, Work work) {
  count % MOST_LANES ? work(OneLane<F>{}) : on_lanes<F>(work);
}

}  // namespace cpu
