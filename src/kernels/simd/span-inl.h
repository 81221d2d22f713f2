// Walks arrays a vector at a time, with one loop body for the whole vectors and for the rest.

#if defined(SARDONYX_KERNELS_SPAN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_SPAN_INL_H_
#undef SARDONYX_KERNELS_SPAN_INL_H_
#else
#define SARDONYX_KERNELS_SPAN_INL_H_
#endif

#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

/// The elements `start..start + count` of any array.
template <bool kWhole>
struct VectorSpan {
  int64_t start;
  int64_t count;

  HWY_INLINE Floats load(const float* array) const {
    return kWhole ? hn::LoadU(kF32, array + start) : load_first(array + start, count);
  }
  HWY_INLINE void store(Floats vector, float* array) const {
    if constexpr (kWhole) {
      hn::StoreU(vector, kF32, array + start);
    } else {
      store_first(vector, array + start, count);
    }
  }
  /// `vector`, with `filler` in the lanes past the end.
  HWY_INLINE Floats padded(Floats vector, Floats filler) const {
    return kWhole ? vector : hn::IfThenElse(hn::FirstN(kF32, static_cast<size_t>(count)), vector, filler);
  }
};

template <class Body>
HWY_INLINE HWY_FLATTEN void for_each_span(int64_t count, const Body& body) {
  int64_t start = 0;
  for (; start + kLanes <= count; start += kLanes) body(VectorSpan<true>{start, kLanes});
  if (start < count) body(VectorSpan<false>{start, count - start});
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
