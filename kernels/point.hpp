// Points of y² = x³ + b over any field. Formulas: the Explicit-Formulas Database, "xyzz".
#pragma once

#include "field.hpp"

// (0, 0), which is on no such curve, stands for the identity.
template <class F>
struct Affine {
  F x, y;

  INLINE bool is_identity() const { return y.is_zero(); }
  INLINE bool is_on_curve(const F& b) const { return y.squared() == x.squared() * x + b; }
  INLINE Affine negated_if(bool negate) const { return {x, negate ? -y : y}; }
};

// The point (x/zz, y/zzz), where zz³ = zzz². The identity has zz = 0.
template <class F>
struct Point {
  F x, y, zz, zzz;

  static INLINE Point of(const Affine<F>& a) {
    Point point{a.x, a.y, F::one(), F::one()};
    if (a.is_identity()) point.zz = {};
    return point;
  }

  INLINE bool is_identity() const { return zz.is_zero(); }

  // dbl-2008-s-1: 9 products. By value, so that a caller's point can stay in registers.
  static OUTLINE Point twice(Point p) {
    const F u = p.y + p.y, v = u.squared(), w = u * v, s = p.x * v;
    const F xx = p.x.squared(), m = xx + xx + xx, x = m.squared() - s - s;
    return {x, m * (s - x) - w * p.y, v * p.zz, w * p.zzz};
  }

  // madd-2008-s: 10 products.
  INLINE void add(const Affine<F>& other) {
    if (other.is_identity()) return;
    if (is_identity()) {
      *this = {other.x, other.y, F::one(), F::one()};
      return;
    }
    finish(other.x * zz - x, other.y * zzz - y);
  }

  // add-2008-s: 14 products.
  static OUTLINE Point sum(Point a, const Point& b) {
    if (b.is_identity()) return a;
    if (a.is_identity()) return b;
    const F x = b.x * a.zz, y = b.y * a.zzz;
    // An affine point saves four products.
    if (!(b.zzz == F::one() && b.zz == b.zzz)) a = {a.x * b.zz, a.y * b.zzz, a.zz * b.zz, a.zzz * b.zzz};
    a.finish(x - a.x, y - a.y);
    return a;
  }

  INLINE void add(const Point& other) { *this = sum(*this, other); }

  INLINE Affine<F> affine(const F& zzz_inverse) const {
    return {x * (zz * zzz_inverse).squared(), y * zzz_inverse};
  }

 private:
  // Adds the point (x + dx, y + dy) over the same denominators.
  INLINE void finish(const F& dx, const F& dy) {
    if (dx.is_zero()) {
      *this = dy.is_zero() ? twice(*this) : Point{};
      return;
    }
    const F dx2 = dx.squared(), dx3 = dx * dx2, q = x * dx2;
    zz = zz * dx2;
    zzz = zzz * dx3;
    x = dy.squared() - dx3 - q - q;
    y = F::dot(dy, q - x, -y, dx3);
  }
};
