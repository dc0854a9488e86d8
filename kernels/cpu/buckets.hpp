// Sums of points by bucket on the host, in affine coordinates with shared inversions.
#pragma once

#include "../digits.hpp"
#include "../point.hpp"

namespace cpu {

// Takes points in bucket order. Neighbours in one bucket are added pairwise, round after round, at
// 6 products a pair instead of 10, however unevenly the buckets are filled.
template <class F>
class Buckets {
  static constexpr u32 SLAB = 8192;         // stays in the second-level cache
  static constexpr u32 FEWEST_PAIRS = 160;  // below this, an inversion costs more than it saves

  std::vector<Affine<F>> points;
  std::vector<u32> keys, pairs;
  std::vector<F> products;
  std::vector<Point<F>> sums;

 public:
  explicit Buckets(u32 count) : sums(count) {}

  void add(u32 bucket, const Affine<F>& point) {
    if (point.is_identity()) return;
    points.push_back(point);
    keys.push_back(bucket);
    if (points.size() == SLAB) flush();
  }

  // The sum of (b + 1) · bucket b.
  Point<F> weighted_sum() {
    flush();
    Point<F> running{}, total{};
    for (u64 b = sums.size(); b--;) running.add(sums[b]), total.add(running);
    return total;
  }

 private:
  void flush() {
    while (find_pairs() >= FEWEST_PAIRS) add_pairs();
    for (u32 i = 0; i < points.size(); i++) sums[keys[i]].add(points[i]);
    points.clear();
    keys.clear();
  }

  // Equal and opposite points have no chord, and are left to the complete formula in `flush`.
  u64 find_pairs() {
    pairs.clear();
    for (u32 i = 0; i + 1 < points.size(); i++)
      if (keys[i] == keys[i + 1] && !(points[i].x == points[i + 1].x)) pairs.push_back(i++);
    return pairs.size();
  }

  void add_pairs() {
    products.resize(pairs.size());
    F product = F::one();
    for (u64 k = pairs.size(); k--;) {
      products[k] = product;
      product = product * (points[pairs[k] + 1].x - points[pairs[k]].x);
    }
    F inverse = product.inverse();
    u32 kept = 0;
    for (u32 i = 0, k = 0; i < points.size(); i++, kept++) {
      keys[kept] = keys[i];
      if (k == pairs.size() || pairs[k] != i) {
        points[kept] = points[i];
        continue;
      }
      const Affine<F>&a = points[i], &b = points[i + 1];
      const F slope = (b.y - a.y) * (inverse * products[k]);
      inverse = inverse * (b.x - a.x);
      const F x = slope.squared() - a.x - b.x;
      points[kept] = {x, slope * (a.x - x) - a.y};
      i++, k++;
    }
    points.resize(kept);
    keys.resize(kept);
  }
};

}  // namespace cpu
