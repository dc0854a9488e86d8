// Many doublings of one point. They are most of the time of a short MSM, and of joining any MSM's windows.
#pragma once

#include "../point.hpp"
#include "four.hpp"

namespace cpu {

#ifdef CUZK_X86
template <class F>
constexpr bool IS_QUADRATIC = false;
template <class F>
constexpr bool IS_QUADRATIC<Quadratic<F>> = true;

// The nine products of `Point::twice` in three steps, since those of a step need none of each other.
template <class Fq>
IFMA_OUTLINE void double_on_lanes(Point<Quadratic<Fq>>& point, u32 times) {
  using V = ifma::Four<Fq>;
  Quadratic<Fq> values[] = {point.x, point.y, point.zz, point.zzz};
  const V given = V::load(values, 1);
  V x = given[0], y = given[1], zz = given[2], zzz = given[3];
  while (times--) {
    const V u = y + y, first = V::of(u, x).squared(), v = first[0], xx = first[1], m = xx + xx + xx;
    const V second = V::of(u, x, m, zz) * V::of(v, v, m, v), w = second[0], s = second[1];
    x = second[2] - s - s, zz = second[3];
    const V third = V::of(s - x, y, zzz) * V::of(m, w);
    y = third[0] - third[1], zzz = third[2];
  }
  V::of(x, y, zz, zzz).parts.store((Fq*)values, 1);
  point = {values[0], values[1], values[2], values[3]};
}
#endif

template <class F>
void double_repeatedly(Point<F>& point, u32 times) {
  if (point.is_identity()) return;
#ifdef CUZK_X86
  // In G1, a step on the lanes takes as long as its few products do one after another.
  if constexpr (IS_QUADRATIC<F>)
    if (instructions >= Instructions::IFMA) return double_on_lanes(point, times);
#endif
  while (times--) point = Point<F>::twice(point);
}

}  // namespace cpu
