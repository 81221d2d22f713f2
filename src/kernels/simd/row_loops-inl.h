// Loops over a row of floats whose body is written once, for whole vectors and for the last partial one.

#if defined(SARDONYX_KERNELS_ROW_LOOPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_ROW_LOOPS_INL_H_
#undef SARDONYX_KERNELS_ROW_LOOPS_INL_H_
#else
#define SARDONYX_KERNELS_ROW_LOOPS_INL_H_
#endif

#include "kernels/simd/simd-inl.h"

/// Follows the parameters of a lambda that is the body of a vector loop.
#define SARDONYX_LOOP_BODY HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

struct AllLanes {
  HWY_INLINE Floats read(const float* from) const { return load(from); }
  HWY_INLINE void write(Floats vector, float* to) const { store(vector, to); }
  HWY_INLINE Floats or_else(Floats vector, float /*filler*/) const { return vector; }
};

struct FirstLanes {
  int64_t count;

  HWY_INLINE Floats read(const float* from) const { return load_first(from, count); }
  HWY_INLINE void write(Floats vector, float* to) const { store_first(vector, to, count); }
  /// Replaces the lanes that lie past the end of the row.
  HWY_INLINE Floats or_else(Floats vector, float filler) const {
    return hn::IfThenElse(hn::FirstN(kF32, static_cast<size_t>(count)), vector, splat(filler));
  }
};

/// Calls `body(position, lanes)` for each vector of `begin..end`.
template <class Body>
HWY_INLINE void for_row(int64_t begin, int64_t end, const Body& body) {
  int64_t i = begin;
  for (; i + kLanes <= end; i += kLanes) body(i, AllLanes{});
  if (i < end) body(i, FirstLanes{end - i});
}

/// Combines `term(position, lanes)` over a row, lane by lane, in four chains that hide the latency.
template <class Term, class Combine>
HWY_INLINE Floats fold_lanes(int64_t count, float neutral, const Term& term, const Combine& combine) {
  Floats a = splat(neutral);
  int64_t i = 0;
  if (count >= 4 * kLanes) {
    Floats b = a;
    Floats c = a;
    Floats d = a;
    for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
      a = combine(a, term(i, AllLanes{}));
      b = combine(b, term(i + kLanes, AllLanes{}));
      c = combine(c, term(i + 2 * kLanes, AllLanes{}));
      d = combine(d, term(i + 3 * kLanes, AllLanes{}));
    }
    a = combine(combine(a, b), combine(c, d));
  }
  for_row(i, count, [&](int64_t at, auto lanes) SARDONYX_LOOP_BODY {
    a = combine(a, lanes.or_else(term(at, lanes), neutral));
  });
  return a;
}

/// The sum of `term(position, lanes)`. A long row is added up in pieces, so that errors do not grow with it.
template <class Term>
HWY_INLINE double sum_row(int64_t count, const Term& term) {
  constexpr int64_t kPiece = 256 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += kPiece) {
    total += sum_of(fold_lanes(
        std::min(kPiece, count - first), 0,
        [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY { return term(first + i, lanes); },
        [](Floats a, Floats b) SARDONYX_LOOP_BODY { return hn::Add(a, b); }));
  }
  return total;
}

/// Adds to a sum in memory, and carries what is rounded off in `lost` (Kahan's method).
HWY_INLINE void add_compensated(Floats term, float* sum, float* lost) {
  const Floats before = load(sum);
  const Floats corrected = hn::Sub(term, load(lost));
  const Floats after = hn::Add(before, corrected);
  store(hn::Sub(hn::Sub(after, before), corrected), lost);
  store(after, sum);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
