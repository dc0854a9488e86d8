// Which instructions the host's arithmetic uses. It is chosen at run time, so one build serves every
// processor.
#pragma once

#if defined(__x86_64__) && !defined(CUZK_PORTABLE)
#define CUZK_X86
#include <cpuid.h>
#include <immintrin.h>
#endif

// Each set includes those before it.
enum class Instructions { PORTABLE, ADX, AVX2, IFMA };

inline Instructions best_instructions() {
#ifdef CUZK_X86
  unsigned a, b, c, d;
  if (__get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_BMI2) && (b & bit_ADX)) {
    // Unlike CPUID alone, this also checks that the operating system saves the wide registers.
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512ifma") && __builtin_cpu_supports("avx512dq")) return Instructions::IFMA;
    return __builtin_cpu_supports("avx2") ? Instructions::AVX2 : Instructions::ADX;
  }
#endif
  return Instructions::PORTABLE;
}

// Tests and benchmarks lower this, to run on one processor what the others run.
inline Instructions instructions = best_instructions();
