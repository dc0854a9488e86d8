// The non-adjacent form of a number, for groups in which an inverse costs nothing.
#pragma once

#include "../platform.hpp"

namespace cpu {

// Digits that are zero or odd, and smaller than 2^(width − 1). The lowest is first, and the last is positive.
struct Naf {
  static constexpr int WORDS = 4;
  signed char digits[64 * WORDS] = {};
  int length = 0, largest = 0;

  constexpr Naf(unsigned __int128 number, int width) : Naf({u64(number), u64(number >> 64), 0, 0}, width) {}

  // The lowest word is first, and the top bit must be clear.
  constexpr Naf(const u64 (&words)[WORDS], int width) {
    const int bits = bit_length(words);
    for (int place = 0, carry = 0; place <= bits; place++) {
      const int word = place / 64;
      const u64 above = word + 1 < WORDS ? words[word + 1] : 0;
      const int window = int(((unsigned __int128)above << 64 | words[word]) >> place % 64 & 255) + carry;
      if (!(window & 1)) continue;
      // At the top, 2 + 1 takes a doubling less than 4 − 1.
      const bool ends_in_three = width == 2 && window == 3 && place + 2 >= bits;
      const int half = 1 << (width - 1), digit = ends_in_three ? 1 : (window & (half - 1)) - (window & half);
      digits[place] = digit, length = place + 1, carry = digit < 0;
      largest = std::max({largest, digit, -digit});
      if (!ends_in_three) place += width - 1;
    }
  }

  static constexpr int bit_length(const u64 (&words)[WORDS]) {
    for (int word = WORDS; word--;)
      if (words[word]) return 64 * (word + 1) - __builtin_clzll(words[word]);
    return 0;
  }
};

}  // namespace cpu
