// A curve is two primes. Kernels take the field of scalars or of coordinates as their parameter.
#pragma once

#include "field.hpp"

namespace bls12_381 {

struct ScalarPrime {
  static constexpr int WORDS = 4, BITS = 255;
  static constexpr INLINE u64 word(int i) {
    const u64 words[] = {0xffffffff00000001, 0x53bda402fffe5bfe, 0x3339d80809a1d805, 0x73eda753299d7d48};
    return words[i];
  }
};

struct BasePrime {
  static constexpr int WORDS = 6, BITS = 381;
  static constexpr INLINE u64 word(int i) {
    const u64 words[] = {0xb9feffffffffaaab, 0x1eabfffeb153ffff, 0x6730d2a0f6b0f624,
                         0x64774b84f38512bf, 0x4b1ba7b6434bacd7, 0x1a0111ea397fe69a};
    return words[i];
  }
};

using Fr = Field<ScalarPrime>;
using Fq = Field<BasePrime>;
using Fq2 = Quadratic<Fq>;

}  // namespace bls12_381

namespace bn254 {

struct ScalarPrime {
  static constexpr int WORDS = 4, BITS = 254;
  static constexpr INLINE u64 word(int i) {
    const u64 words[] = {0x43e1f593f0000001, 0x2833e84879b97091, 0xb85045b68181585d, 0x30644e72e131a029};
    return words[i];
  }
};

struct BasePrime {
  static constexpr int WORDS = 4, BITS = 254;
  static constexpr INLINE u64 word(int i) {
    const u64 words[] = {0x3c208c16d87cfd47, 0x97816a916871ca8d, 0xb85045b68181585d, 0x30644e72e131a029};
    return words[i];
  }
};

using Fr = Field<ScalarPrime>;
using Fq = Field<BasePrime>;
using Fq2 = Quadratic<Fq>;

}  // namespace bn254
