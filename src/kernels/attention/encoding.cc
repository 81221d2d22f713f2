#include "kernels/attention/encoding.h"

#include <bit>

#include "kernels/attention/attention.h"
#include "kernels/vector/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/encoding.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/attention/operands-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

template <Encoding kEncoding>
void decode_row(const std::byte* from, float* to, int64_t count) {
  for_each_span(count, [&](auto span) HWY_ATTR { span.store(load_as<kEncoding>(from, span), to); });
}

void decode_nibbles(const std::byte* from, float* to, int64_t count) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(from);
  const auto value = [](Words nibbles) HWY_ATTR { return hn::ConvertTo(kF32, hn::Sub(nibbles, word(8))); };
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const Words pairs = hn::PromoteTo(kWords, hn::LoadU(hn::Rebind<uint8_t, FloatTag>(), bytes + i / 2));
    hn::StoreInterleaved2(value(hn::And(pairs, word(15))), value(hn::ShiftRight<4>(pairs)), kF32, to + i);
  }
  for (; i < count; ++i) to[i] = static_cast<float>(decode_element({from, 0, 1, Encoding::kNibbles}, i));
}

void transpose_floats(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                      int64_t to_stride) {
  for_each_span(columns, [&](auto span) HWY_ATTR {
    for_each_column<Encoding::kFloat>(
        lane_rows(from + span.start * from_stride, from_stride, span.count), rows,
        [&](int64_t row, Floats elements) HWY_ATTR { span.store(elements, to + row * to_stride); });
  });
}

}  // namespace

void decode_rows(const HeadMatrices<const void>& matrices, int64_t offset, int64_t rows, int64_t columns,
                 float* to, int64_t to_stride) {
  // By encoding.
  static constexpr std::array<void (*)(const std::byte*, float*, int64_t), 7> kDecoders = {
      nullptr,
      nullptr,
      decode_row<Encoding::kFloat16>,
      decode_row<Encoding::kBfloat16>,
      decode_row<Encoding::kInt8>,
      decode_row<Encoding::kFloat8>,
      decode_nibbles};
  const auto decode = kDecoders[static_cast<size_t>(matrices.encoding)];
  if (matrices.column_stride == 1 && matrices.encoding == Encoding::kFloat) {
    // A small head's row is copied in less time than a call takes.
    const float* from = static_cast<const float*>(matrices.data) + offset;
    for (const int64_t stride = matrices.row_stride; rows-- > 0; from += stride, to += to_stride)
      for_each_span(columns, [&](auto span) HWY_ATTR { span.store(span.load(from), to); });
  } else if (matrices.column_stride == 1 && decode != nullptr) {
    for (int64_t row = 0; row < rows; ++row)
      decode(matrices.address(offset, row), to + row * to_stride, columns);
  } else if (matrices.row_stride == 1 && matrices.encoding == Encoding::kFloat) {
    transpose_floats(static_cast<const float*>(matrices.data) + offset, matrices.column_stride, rows, columns,
                     to, to_stride);
  } else {
    for (int64_t row = 0; row < rows; ++row, offset += matrices.row_stride, to += to_stride) {
      for (int64_t i = 0; i < columns; ++i)
        to[i] = static_cast<float>(decode_element(matrices, offset + i * matrices.column_stride));
    }
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {
namespace {

/// To `-limit..limit - 1`. NaN becomes the highest, as in ONNX Runtime.
int saturated(float value, float limit) {
  return static_cast<int>(std::lrint(std::max(-limit, std::min(limit - 1, value))));
}

uint8_t float8_of(float value) {
  if (std::isnan(value)) return 0x7F;
  const float magnitude = std::min(std::abs(value), 448.0F);
  const auto bits = std::bit_cast<int32_t>(magnitude);
  const int64_t code = magnitude < 0x1p-6F ? std::lrint(magnitude * 0x1p9F)
                                           : ((bits + 0x7FFFF + ((bits >> 20) & 1)) >> 20) - kFloat8Rebias;
  return static_cast<uint8_t>(std::signbit(value) ? code + 0x80 : code);
}

}  // namespace

double decode_element(const HeadMatrices<const void>& matrices, int64_t offset) {
  switch (matrices.encoding) {
    case Encoding::kFloat:
      return static_cast<const float*>(matrices.data)[offset];
    case Encoding::kDouble:
      return static_cast<const double*>(matrices.data)[offset];
    case Encoding::kNibbles:
      return ((static_cast<const uint8_t*>(matrices.data)[offset / 2] >> (offset % 2 * 4)) & 15) - 8;
    default:
      float element = 0;
      decode_rows({matrices.data, 0, 1, matrices.encoding}, offset, 1, 1, &element, 0);
      return element;
  }
}

void decode_rows(const HeadMatrices<const void>& matrices, int64_t offset, int64_t rows, int64_t columns,
                 float* to, int64_t to_stride) {
  SARDONYX_DISPATCH(decode_rows)(matrices, offset, rows, columns, to, to_stride);
}

void encode_row(const float* from, Encoding encoding, void* to, int64_t count) {
  auto* bytes = static_cast<uint8_t*>(to);
  switch (encoding) {
    case Encoding::kFloat:
      std::copy_n(from, count, static_cast<float*>(to));
      return;
    case Encoding::kDouble:
      std::copy_n(from, count, static_cast<double*>(to));
      return;
    case Encoding::kFloat16:
      return float_to_float16(from, static_cast<uint16_t*>(to), count);
    case Encoding::kBfloat16:
      return float_to_bfloat16(from, static_cast<uint16_t*>(to), count);
    case Encoding::kInt8:
      for (int64_t i = 0; i < count; ++i) bytes[i] = static_cast<uint8_t>(saturated(from[i], 128));
      return;
    case Encoding::kFloat8:
      std::transform(from, from + count, bytes, float8_of);
      return;
    case Encoding::kNibbles:
      for (int64_t i = 0; i < count / 2; ++i)
        bytes[i] =
            static_cast<uint8_t>(saturated(from[2 * i], 8) + 8 + (saturated(from[2 * i + 1], 8) + 8) * 16);
      return;
  }
}

}  // namespace sardonyx::kernels
#endif
