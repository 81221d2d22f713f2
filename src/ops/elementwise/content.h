#pragma once

// Arithmetic on the elements of shape tensors at load. Unlike the operators of `Dim` these never throw: what
// might overflow or fail is unknown, and left to the kernel. Truth values are 0 and 1.

#include "graph/dim.h"

namespace sardonyx::elementwise::content {

inline bool is_small(const Dim& a) {
  constexpr int64_t kLimit = int64_t{1} << 31;
  return !a.is_number() || (a.number() >= -kLimit && a.number() <= kLimit);
}

inline Dim add(const Dim& a, const Dim& b) { return is_small(a) && is_small(b) ? a + b : Dim::unknown(); }
inline Dim subtract(const Dim& a, const Dim& b) {
  return is_small(a) && is_small(b) ? a - b : Dim::unknown();
}
inline Dim multiply(const Dim& a, const Dim& b) {
  return is_small(a) && is_small(b) ? a * b : Dim::unknown();
}

/// Rounds towards zero.
inline Dim divide(const Dim& a, const Dim& b) {
  if (b == 0 || !is_small(a) || !is_small(b)) return Dim::unknown();
  if (a.is_number() && b.is_number()) return a.number() / b.number();
  const Dim quotient = floor_div(a, b);
  return (a.is_nonnegative() && b.is_nonnegative()) || multiply(quotient, b) == a ? quotient : Dim::unknown();
}

/// Only where both kinds of remainder agree.
inline Dim modulo(const Dim& a, const Dim& b) {
  return a.is_nonnegative() && b.is_nonnegative() ? subtract(a, multiply(divide(a, b), b)) : Dim::unknown();
}

inline Dim negation(const Dim& a) { return a.is_number() ? Dim(a == 0 ? 1 : 0) : Dim::unknown(); }

inline Dim less(const Dim& a, const Dim& b) {
  if (a.is_number() && b.is_number()) return a.number() < b.number() ? 1 : 0;
  if (subtract(a, b).is_nonnegative()) return 0;
  return subtract(subtract(b, a), 1).is_nonnegative() ? Dim(1) : Dim::unknown();
}

inline Dim equal(const Dim& a, const Dim& b) {
  if (a == b) return 1;
  if (less(a, b) == 1 || less(b, a) == 1) return 0;
  return Dim::unknown();
}

inline Dim both(const Dim& a, const Dim& b) {
  return a == 0 || b == 1 ? a : b == 0 || a == 1 ? b : Dim::unknown();
}
inline Dim any(const Dim& a, const Dim& b) { return negation(both(negation(a), negation(b))); }

}  // namespace sardonyx::elementwise::content
