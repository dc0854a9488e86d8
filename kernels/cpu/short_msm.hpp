// Straus's MSM, for so few points that weighing Pippenger's buckets would take most of the time.
#pragma once

#include "../digits.hpp"
#include "buckets.hpp"
#include "doubling.hpp"
#include "naf.hpp"

namespace cpu {

// Each point gets a table of the multiples that its digits name, and each place of a digit is a bucket.
//
// A scalar above half of the order is negated with its point, so that a small negative one costs as little
// as a small positive one.
template <class F, class Scalar>
void short_msm(Affine<F>* out, const Affine<F>* points, const Scalar* scalars, const u32* index, u32 count) {
  constexpr int MULTIPLES = 16;
  std::vector<Naf> terms;
  terms.reserve(count);
  Buckets<F> table(count * MULTIPLES);
  const auto entry = [](u32 term, int multiple) { return term * MULTIPLES + multiple; };
  int length = 0;
  for (u32 i = 0; i < count; i++) {
    const u32 point = index ? index[i] : i;
    if (point == ABSENT || scalars[i].is_zero()) continue;
    // The scalar is above half the order exactly if its double wraps round, which makes that odd.
    const bool is_negative = (scalars[i] + scalars[i]).limb[0] & 1;
    const Scalar size = is_negative ? -scalars[i] : scalars[i];
    table.add(entry(terms.size(), 1), points[point].negated_if(is_negative));
    // A longer scalar earns back a larger table.
    terms.emplace_back(size.limb, 3 + Naf::bit_length(size.limb) / 96);
    length = std::max(length, terms.back().length);
  }
  // Digits are odd, so the only even multiples are the powers of two from which the next round starts.
  for (int known = 1; known < MULTIPLES; known *= 2) {
    for (u32 i = 0; i < terms.size(); i++)
      for (int multiple = known + 1; multiple <= least(2 * known, terms[i].largest); multiple++)
        if (multiple % 2 || multiple == 2 * known)
          for (const int part : {known, multiple - known})
            table.add(entry(i, multiple), table.sum(entry(i, part)));
    table.finish();
  }
  Buckets<F> places(length);
  for (u32 i = 0; i < terms.size(); i++)
    for (int place = 0; place < terms[i].length; place++)
      if (const int digit = terms[i].digits[place])
        places.add(place, table.sum(entry(i, magnitude(digit))).negated_if(digit < 0));
  places.finish();
  Point<F> total{};
  for (int reached = length, place = length; place--;) {
    if (place && places.sum(place).is_identity()) continue;
    double_repeatedly(total, std::exchange(reached, place) - place);
    total.add(places.sum(place));
  }
  *out = total.affine(total.zzz.inverse());
}

}  // namespace cpu
