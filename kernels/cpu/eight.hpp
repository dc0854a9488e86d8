// Eight field elements at once, written over the vectors of one set of instructions.
//
// A function's instructions cannot depend on a template's parameter, so ifma.hpp and avx2.hpp each include
// this file. They name their namespace in VECTORS and their instructions in WITH_VECTORS, and give:
// - `Word`, and eight of those as `Vector` when signed and as `Words` when not;
// - LIMB_BITS, which leaves room in a word for carries;
// - `load_words` and `store_words`, which need room for MOST_WORDS;
// - `if_negative`, `are_zero` and `as_factor`;
// - afterwards, `divided_sum`.

#define VECTOR_INLINE WITH_VECTORS INLINE
#define VECTOR_OUTLINE WITH_VECTORS OUTLINE __attribute__((flatten))

namespace cpu::VECTORS {

constexpr u32 LANES = 8;
constexpr int WORD_BITS = 8 * sizeof(Word);
constexpr Word LIMB_MASK = (Word(1) << LIMB_BITS) - 1;

template <class F>
struct Eight;

// The sum of the products of a[k] and b[k], after Montgomery's reduction by 2^(LIMB_BITS · LIMBS). The result
// is less than p · (1 + 2^−28) above the quotient, and may have carries.
template <class F, int TERMS>
VECTOR_INLINE Eight<F> divided_sum(const Eight<F>* const (&a)[TERMS], const Eight<F> (&b)[TERMS]);

// Each lane has the value of an F, below the modulus, and the operations give what F's own would.
template <class F>
struct alignas(sizeof(Vector)) Eight {
  static constexpr int WORDS = sizeof(F) / sizeof(Word), LIMBS = WORD_BITS * WORDS / LIMB_BITS + 1;
  // The limbs hold this many bits more than F's, so a reduction here divides by that much more.
  static constexpr int SPARE_BITS = LIMB_BITS * LIMBS - WORD_BITS * WORDS;

  Vector limb[LIMBS];

  static constexpr INLINE Word limb_of(const F& value, int i) {
    const int bit = LIMB_BITS * i % 64, word = LIMB_BITS * i / 64;
    const u64 above = word + 1 < F::LIMBS && bit ? value.limb[word + 1] << (64 - bit) : 0;
    return (value.limb[word] >> bit | above) & LIMB_MASK;
  }

  static constexpr INLINE Word modulus_limb(int i) {
    constexpr F modulus = F::modulus();
    return limb_of(modulus, i);
  }

  static WITH_VECTORS Eight broadcast(const F& value) {
    Eight r;
    UNROLL for (int i = 0; i < LIMBS; i++)
      r.limb[i] = Vector{} + limb_of(value, i);
    return r;
  }

  // As `broadcast`, for a constant.
  template <class Constant>
  static constexpr Eight of_words() {
    Eight r{};
    for (int i = 0; i < LIMBS; i++) {
      const Word x = limb_of(F::template of_words<Constant>(), i);
      r.limb[i] = Vector{x, x, x, x, x, x, x, x};
    }
    return r;
  }

  static WITH_VECTORS Eight one() { return broadcast(F::one()); }

  // Lane i gets first[i · stride].
  static WITH_VECTORS Eight load(const F* first, u64 stride) {
    Words words[MOST_WORDS];
    load_words(words, first, stride);
    Eight r;
    UNROLL for (int i = 0; i < LIMBS; i++) {
      const int word = LIMB_BITS * i / WORD_BITS, bit = LIMB_BITS * i % WORD_BITS;
      Words limb = words[word] >> bit;
      if (bit + LIMB_BITS > WORD_BITS && word + 1 < WORDS) limb |= words[word + 1] << (WORD_BITS - bit);
      r.limb[i] = Vector(limb) & LIMB_MASK;
    }
    return r;
  }

  WITH_VECTORS void store(F* first, u64 stride) const {
    Words words[MOST_WORDS] = {};
    UNROLL for (int i = 0; i < LIMBS; i++) {
      const int word = LIMB_BITS * i / WORD_BITS, bit = LIMB_BITS * i % WORD_BITS;
      words[word] |= Words(limb[i]) << bit;
      if (bit + LIMB_BITS > WORD_BITS && word + 1 < WORDS)
        words[word + 1] |= Words(limb[i]) >> (WORD_BITS - bit);
    }
    store_words(first, stride, words);
  }

  // For −p ≤ x < p, with any carries or borrows still in the limbs.
  VECTOR_INLINE Eight made_positive() const {
    Eight x = *this, raised;
    UNROLL for (int i = 0; i < LIMBS; i++)
      raised.limb[i] = limb[i] + modulus_limb(i);
    UNROLL for (int i = 0; i + 1 < LIMBS; i++)
      x.limb[i + 1] += x.limb[i] >> LIMB_BITS, raised.limb[i + 1] += raised.limb[i] >> LIMB_BITS;
    const Vector top = x.limb[LIMBS - 1];
    UNROLL for (int i = 0; i < LIMBS; i++)
      x.limb[i] = if_negative(top, raised.limb[i], x.limb[i]) & LIMB_MASK;
    return x;
  }

  // For 0 ≤ x < 2p, with any carries still in the limbs.
  VECTOR_INLINE Eight reduced() const {
    Eight r;
    UNROLL for (int i = 0; i < LIMBS; i++)
      r.limb[i] = limb[i] - modulus_limb(i);
    return r.made_positive();
  }

  WITH_VECTORS Eight operator+(const Eight& other) const {
    Eight r;
    UNROLL for (int i = 0; i < LIMBS; i++)
      r.limb[i] = limb[i] + other.limb[i];
    return r.reduced();
  }

  WITH_VECTORS Eight operator-(const Eight& other) const {
    Eight r;
    UNROLL for (int i = 0; i < LIMBS; i++)
      r.limb[i] = limb[i] - other.limb[i];
    return r.made_positive();
  }

  WITH_VECTORS Eight operator-() const { return Eight{} - *this; }

  // Scaling one factor keeps F's Montgomery form.
  VECTOR_INLINE Eight scaled() const {
    Eight r;
    UNROLL for (int i = 0; i < LIMBS; i++)
      r.limb[i] = as_factor(limb[i] << SPARE_BITS | (i ? limb[i - 1] >> (LIMB_BITS - SPARE_BITS) : Vector{}));
    return r;
  }

  VECTOR_OUTLINE Eight operator*(const Eight& other) const {
    return divided_sum<F, 1>({this}, {other.scaled()}).reduced();
  }

  // a · b + c · d, with one reduction. That takes a modulus well below half of 2^(64 · F::LIMBS).
  static VECTOR_OUTLINE Eight dot(const Eight& a, const Eight& b, const Eight& c, const Eight& d) {
    return divided_sum<F, 2>({&a, &c}, {b.scaled(), d.scaled()}).reduced();
  }

  WITH_VECTORS Eight squared() const { return *this * *this; }
  static WITH_VECTORS Eight times(const Eight& a, const Eight& b) { return a * b; }
  static WITH_VECTORS Eight square(const Eight& a) { return a * a; }

  // Whether every lane is.
  WITH_VECTORS bool is_zero() const {
    Vector any = limb[0];
    UNROLL for (int i = 1; i < LIMBS; i++)
      any |= limb[i];
    return are_zero(any);
  }

  // One inversion serves all the lanes, so none may be zero.
  VECTOR_OUTLINE Eight inverse() const {
    F values[LANES], before[LANES], product = F::one();
    store(values, 1);
    for (u32 lane = 0; lane < LANES; lane++) before[lane] = product, product = product * values[lane];
    product = product.inverse();
    for (u32 lane = LANES; lane--;) before[lane] = before[lane] * product, product = product * values[lane];
    return load(before, 1);
  }
};

// See lanes.hpp.
template <class F>
struct Lanes {
  using Value = Eight<F>;
  static constexpr u32 WIDTH = LANES;

  static INLINE Value broadcast(const F& value) { return Value::broadcast(value); }
  static INLINE Value load(const F* first, u64 stride) { return Value::load(first, stride); }
  static INLINE void store(F* first, u64 stride, const Value& value) { value.store(first, stride); }
};

template <class F>
struct Lanes<Quadratic<F>> {
  using Part = Eight<F>;
  using Value = Quadratic<Part>;
  static constexpr u32 WIDTH = LANES;

  static INLINE Value load(const Quadratic<F>* first, u64 stride) {
    return {Part::load(&first->c0, 2 * stride), Part::load(&first->c1, 2 * stride)};
  }

  static INLINE void store(Quadratic<F>* first, u64 stride, const Value& value) {
    value.c0.store(&first->c0, 2 * stride), value.c1.store(&first->c1, 2 * stride);
  }
};

// All of the work is inlined here, and so is compiled for these instructions though its source does not say
// so.
template <class F, class Work>
WITH_VECTORS __attribute__((flatten)) void on_lanes(Work work) {
  work(Lanes<F>{});
}

}  // namespace cpu::VECTORS

// Two coordinates fill half of the registers or more, so inlining their sums would gain nothing and take
// minutes to compile. Sums also cost so much here that Karatsuba's product is slower than the plain one.
template <class F>
struct Quadratic<cpu::VECTORS::Eight<F>> {
  using Part = cpu::VECTORS::Eight<F>;
  Part c0, c1;

  template <class Constant>
  static constexpr Quadratic of_words() {
    return {Part::template of_words<Constant>(), {}};
  }

  static WITH_VECTORS Quadratic one() { return {Part::one(), {}}; }
  WITH_VECTORS bool is_zero() const { return c0.is_zero() && c1.is_zero(); }
  VECTOR_OUTLINE Quadratic operator+(const Quadratic& o) const { return {c0 + o.c0, c1 + o.c1}; }
  VECTOR_OUTLINE Quadratic operator-(const Quadratic& o) const { return {c0 - o.c0, c1 - o.c1}; }
  VECTOR_OUTLINE Quadratic operator-() const { return {-c0, -c1}; }

  VECTOR_OUTLINE Quadratic operator*(const Quadratic& o) const {
    return {Part::dot(c0, o.c0, -c1, o.c1), Part::dot(c0, o.c1, c1, o.c0)};
  }

  VECTOR_OUTLINE Quadratic squared() const { return {(c0 + c1) * (c0 - c1), (c0 + c0) * c1}; }
  static Quadratic times(const Quadratic& a, const Quadratic& b) { return a * b; }
  static Quadratic square(const Quadratic& a) { return a.squared(); }

  static Quadratic dot(const Quadratic& a, const Quadratic& b, const Quadratic& c, const Quadratic& d) {
    return a * b + c * d;
  }

  VECTOR_OUTLINE Quadratic inverse() const {
    const Part scale = Part::dot(c0, c0, c1, c1).inverse();
    return {c0 * scale, -(c1 * scale)};
  }
};

#undef VECTOR_INLINE
#undef VECTOR_OUTLINE
#undef VECTORS
#undef WITH_VECTORS
