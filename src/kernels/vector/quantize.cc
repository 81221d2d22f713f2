#include "kernels/vector/quantize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/quantize.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/vector/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

/// Calls `body(first, lanes, scale, zero_point)` for each vector.
template <class Body>
HWY_INLINE void for_each_scaled(int64_t count, Scaling scaling, const Body& body) {
  if (scaling.varies) {
    for (int64_t i = 0; i < count; i += kLanes) {
      body(i, count - i, load_some(scaling.scales + i, count - i),
           load_some(scaling.zero_points + i, count - i));
    }
    return;
  }
  const Floats scale = splat(*scaling.scales);
  const Floats zero_point = splat(*scaling.zero_points);
  for_each_vector(
      count, [&](int64_t i, int64_t lanes) SARDONYX_INLINE_LAMBDA { body(i, lanes, scale, zero_point); });
}

template <class Code>
void quantize_to(const float* x, Code* codes, int64_t count, CodeType type, Scaling scaling) {
  const CodeLanes coder(type);
  for_each_scaled(
      count, scaling, [&](int64_t i, int64_t lanes, Floats scale, Floats zero_point) SARDONYX_INLINE_LAMBDA {
        store_codes(coder.encode(hn::Div(load_some(x + i, lanes), scale), zero_point), codes + i, lanes);
      });
}

template <class Code>
void dequantize_from(const Code* codes, float* y, int64_t count, CodeType type, Scaling scaling) {
  const CodeLanes coder(type);
  for_each_scaled(
      count, scaling, [&](int64_t i, int64_t lanes, Floats scale, Floats zero_point) SARDONYX_INLINE_LAMBDA {
        store_some(hn::Mul(coder.decode(load_codes(codes + i, lanes), zero_point), scale), y + i, lanes);
      });
}

/// A code that is put into the low bits of `kRounder` is a float already.
class ByteDecoder {
 public:
  HWY_INLINE explicit ByteDecoder(const Quantization& of)
      : base_(splat(kRounder - static_cast<float>(of.type.lowest()))),
        zero_(hn::Add(base_, splat(of.zero_point))),
        scale_(splat(of.scale)) {}

  HWY_INLINE Floats values(const uint8_t* codes, int64_t lanes) const {
    return hn::Mul(hn::Sub(hn::Xor(hn::BitCast(kF32, load_codes(codes, lanes)), base_), zero_), scale_);
  }

 private:
  Floats base_;
  Floats zero_;
  Floats scale_;
};

template <class Code>
void add_bytes(const uint8_t* a, const Quantization& of_a, const uint8_t* b, const Quantization& of_b,
               uint8_t* y, const Quantization& of_y, int64_t count) {
  const float a_ratio = of_a.scale / of_y.scale;
  const float b_ratio = of_b.scale / of_y.scale;
  const Floats offset =
      splat(static_cast<float>(-double{a_ratio} * of_a.zero_point - double{b_ratio} * of_b.zero_point));
  ByteEncoder(of_y).write(y, count, [=](int64_t i, int64_t lanes) SARDONYX_INLINE_LAMBDA {
    const Floats first = hn::ConvertTo(kF32, load_codes(reinterpret_cast<const Code*>(a) + i, lanes));
    const Floats second = hn::ConvertTo(kF32, load_codes(reinterpret_cast<const Code*>(b) + i, lanes));
    return hn::MulAdd(first, splat(a_ratio), hn::MulAdd(second, splat(b_ratio), offset));
  });
}

}  // namespace

void quantize(const float* x, void* codes, int64_t count, CodeType type, Scaling scaling) {
  if (type.bits > 8) return quantize_to(x, static_cast<uint16_t*>(codes), count, type, scaling);
  quantize_to(x, static_cast<uint8_t*>(codes), count, type, scaling);
}

void dequantize(const void* codes, float* y, int64_t count, CodeType type, Scaling scaling) {
  if (type.bits > 8) return dequantize_from(static_cast<const uint16_t*>(codes), y, count, type, scaling);
  dequantize_from(static_cast<const uint8_t*>(codes), y, count, type, scaling);
}

void dequantize_words(const int32_t* codes, float* y, int64_t count, Scaling scaling) {
  for_each_scaled(
      count, scaling, [&](int64_t i, int64_t lanes, Floats scale, Floats zero_point) SARDONYX_INLINE_LAMBDA {
        int32_t rest[kLanes] = {};
        if (lanes < kLanes) std::copy_n(codes + i, lanes, rest);
        const Floats values = hn::ConvertTo(kF32, hn::LoadU(kWords, lanes < kLanes ? rest : codes + i));
        store_some(hn::Mul(hn::Sub(values, zero_point), scale), y + i, lanes);
      });
}

void quantize_and_dequantize(const float* x, float* y, int64_t count, const Quantization& quantization) {
  const CodeLanes coder(quantization.type);
  const Floats scale = splat(quantization.scale);
  const Floats zero_point = splat(quantization.zero_point);
  for_each_vector(count, [&](int64_t i, int64_t lanes) SARDONYX_INLINE_LAMBDA {
    const Floats nearest = coder.nearest(hn::Div(load_some(x + i, lanes), scale), zero_point);
    store_some(hn::Mul(hn::Sub(nearest, splat(kRounder)), scale), y + i, lanes);
  });
}

void combine_bytes(CodeOperation operation, const uint8_t* a, const Quantization& of_a, const uint8_t* b,
                   const Quantization& of_b, uint8_t* y, const Quantization& of_y, int64_t count) {
  if (operation == CodeOperation::kAddDirectly)
    return (of_y.type.is_signed ? add_bytes<int8_t> : add_bytes<uint8_t>)(a, of_a, b, of_b, y, of_y, count);
  const ByteDecoder left(of_a);
  const ByteDecoder right(of_b);
  const Floats scale = splat(of_y.scale);
  const ByteEncoder encoder(of_y);
  const auto is_moderate = [](const Quantization& of) { return of.scale > 1e-10F && of.scale < 1e10F; };
  if (HWY_NATIVE_FMA && operation == CodeOperation::kAdd && is_moderate(of_a) && is_moderate(of_b) &&
      is_moderate(of_y)) {
    // A product with the reciprocal, corrected once by its remainder, rounds as the far slower division does.
    const Floats reciprocal = splat(1 / of_y.scale);
    return encoder.write(y, count, [&](int64_t i, int64_t lanes) SARDONYX_INLINE_LAMBDA {
      const Floats sum = hn::Add(left.values(a + i, lanes), right.values(b + i, lanes));
      const Floats estimate = hn::Mul(sum, reciprocal);
      return hn::MulAdd(hn::NegMulAdd(estimate, scale, sum), reciprocal, estimate);
    });
  }
  encoder.write(y, count, [&](int64_t i, int64_t lanes) SARDONYX_INLINE_LAMBDA {
    const Floats first = left.values(a + i, lanes);
    const Floats second = right.values(b + i, lanes);
    return hn::Div(operation == CodeOperation::kAdd ? hn::Add(first, second) : hn::Mul(first, second), scale);
  });
}

ValueRange range_with_zero(const float* x, int64_t count) {
  Floats lowest = hn::Zero(kF32);
  Floats highest = hn::Zero(kF32);
  for_each_vector(count, [&](int64_t i, int64_t lanes) SARDONYX_INLINE_LAMBDA {
    const Floats values = load_some(x + i, lanes);
    lowest = hn::Min(values, lowest);
    highest = hn::Max(values, highest);
  });
  return {hn::GetLane(hn::MinOfLanes(kF32, lowest)), max_of(highest)};
}

void flip_sign_bits(const uint8_t* from, uint8_t* to, int64_t count) {
  constexpr hn::ScalableTag<uint8_t> kBytes;
  constexpr int64_t kStep = hn::MaxLanes(kBytes);
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) {
    hn::StoreU(hn::Xor(hn::LoadU(kBytes, from + i), hn::Set(kBytes, 0x80)), kBytes, to + i);
  }
  for (; i < count; ++i) to[i] = from[i] ^ 0x80;
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void quantize(const float* x, void* codes, int64_t count, CodeType type, Scaling scaling) {
  SARDONYX_DISPATCH(quantize)(x, codes, count, type, scaling);
}

void dequantize(const void* codes, float* y, int64_t count, CodeType type, Scaling scaling) {
  SARDONYX_DISPATCH(dequantize)(codes, y, count, type, scaling);
}

void quantize_and_dequantize(const float* x, float* y, int64_t count, const Quantization& quantization) {
  SARDONYX_DISPATCH(quantize_and_dequantize)(x, y, count, quantization);
}

void dequantize_words(const int32_t* codes, float* y, int64_t count, Scaling scaling) {
  SARDONYX_DISPATCH(dequantize_words)(codes, y, count, scaling);
}

void combine_codes(CodeOperation operation, const uint8_t* a, const Quantization& of_a, const uint8_t* b,
                   const Quantization& of_b, uint8_t* y, const Quantization& of_y, int64_t count) {
  SARDONYX_DISPATCH(combine_bytes)(operation, a, of_a, b, of_b, y, of_y, count);
}

ValueRange range_with_zero(const float* x, int64_t count) {
  return SARDONYX_DISPATCH(range_with_zero)(x, count);
}

void flip_sign_bits(const uint8_t* from, uint8_t* to, int64_t count) {
  SARDONYX_DISPATCH(flip_sign_bits)(from, to, count);
}

}  // namespace sardonyx::kernels
#endif
