#pragma once

// The arithmetic on doubles that the kernels use, which Highway 1.0.3 lacks for WebAssembly. It stands in
// Highway's namespace, where its generic operations look for it.

#include <hwy/highway.h>
#include <wasm_simd128.h>

#if !HWY_HAVE_FLOAT64
namespace hwy::HWY_NAMESPACE {

// NOLINTBEGIN(readability-identifier-naming): these are Highway's names.

template <size_t kCount>
HWY_API Vec128<double, kCount> Set(Simd<double, kCount, 0> /*tag*/, double value) {
  return {wasm_f64x2_splat(value)};
}

// Highway's own functions on a lane of 64 bits take it for an integer, and convert that.
template <size_t kCount>
HWY_API double GetLane(Vec128<double, kCount> x) {
  return wasm_f64x2_extract_lane(x.raw, 0);
}
double ExtractLane(Vec128<double>, size_t) = delete;
Vec128<double> InsertLane(Vec128<double>, size_t, double) = delete;

template <size_t kCount>
HWY_API Vec128<double, kCount> operator+(Vec128<double, kCount> a, Vec128<double, kCount> b) {
  return {wasm_f64x2_add(a.raw, b.raw)};
}

template <size_t kCount>
HWY_API Vec128<double, kCount> operator-(Vec128<double, kCount> a, Vec128<double, kCount> b) {
  return {wasm_f64x2_sub(a.raw, b.raw)};
}

template <size_t kCount>
HWY_API Vec128<double, kCount> operator*(Vec128<double, kCount> a, Vec128<double, kCount> b) {
  return {wasm_f64x2_mul(a.raw, b.raw)};
}

template <size_t kCount>
HWY_API Vec128<double, kCount> Min(Vec128<double, kCount> a, Vec128<double, kCount> b) {
  return {wasm_f64x2_min(a.raw, b.raw)};
}

template <size_t kCount>
HWY_API Vec128<double, kCount> Max(Vec128<double, kCount> a, Vec128<double, kCount> b) {
  return {wasm_f64x2_max(a.raw, b.raw)};
}

template <size_t kCount>
HWY_API Vec128<double, kCount> Abs(Vec128<double, kCount> x) {
  return {wasm_f64x2_abs(x.raw)};
}

template <size_t kCount>
HWY_API Vec128<double, kCount> Sqrt(Vec128<double, kCount> x) {
  return {wasm_f64x2_sqrt(x.raw)};
}

template <size_t kCount>
HWY_API Mask128<double, kCount> IsNaN(Vec128<double, kCount> x) {
  return {wasm_f64x2_ne(x.raw, x.raw)};
}

// NOLINTEND(readability-identifier-naming)

}  // namespace hwy::HWY_NAMESPACE
#endif
