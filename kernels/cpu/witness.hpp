// Runs a template's steps for many instances at once. See engine/r1cs/template.py for the steps.
//
// A bit wire is one 64-bit word holding its value in 64 instances, so a gate costs one operation
// for all of them. Full-width wires are computed instance by instance.
#pragma once

#include "../matrix.hpp"
#include "steps.hpp"
#include "witness_ifma.hpp"
#include "threads.hpp"

namespace cpu {

// Exchanges the rows and columns of a 64 × 64 matrix of bits.
inline void transpose(u64* rows) {
  u64 mask = 0xffffffff;
  for (u32 size = 32; size; size /= 2, mask ^= mask << size)
    for (u32 base = 0; base < 64; base += 2 * size)
      for (u32 i = base; i < base + size; i++) {
        const u64 swapped = (rows[i] >> size ^ rows[i + size]) & mask;
        rows[i] ^= swapped << size, rows[i + size] ^= swapped;
      }
}

// Most of Poseidon's work. The products are summed at double width, so that only the sum is reduced.
template <class F, bool Adx>
void add_wide_terms(F& sum, const Term* terms, u32 count, F* const* numbers, const Coefficient<F>* table) {
  constexpr int N = F::LIMBS;
  // The total is (low + high · R) / R, with `high` kept below the modulus.
  F low{}, high = sum;
  const F minus_one = F{} - F{{1}};
  for (const Term* term = terms; term < terms + count; term++) {
    const F& value = *numbers[term->column];
    if (term->coefficient == UNIT) {
      high = high + value;
      continue;
    }
    if (table[term->coefficient].plain == minus_one) {
      high = high - value;
      continue;
    }
    Limb product[2 * N] = {};
    UNROLL for (int i = 0; i < N; i++)
      product[i] = low.limb[i];
    UNROLL for (int i = 0; i < N; i++)
      add_row<N, Adx>(product + i, value.limb, table[term->coefficient].montgomery.limb[i]);
    F carried;
    UNROLL for (int i = 0; i < N; i++)
      low.limb[i] = product[i], carried.limb[i] = product[N + i];
    high = high + carried;
  }
  // `low` may exceed the modulus, which a product allows of its second operand.
  sum = low.is_zero() ? high : high + F{{1}} * low;
}

template <class F>
struct Solver {
  const Block* blocks;
  u32 lanes, own;
  const u32* ports;
  const Coefficient<F>* table;
  u32* bits;
  const Members* wide;
  F* values;
  const u32* at;
  std::vector<u64> sliced = std::vector<u64>(blocks->ports + own + 64);
  std::vector<F*> addresses = {};

  void run(const u32* end) {
    gather();
    while (at < end) {
      const u32 step = *at++, target = *at++;
      if (step == SOLVE_BIT)
        solve_bit(target);
      else if (step == ADD_WORDS)
        add_words(target);
      else if (step == DECOMPOSE)
        decompose(target);
      else
        solve_number(target, step == SOLVE_NEGATED_NUMBER);
    }
    scatter();
  }

  // Instances on other threads may share a word of `bits` with these, hence the atomic loads and merges.
  void gather() {
    for (u32 lane = 0; lane < lanes; lane++)
      for (u32 column = 0; column < blocks->ports; column++) {
        const u32 wire = blocks[lane].place(column, ports);
        sliced[column] |= u64(__atomic_load_n(bits + wire / 32, __ATOMIC_RELAXED) >> wire % 32 & 1) << lane;
      }
  }

  void scatter() {
    for (u32 first = 0; first < own; first += 64) {
      u64* rows = &sliced[blocks->ports + first];
      transpose(rows);
      for (u32 lane = 0; lane < lanes; lane++) {
        const u64 wire = u64(blocks[lane].first_own) + first;
        u32* word = bits + wire / 32;
        for (auto rest = (unsigned __int128)rows[lane] << wire % 32; rest; rest >>= 32)
          __atomic_fetch_or(word++, u32(rest), __ATOMIC_RELAXED);
      }
    }
  }

  // Where each wide column's value is. Found on first use, since a template of bits has none.
  F* const* numbers_of(u32 lane) {
    if (addresses.empty()) find_addresses();
    return &addresses[u64(lane) * (blocks->ports + own)];
  }

  void find_addresses() {
    addresses.reserve(u64(lanes) * (blocks->ports + own));
    for (u32 lane = 0; lane < lanes; lane++)
      for (u32 column = 0; column < blocks->ports + own; column++) {
        const u32 wire = blocks[lane].place(column, ports);
        addresses.push_back(values + wide[wire / 32].rank(wire % 32));
      }
  }

  F& number(u32 lane, u32 column) { return *numbers_of(lane)[column]; }

  u64 parity() {
    u64 sum = 0;
    for (u32 count = *at++; count--;) sum ^= sliced[*at++];
    return sum;
  }

  void solve_bit(u32 target) {
    const u64 a = parity(), b = parity(), rest = parity();
    sliced[target] = (a & b) ^ rest;
  }

  // Adds the next linear combination to one sum for each lane: its bit terms, then its wide ones.
  void add_combination(F* sums) {
    for (u32 count = *at++; count--; at += 2)
      for (u64 set = sliced[at[0]] & ~0ull >> (64 - lanes); set; set &= set - 1) {
        F& sum = sums[__builtin_ctzll(set)];
        sum = sum + table[at[1]].plain;
      }
    const u32 count = *at++;
    const auto add_terms = has_adx() ? add_wide_terms<F, true> : add_wide_terms<F, false>;
    for (u32 lane = 0; count && lane < lanes; lane++)
      add_terms(sums[lane], reinterpret_cast<const Term*>(at), count, numbers_of(lane), table);
    at += 2 * count;
  }

  void solve_number(u32 target, bool negate) {
    F a[64], b[64], rest[64];
    for (F* sums : {a, b, rest}) std::fill_n(sums, lanes, F{}), add_combination(sums);
    for (u32 lane = 0; lane < lanes; lane++) {
      // A selection's factor is a bit, and needs no product.
      const F product = b[lane].is_zero()   ? F{}
                        : b[lane] == F{{1}} ? a[lane]
                                            : a[lane].to_montgomery() * b[lane];
      number(lane, target) = negate ? rest[lane] - product : product - rest[lane];
    }
  }

  void add_words(u32 target) {
    const u32 width = *at++, operands = *at++, length = *at++;
    u64* sum = &sliced[target];
    for (u32 operand = 0; operand < operands; operand++) {
      u64 carry = 0;
      for (u32 k = 0; k < width; k++) {
        const u64 bit = k < length ? literal(*at++) : 0, half = sum[k] ^ bit;
        const u64 next = (sum[k] & bit) | (half & carry);
        sum[k] = half ^ carry, carry = next;
      }
    }
  }

  u64 literal(u32 code) const { return sliced[code / 2] ^ -u64(code & 1); }

  void decompose(u32 target) {
    const u32 width = *at++, source = *at++;
    for (u32 first = 0; first < width; first += 64) {
      u64 rows[64] = {};
      for (u32 lane = 0; lane < lanes; lane++) rows[lane] = number(lane, source).limb[first / 64];
      transpose(rows);
      std::copy_n(rows, std::min(64u, width - first), &sliced[target + first]);
    }
  }
};

// Instances of one template, in the order of their wires.
struct Batch {
  const Block* blocks;
  u64 count, own;
  const u32* steps;
  u64 length;

  // The first instance whose own wires begin at or after this one.
  const Block* from(u32 wire) const {
    return std::partition_point(blocks, blocks + count, [=](const Block& b) { return b.first_own < wire; });
  }
};

// Fills in the own wires of the batches' instances, whose bits must still be zero.
//
// Piece i has the wires from bounds[i] to bounds[i + 1], and must need none that another piece computes. So a
// thread takes its piece through all the batches, and waits for no other.
template <class F>
void solve(u64 pieces, const u32* bounds, const Batch* batches, u64 batch_count, const u32* ports,
           const Coefficient<F>* table, u64 coefficients, u32* bits, const Members* wide, F* values) {
#ifdef CUZK_X86
  const bool has_lanes = instructions >= Instructions::IFMA;
  const auto factors = ifma::Factor<F>::of(table, has_lanes ? coefficients : 0);
#endif
  run_tasks(pieces, [&](u64 piece) {
    for (const Batch* batch = batches; batch < batches + batch_count; batch++) {
      const Block *first = batch->from(bounds[piece]), *end = batch->from(bounds[piece + 1]);
      const u32 own = batch->own, *steps = batch->steps, *last = steps + batch->length;
#ifdef CUZK_X86
      if (first < end && has_lanes && ifma::suits(steps, last)) {
        ifma::solve(end - first, first, own, steps, last, ports, factors.data(), bits, wide, values);
        continue;
      }
#endif
      for (u32 lanes; (lanes = least<u64>(64, end - first)); first += lanes)
        Solver<F>{first, lanes, own, ports, table, bits, wide, values, steps}.run(last);
    }
  });
}

}  // namespace cpu
