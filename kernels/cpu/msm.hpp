// The MSM, the subset sum and multiples of a fixed base on the host, all as sums by bucket.
#pragma once

#include "../digits.hpp"
#include "buckets.hpp"
#include "doubling.hpp"

namespace cpu {

// Some windows of an MSM. They share their buckets' batches, which one window of a short MSM would not fill.
template <class F>
class Windows {
  static constexpr u32 CHUNK = 1024, AHEAD = Buckets<F>::AHEAD;

  u32 first, count, all;
  // Each window has room for 2^bits buckets, which is what the widest needs.
  u32 bits = (SCALAR_BITS - 1) / all;
  Buckets<F> buckets{count << bits};

 public:
  Windows(u32 first, u32 end, u32 all) : first(first), count(end - first), all(all) {}

  void add(const Affine<F>* points, const u32* scalars, const u32* index, u64 start, u64 end) {
    for (; start < end; start += CHUNK)
      for (u32 window = 0; window < count; window++)
        add_chunk(points, scalars, index, start, least(start + CHUNK, end), window);
  }

  // Gives each window's sum of (b + 1) · bucket b. The buckets are laid out as a grid, and summed by row and
  // by column in affine coordinates, so that only those few sums take the dearer projective additions.
  void finish(Point<F>* sums) {
    const u32 column_bits = bits / 2, columns = 1 << column_bits, rows = 1 << (bits - column_bits);
    Buckets<F> lines(count * (columns + rows));
    buckets.finish();
    for (u32 window = 0; window < count; window++)
      for (u32 b = 0, line = window * (columns + rows); b < 1u << bits; b++) {
        const Affine<F> point = buckets.sum(window << bits | b);
        lines.add(line + b % columns, point), lines.add(line + columns + (b >> column_bits), point);
      }
    lines.finish();
    for (u32 window = 0; window < count; window++) {
      // Bucket b is in row r and column c, where b + 1 = r · columns + (c + 1).
      const u32 line = window * (columns + rows);
      Point<F> total = weighted_sum(lines, line + columns + 1, rows - 1);
      double_repeatedly(total, column_bits);
      sums[window] = Point<F>::sum(total, weighted_sum(lines, line, columns));
    }
  }

 private:
  // The digits are parted by sign first, so that no branch on a sign is mispredicted.
  void add_chunk(const Affine<F>* points, const u32* scalars, const u32* index, u64 start, u64 end,
                 u32 window) {
    struct Entry {
      u32 bucket, point;
    } entries[2][CHUNK];
    u32 counts[2] = {};
    for (u64 i = start; i < end; i++) {
      const int digit = signed_digit(scalars + i * SCALAR_WORDS, first + window, all);
      const u32 point = index ? index[i] : u32(i);
      entries[digit < 0][counts[digit < 0]] = {(window << bits) + magnitude(digit) - 1, point};
      counts[digit < 0] += digit && point != ABSENT;
    }
    for (const bool is_negative : {false, true})
      for (u32 k = 0; k < counts[is_negative]; k++) {
        const Entry* entry = entries[is_negative] + k;
        if (k + AHEAD < counts[is_negative])
          buckets.expect(entry[AHEAD].bucket), prefetch(points + entry[AHEAD].point);
        if (is_negative)
          buckets.add(entry->bucket, points[entry->point].negated_if(true));
        else
          buckets.add(entry->bucket, points[entry->point]);
      }
  }

  // The sum of (i + 1) · line (first + i).
  static Point<F> weighted_sum(const Buckets<F>& lines, u32 first, u32 count) {
    Point<F> running{}, total{};
    for (u32 i = count; i--;) running.add(lines.sum(first + i)), total.add(running);
    return total;
  }
};

// *out = the sum of 2^(where window w starts) · sums[w]. The GPU's MSM ends here too.
template <class F>
void join_windows(Affine<F>* out, const Point<F>* sums, u32 windows) {
  Point<F> total = sums[windows - 1];
  for (u32 window = windows - 1; window--;) {
    double_repeatedly(total, window_start(window + 1, windows) - window_start(window, windows));
    total.add(sums[window]);
  }
  *out = total.affine(total.zzz.inverse());
}

// The threads share `groups` of the windows, each cut into `pieces` of the scalars.
template <class F>
void msm(Affine<F>* out, const Affine<F>* points, const u32* scalars, const u32* index, u64 count,
         u32 windows, u32 groups, u32 pieces) {
  std::vector<Point<F>> sums(pieces * windows);
  run_tasks(groups * pieces, [&](u64 task) {
    const u32 piece = task / groups, group = task % groups, first = windows * group / groups;
    Windows<F> some(first, windows * (group + 1) / groups, windows);
    some.add(points, scalars, index, count * piece / pieces, count * (piece + 1) / pieces);
    some.finish(&sums[piece * windows + first]);
  });
  for (u32 i = windows; i < sums.size(); i++) sums[i % windows].add(sums[i]);
  join_windows(out, sums.data(), windows);
}

// *out = the sum of the members' points, each times its bit minus its bit in `base_bits`, if that is given.
template <class F>
void subset_sum(Affine<F>* out, const Affine<F>* points, const u32* bits, const u32* base_bits,
                const Members* members, u64 words) {
  // A part ends in a dozen inversions, so it is worth a thread only if it is long.
  std::vector<Point<F>> parts(least<u64>(4 * thread_limit, words / 1024 + 1));
  run_tasks(parts.size(), [&](u64 task) {
    Buckets<F> bucket(1);
    for (u64 word = words * task / parts.size(); word < words * (task + 1) / parts.size(); word++) {
      const u32 base = base_bits ? base_bits[word] : 0;
      for (u32 set = (bits[word] ^ base) & members[word].mask; set; set &= set - 1) {
        const u32 place = __builtin_ctz(set);
        bucket.add(0, points[members[word].rank(place)].negated_if(base >> place & 1));
      }
    }
    bucket.finish();
    parts[task].add(bucket.sum(0));
  });
  for (u64 task = 1; task < parts.size(); task++) parts[0].add(parts[task]);
  join_windows(out, parts.data(), 1);
}

// out[i] = scalars[i] · base, from the table of keys.hpp. Each product is a bucket, so it comes out affine.
template <class F>
void multiply_base(u64 count, Affine<F>* out, const Affine<F>* table, const u32* scalars, u32 width) {
  constexpr u32 SHARE = 4096, AHEAD = Buckets<F>::AHEAD;
  run_tasks((count + SHARE - 1) / SHARE, [=](u64 task) {
    const u32 size = least<u64>(SHARE, count - task * SHARE), windows = SCALAR_BITS / width;
    Buckets<F> products(size);
    for (u32 window = 0; window < windows; window++) {
      const Affine<F>* multiples = table + (u64(window) << (width - 1));
      const auto digit_of = [=](u32 i) {
        return signed_digit(scalars + (task * SHARE + i) * SCALAR_WORDS, window, windows);
      };
      for (u32 i = 0; i < size; i++) {
        if (i + AHEAD < size) prefetch(multiples + magnitude(digit_of(i + AHEAD)) - 1);
        if (const int digit = digit_of(i))
          products.add(i, multiples[magnitude(digit) - 1].negated_if(digit < 0));
      }
    }
    products.finish();
    for (u32 i = 0; i < size; i++) out[task * SHARE + i] = products.sum(i);
  });
}

}  // namespace cpu
