// Enough of CUDA to run the real device code on the host: a block's threads are fibers that take
// turns between barriers, and the PTX carry flag is a variable.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#define __global__
#define __shared__ static
#define __launch_bounds__(...)
// Unrolled, inlined field products take the host compiler minutes.
#define always_inline

struct Index {
  unsigned x, y;
};
static Index threadIdx, blockIdx, blockDim;

static ucontext_t scheduler, fibers[1024];
static bool finished[1024];
static std::function<void()> running;

static void __syncthreads() { swapcontext(&fibers[threadIdx.x], &scheduler); }

static void run_block() {
  constexpr size_t STACK = 1 << 16;
  static std::vector<char> stacks(1024 * STACK);
  for (unsigned t = 0; t < blockDim.x; t++) {
    getcontext(&fibers[t]);
    fibers[t].uc_stack = {&stacks[t * STACK], 0, STACK};
    fibers[t].uc_link = &scheduler;
    finished[t] = false;
    makecontext(&fibers[t], [] { running(), finished[threadIdx.x] = true; }, 0);
  }
  // Last to first, since code that depends on an order tends to assume the other.
  while (!std::all_of(finished, finished + blockDim.x, [](bool is) { return is; }))
    for (threadIdx.x = blockDim.x; threadIdx.x--;)
      if (!finished[threadIdx.x]) swapcontext(&scheduler, &fibers[threadIdx.x]);
}

template <class Read>
static unsigned exchange(unsigned value, Read read) {
  static unsigned values[1024];
  values[threadIdx.x] = value;
  __syncthreads();
  const unsigned result = read(values + threadIdx.x / 32 * 32);
  __syncthreads();
  return result;
}

static unsigned __shfl_sync(unsigned, unsigned value, unsigned lane) {
  return exchange(value, [=](unsigned* warp) { return warp[lane % 32]; });
}

// Between two neighbours only, while other threads may be anywhere.
static unsigned __shfl_xor_sync(unsigned, unsigned value, unsigned) {
  static unsigned values[1024][2];
  static unsigned long long turns[1024];
  const unsigned me = threadIdx.x, turn = turns[me]++ % 2;
  values[me][turn] = value;
  while (turns[me ^ 1] < turns[me]) __syncthreads();
  return values[me ^ 1][turn];
}

static unsigned __ballot_sync(unsigned, bool vote) {
  return exchange(vote, [](unsigned* warp) {
    unsigned votes = 0;
    for (int lane = 0; lane < 32; lane++) votes |= warp[lane] << lane;
    return votes;
  });
}

static unsigned atomicAdd(unsigned* place, unsigned value) { return std::exchange(*place, *place + value); }
static void atomicMin(unsigned long long* place, unsigned long long value) {
  *place = std::min(*place, value);
}
static int __popc(unsigned word) { return __builtin_popcount(word); }
static int __ffs(unsigned word) { return __builtin_ffs(word); }
static int __clzll(unsigned long long word) { return __builtin_clzll(word); }

static unsigned long long __brevll(unsigned long long word) {
  unsigned long long result = 0;
  for (int i = 0; i < 64; i++) result |= (word >> i & 1) << (63 - i);
  return result;
}

static bool carry;
static unsigned keep_carry(unsigned long long sum) { return carry = sum >> 32, unsigned(sum); }
static unsigned add_cc(unsigned a, unsigned b) { return keep_carry(0ull + a + b); }
static unsigned addc_cc(unsigned a, unsigned b) { return keep_carry(0ull + a + b + carry); }
static unsigned addc(unsigned a, unsigned b) { return a + b + carry; }
static unsigned sub_cc(unsigned a, unsigned b) { return keep_carry(0ull + a - b); }
static unsigned subc_cc(unsigned a, unsigned b) { return keep_carry(0ull + a - b - carry); }
static unsigned subc(unsigned a, unsigned b) { return a - b - carry; }

static void madc_cc(unsigned* pair, unsigned a, unsigned b) {
  pair[0] = addc_cc(pair[0], a * b);
  pair[1] = addc_cc(pair[1], 1ull * a * b >> 32);
}

static void mad_cc(unsigned* pair, unsigned a, unsigned b) { carry = false, madc_cc(pair, a, b); }

struct Launch {
  unsigned blocks, rows, threads, count;
  const unsigned long long *values, *sizes;
};

template <class... Args, size_t... I>
static bool launch(void (*kernel)(Args...), const Launch& l, std::index_sequence<I...>) {
  // CUDA checks neither the number nor the sizes of the arguments.
  if (l.count != sizeof...(Args) || ((l.sizes[I] != sizeof(Args)) || ...)) return false;
  running = [&] { kernel((Args)l.values[I]...); };
  blockDim.x = l.threads;
  for (blockIdx.y = l.rows; blockIdx.y--;)
    for (blockIdx.x = l.blocks; blockIdx.x--;) run_block();
  return true;
}

template <class... Args>
static bool launch(void (*kernel)(Args...), const Launch& l) {
  return launch(kernel, l, std::index_sequence_for<Args...>{});
}
