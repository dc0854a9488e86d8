// Prime fields and their quadratic extension, for host and device.
//
// The product is Montgomery's. Coordinates and constants are kept in Montgomery form (x · R);
// vectors of scalars are kept plain, since a plain value times such a constant is plain again.
#pragma once

#ifdef ON_DEVICE
#include "cuda/limbs.cuh"
#else
#include "cpu/limbs.hpp"
#endif
#include "inverse.hpp"

// Prime gives WORDS, BITS and word(i). Its top bit must be spare, so that a sum never carries out.
template <class Prime>
struct alignas(LIMB_ALIGNMENT) Field {
  static constexpr int BITS = Prime::BITS, LIMB_BITS = 8 * sizeof(Limb),
                       LIMBS = Prime::WORDS * 64 / LIMB_BITS;
  static_assert(BITS < LIMBS * LIMB_BITS);

  Limb limb[LIMBS];

#ifndef ON_DEVICE
  // The compiler's own copy reads two limbs at a time, and so stalls on limbs that were just written singly.
  constexpr INLINE Field& operator=(const Field& other) {
    UNROLL for (int i = 0; i < LIMBS; i++)
      limb[i] = other.limb[i];
    return *this;
  }
#endif

  // The constant whose 64-bit words, lowest first, are Words::word(i).
  template <class Words>
  static constexpr INLINE Field of_words() {
    Field x{};
    for (int i = 0; i < LIMBS; i++) x.limb[i] = Limb(Words::word(i * LIMB_BITS / 64) >> (i * LIMB_BITS % 64));
    return x;
  }

  static constexpr INLINE Field modulus() { return of_words<Prime>(); }

  INLINE u64 word(int i) const {
    if constexpr (LIMB_BITS == 64)
      return limb[i];
    else
      return u64(limb[2 * i + 1]) << 32 | limb[2 * i];
  }

  // −1/p modulo 2^64, by Newton's iteration.
  static constexpr INLINE u64 reducer() {
    u64 inverse = 1;
    for (int i = 0; i < 6; i++) inverse *= 2 - Prime::word(0) * inverse;
    return ~inverse + 1;
  }
  static constexpr Limb REDUCER = Limb(reducer());

  static constexpr INLINE Field power_of_two(int exponent) {
    const Field p = modulus();
    Field x{};
    x.limb[(BITS - 1) / LIMB_BITS] = Limb(1) << (BITS - 1) % LIMB_BITS;
    for (int e = BITS - 1; e < exponent; e++) {
      Field twice{}, less{};
      bool borrow = false;
      for (int i = 0; i < LIMBS; i++) {
        twice.limb[i] = x.limb[i] << 1 | (i ? x.limb[i - 1] >> (LIMB_BITS - 1) : 0);
        less.limb[i] = twice.limb[i] - p.limb[i] - borrow;
        borrow = twice.limb[i] < p.limb[i] || (borrow && twice.limb[i] == p.limb[i]);
      }
      x = borrow ? twice : less;
    }
    return x;
  }

  static INLINE Field one() {
    constexpr Field r = power_of_two(LIMBS * LIMB_BITS);
    return r;
  }

  INLINE Field to_montgomery() const {
    constexpr Field r_squared = power_of_two(2 * LIMBS * LIMB_BITS);
    return *this * r_squared;
  }

  INLINE Field to_plain() const { return *this * Field{{1}}; }

  INLINE bool is_zero() const {
    Limb any = 0;
    UNROLL for (int i = 0; i < LIMBS; i++)
      any |= limb[i];
    return !any;
  }

  INLINE bool operator==(const Field& other) const {
    Limb any = 0;
    UNROLL for (int i = 0; i < LIMBS; i++)
      any |= limb[i] ^ other.limb[i];
    return !any;
  }

  // For a value below 2p.
  INLINE Field reduced() const {
    constexpr Field p = modulus();
    Field r;
    const Limb was_below = subtract<LIMBS>(r.limb, limb, p.limb);
    UNROLL for (int i = 0; i < LIMBS; i++)
      r.limb[i] = choose(was_below, limb[i], r.limb[i]);
    return r;
  }

  INLINE Field operator+(const Field& other) const {
    Field r;
    add<LIMBS>(r.limb, limb, other.limb);
    return r.reduced();
  }

  INLINE Field operator-(const Field& other) const {
    Field r;
    const Limb borrowed = subtract<LIMBS>(r.limb, limb, other.limb);
    return r.plus_prime_if(borrowed);
  }

  // `mask` is all ones or zero. A carry out of the top limb is dropped.
  INLINE Field plus_prime_if(Limb mask) const {
    constexpr Field p = modulus();
    Field r;
    UNROLL for (int i = 0; i < LIMBS; i++)
      r.limb[i] = p.limb[i] & mask;
    add<LIMBS>(r.limb, limb, r.limb);
    return r;
  }

  INLINE Field operator-() const { return Field{} - *this; }

  // On a GPU, a product of 12 limbs is 6 KB of code. With all of them inlined, the loop that adds points
  // outgrows the instruction cache, and is a tenth slower than with calls.
  INLINE Field operator*(const Field& other) const {
    if constexpr (LIMBS > 8)
      return times(*this, other);
    else
      return montgomery(*this, other);
  }

  INLINE Field squared() const { return montgomery_square(*this); }

  // a · b + c · d.
  static INLINE Field dot(const Field& a, const Field& b, const Field& c, const Field& d) {
    return montgomery_dot(a, b, c, d);
  }

  // One shared copy of each kind of product, for code where size matters more than a call. The
  // host's are shared already.
#ifdef ON_DEVICE
  static OUTLINE Field times(Field a, Field b) { return montgomery(a, b); }
  static OUTLINE Field square(Field a) { return montgomery_square(a); }
  static OUTLINE Field called_dot(Field a, Field b, Field c, Field d) { return dot(a, b, c, d); }
#else
  static INLINE Field times(const Field& a, const Field& b) { return a * b; }
  static INLINE Field square(const Field& a) { return a.squared(); }
#endif

  // Zero gives zero.
  INLINE Field inverse() const { return inverse_by_steps(*this); }

  INLINE bool is_reduced() const { return reduced() == *this; }

  // Big-endian bytes, as in key files. `read` is false for a value outside the field.
  INLINE bool read(const u8* bytes) {
    Field plain{};
    UNROLL for (int i = 0; i < LIMBS; i++) {
      UNROLL for (int k = 0; k < LIMB_BITS / 8; k++)
        plain.limb[LIMBS - 1 - i] = plain.limb[LIMBS - 1 - i] << 8 | *bytes++;
    }
    *this = plain.to_montgomery();
    return plain.is_reduced();
  }

  INLINE void write(u8* bytes) const {
    const Field plain = to_plain();
    UNROLL for (int i = LIMBS - 1; i >= 0; i--) {
      UNROLL for (int shift = LIMB_BITS - 8; shift >= 0; shift -= 8)
        *bytes++ = u8(plain.limb[i] >> shift);
    }
  }
};

// c0 + c1 · u, where u² = −1.
template <class F>
struct Quadratic {
  F c0, c1;

  template <class Words>
  static constexpr INLINE Quadratic of_words() {
    return {F::template of_words<Words>(), F{}};
  }

  static INLINE Quadratic one() { return {F::one(), F{}}; }
  INLINE bool is_zero() const { return c0.is_zero() && c1.is_zero(); }
  INLINE bool operator==(const Quadratic& o) const { return c0 == o.c0 && c1 == o.c1; }
  INLINE Quadratic operator+(const Quadratic& o) const { return {c0 + o.c0, c1 + o.c1}; }
  INLINE Quadratic operator-(const Quadratic& o) const { return {c0 - o.c0, c1 - o.c1}; }
  INLINE Quadratic operator-() const { return {-c0, -c1}; }

  // Karatsuba: 3 products.
  INLINE Quadratic operator*(const Quadratic& o) const {
    const F real = F::times(c0, o.c0), imaginary = F::times(c1, o.c1);
    return {real - imaginary, F::times(c0 + c1, o.c0 + o.c1) - real - imaginary};
  }

  INLINE Quadratic squared() const {
    const F cross = F::times(c0, c1);
    return {F::times(c0 + c1, c0 - c1), cross + cross};
  }

  static INLINE Quadratic times(const Quadratic& a, const Quadratic& b) { return a * b; }
  static INLINE Quadratic square(const Quadratic& a) { return a.squared(); }

  static INLINE Quadratic dot(const Quadratic& a, const Quadratic& b, const Quadratic& c,
                              const Quadratic& d) {
    return a * b + c * d;
  }

  INLINE Quadratic inverse() const {
    const F scale = (F::times(c0, c0) + F::times(c1, c1)).inverse();
    return {F::times(c0, scale), -F::times(c1, scale)};
  }

  INLINE bool is_reduced() const { return c0.is_reduced() && c1.is_reduced(); }

  // Key files put c1 first.
  INLINE bool read(const u8* bytes) { return c1.read(bytes) && c0.read(bytes + sizeof(F)); }
  INLINE void write(u8* bytes) const { c1.write(bytes), c0.write(bytes + sizeof(F)); }
};
