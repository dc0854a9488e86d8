// Sums of points by bucket on the host, in affine coordinates with shared inversions.
#pragma once

#include <cstring>
#include <memory>
#include <utility>

#include "../point.hpp"
#include "lanes.hpp"

namespace cpu {

template <class F>
struct Pair {
  Affine<F> a, b;
};

// Sets b to a + b in each pair, for 6 products a pair and one inversion in all. With Tangent, a and b are
// the same point, and otherwise their x must differ. The count is a multiple of the lanes.
template <bool Tangent, class Lanes, class F, class V = typename Lanes::Value>
INLINE void add_pairs(Pair<F>* pairs, u32 count) {
  constexpr u32 STRIDE = sizeof(Pair<F>) / sizeof(F);
  const auto load = [](const F& first) -> decltype(auto) { return Lanes::load(&first, STRIDE); };
  const u32 groups = count / Lanes::WIDTH;
  const std::unique_ptr<V[]> before(new V[groups]);
  V product = V::one();
  for (u32 group = 0; group < groups; group++) {
    const auto& [a, b] = pairs[group * Lanes::WIDTH];
    before[group] = product;
    product = product * (Tangent ? load(a.y) + load(b.y) : load(b.x) - load(a.x));
  }
  V inverse = product.inverse();
  for (u32 group = groups; group--;) {
    auto& [a, b] = pairs[group * Lanes::WIDTH];
    const V &ax = load(a.x), &bx = load(b.x), &ay = load(a.y);
    const V over_run = inverse * before[group];
    inverse = inverse * (Tangent ? ay + ay : bx - ax);
    const V slope = (Tangent ? ax * (ax + ax + ax) : load(b.y) - ay) * over_run;
    const V x = slope.squared() - ax - bx;
    Lanes::store(&b.y, STRIDE, slope * (ax - x) - ay);
    Lanes::store(&b.x, STRIDE, x);
  }
}

// A bucket holds at most one point. A second takes it out, and the two wait in a batch of pairs, whose sums
// come back as new points. So nothing is sorted, and it costs the same however unevenly the buckets fill.
template <class F>
class Buckets {
  // The pairs stay in the second-level cache, and are enough to make their inversion cheap.
  static constexpr u32 BATCH = (1 << 18) / sizeof(Pair<F>) / MOST_LANES * MOST_LANES;

  std::unique_ptr<Affine<F>[]> held;
  std::vector<u8> is_held;
  // Pairs of equal points are rare, and need another formula.
  std::vector<Pair<F>> doubles;
  std::vector<u32> double_buckets;
  std::unique_ptr<Pair<F>[]> pairs{new Pair<F>[BATCH]};
  u32 pair_buckets[BATCH], waiting = 0;

 public:
  explicit Buckets(u32 count) : held(new Affine<F>[count]()), is_held(count) {}

  INLINE void expect(u32 bucket) const { prefetch(&held[bucket]); }

  INLINE void add(u32 bucket, const Affine<F>& point) {
    if (point.is_identity()) return;
    place(bucket, point);
    while (waiting + doubles.size() >= BATCH) add_waiting();
  }

  // Call it after the last `add` and before `sum`.
  void finish() {
    while (waiting + doubles.size()) add_waiting();
  }

  Affine<F> sum(u32 bucket) const { return is_held[bucket] ? held[bucket] : Affine<F>{}; }

 private:
  // Whether a bucket is full cannot be predicted, so both cases take the same steps.
  INLINE void place(u32 bucket, const Affine<F>& point) {
    Affine<F>& old = held[bucket];
    const bool was_held = is_held[bucket];
    is_held[bucket] = !was_held;
    if (!std::memcmp(&old.x, &point.x, sizeof(Limb)) && was_held && old.x == point.x) {
      // Opposite points cancel, and leave the bucket empty.
      if (old.y == point.y) doubles.push_back({old, old}), double_buckets.push_back(bucket);
      return;
    }
    Pair<F>& pair = pairs[waiting];
    Affine<F>* const places[] = {&old, &pair.b};
    // These points are not fresh results, so wide copies are quicker than an assignment's single limbs.
    const Affine<F> given = point;
    std::memcpy((void*)&pair.a, &old, sizeof old);
    std::memcpy((void*)places[was_held], &given, sizeof given);
    pair_buckets[waiting] = bucket;
    waiting += was_held;
  }

  template <bool Tangent>
  static void add_all(Pair<F>* all, u32 count) {
    if (!count) return;
    on_lanes<F>([=](auto lanes) {
      u32 padded = count;
      while (padded % lanes.WIDTH) all[padded++] = all[0];
      add_pairs<Tangent, decltype(lanes)>(all, padded);
    });
  }

  // Each sum makes at most one new pair, so none overwrites a sum that is still to be placed.
  OUTLINE void add_waiting() {
    std::vector<Pair<F>> doubled = std::exchange(doubles, {});
    const std::vector<u32> doubled_buckets = std::exchange(double_buckets, {});
    const u32 count = std::exchange(waiting, 0);
    add_all<false>(pairs.get(), count);
    for (u32 i = 0; i < count; i++) {
      if (i + AHEAD < count) expect(pair_buckets[i + AHEAD]);
      place(pair_buckets[i], pairs[i].b);
    }
    if (doubled.empty()) return;
    doubled.resize(doubled.size() + MOST_LANES);
    add_all<true>(doubled.data(), doubled_buckets.size());
    for (u32 i = 0; i < doubled_buckets.size(); i++) place(doubled_buckets[i], doubled[i].b);
  }

 public:
  // How many additions ahead `expect` should be called.
  static constexpr u32 AHEAD = 16;
};

}  // namespace cpu
