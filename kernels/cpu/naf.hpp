// The non-adjacent form of a curve's constants, for groups in which an inverse costs nothing.
#pragma once

namespace cpu {

// Digits that are zero or odd, and smaller than 2^(width − 1). The lowest is first, and the last is positive.
struct Naf {
  signed char digits[128] = {};
  int length = 0;

  constexpr Naf(unsigned __int128 number, int width) {
    for (const int half = 1 << (width - 1); number; number >>= 1, length++) {
      if (!(number & 1)) continue;
      // At the top, 2 + 1 takes a doubling less than 4 − 1.
      digits[length] = width == 2 && number == 3 ? 1 : int(number & (half - 1)) - int(number & half);
      number -= digits[length];
    }
  }
};

}  // namespace cpu
