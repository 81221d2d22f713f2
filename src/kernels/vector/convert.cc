#include "kernels/vector/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/convert.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE void store_halves(Words words, uint16_t* to) {
  hn::StoreU(hn::DemoteTo(kHalves, hn::And(words, word(0xFFFF))), kHalves, to);
}

#if SARDONYX_CONVERTS_FLOAT16
HWY_INLINE void narrow_float16(const float* from, uint16_t* to) {
  hn::StoreU(hn::BitCast(kHalves, hn::DemoteTo(kFloat16s, load(from))), kHalves, to);
}
#else
HWY_INLINE void narrow_float16(const float* from, uint16_t* to) {
  const Words bits = hn::BitCast(kWords, load(from));
  const Words magnitude = hn::And(bits, word(0x7FFFFFFF));
  const Words odd = hn::And(hn::ShiftRight<13>(magnitude), word(1));
  const Words normal = hn::ShiftRight<13>(hn::Add(hn::Add(magnitude, word(0xFFF - kRebias)), odd));
  const Words denormal = hn::BitCast(kWords, hn::Add(hn::BitCast(kF32, magnitude), splat(0.5F)));
  Words result =
      hn::IfThenElse(hn::Lt(magnitude, word(kRebias + (1 << 23))), denormal, hn::Min(normal, word(0x7C00)));
  result = hn::IfThenElse(hn::Gt(magnitude, word(0x7F800000)), word(0x7E00), result);
  store_halves(hn::Or(result, hn::And(hn::ShiftRight<16>(bits), word(0x8000))), to);
}
#endif

HWY_INLINE void widen_float16(const uint16_t* from, float* to) { store(load_float16(from), to); }
HWY_INLINE void widen_bfloat16(const uint16_t* from, float* to) { store(load_bfloat16(from), to); }

HWY_INLINE void narrow_bfloat16(const float* from, uint16_t* to) {
  const Floats x = load(from);
  const Words bits = hn::BitCast(
      kWords, hn::IfThenElse(hn::Eq(x, x), x, hn::CopySign(hn::BitCast(kF32, word(0x7FC00000)), x)));
  const Words odd = hn::And(hn::ShiftRight<16>(bits), word(1));
  store_halves(hn::ShiftRight<16>(hn::Add(hn::Add(bits, word(0x7FFF)), odd)), to);
}

HWY_INLINE void truncate_to_int32(const float* from, int32_t* to) {
  const Floats x = load(from);
  hn::StoreU(hn::ConvertTo(kWords, hn::IfThenElseZero(hn::Eq(x, x), x)), kWords, to);
}

template <auto kConvertVector, class From, class To>
HWY_INLINE void convert_all(const From* from, To* to, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) kConvertVector(from + i, to + i);
  if (i == count) return;
  From last[kLanes] = {};
  To converted[kLanes];
  std::copy_n(from + i, count - i, last);
  kConvertVector(last, converted);
  std::copy_n(converted, count - i, to + i);
}

}  // namespace

void float16_to_float(const uint16_t* from, float* to, int64_t count) {
  convert_all<widen_float16>(from, to, count);
}
void float_to_float16(const float* from, uint16_t* to, int64_t count) {
  convert_all<narrow_float16>(from, to, count);
}
void bfloat16_to_float(const uint16_t* from, float* to, int64_t count) {
  convert_all<widen_bfloat16>(from, to, count);
}
void float_to_bfloat16(const float* from, uint16_t* to, int64_t count) {
  convert_all<narrow_bfloat16>(from, to, count);
}
void float_to_int32(const float* from, int32_t* to, int64_t count) {
  convert_all<truncate_to_int32>(from, to, count);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void float16_to_float(const uint16_t* from, float* to, int64_t count) {
  SARDONYX_DISPATCH(float16_to_float)(from, to, count);
}
void float_to_float16(const float* from, uint16_t* to, int64_t count) {
  SARDONYX_DISPATCH(float_to_float16)(from, to, count);
}
void bfloat16_to_float(const uint16_t* from, float* to, int64_t count) {
  SARDONYX_DISPATCH(bfloat16_to_float)(from, to, count);
}
void float_to_bfloat16(const float* from, uint16_t* to, int64_t count) {
  SARDONYX_DISPATCH(float_to_bfloat16)(from, to, count);
}
void float_to_int32(const float* from, int32_t* to, int64_t count) {
  SARDONYX_DISPATCH(float_to_int32)(from, to, count);
}

}  // namespace sardonyx::kernels
#endif
