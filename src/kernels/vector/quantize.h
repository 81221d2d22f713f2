#pragma once

// Conversions between floats and integer codes: `value = (code - zero_point) * scale`.

#include "base/integers.h"

namespace sardonyx::kernels {

/// An integer type of at most 16 bits. Up to 8 bits take a byte, whose unused high bits are zero.
struct CodeType {
  int bits = 8;
  bool is_signed = false;

  int lowest() const { return is_signed ? -(1 << (bits - 1)) : 0; }
  int highest() const { return lowest() + mask(); }
  int mask() const { return (1 << bits) - 1; }
  /// The number that the low bits of `raw` stand for.
  int decode(int raw) const { return ((raw & mask()) ^ -lowest()) + lowest(); }
};

/// One scale and zero point for a whole tensor.
struct Quantization {
  CodeType type = {};
  float scale = 1;
  float zero_point = 0;
};

/// The scales and zero points of a run of elements: one of each, or one for each element if `varies`.
struct Scaling {
  const float* scales;
  const float* zero_points;
  bool varies = false;
};

/// Rounds ties to even and saturates. NaN becomes the lowest code.
void quantize(const float* x, void* codes, int64_t count, CodeType type, Scaling scaling);
void dequantize(const void* codes, float* y, int64_t count, CodeType type, Scaling scaling);
/// The same for int32.
void dequantize_words(const int32_t* codes, float* y, int64_t count, Scaling scaling);

/// Both in one pass. `y` may be `x`.
void quantize_and_dequantize(const float* x, float* y, int64_t count, const Quantization& quantization);

enum class CodeOperation {
  kAdd,
  kMultiply,
  /// Takes the codes straight to the result's scale. That is quicker, but may round otherwise near a tie.
  kAddDirectly,
};
/// Dequantises two runs of 8-bit codes, combines them, and quantises the result. `y` may be `a` or `b`.
void combine_codes(CodeOperation operation, const uint8_t* a, const Quantization& of_a, const uint8_t* b,
                   const Quantization& of_b, uint8_t* y, const Quantization& of_y, int64_t count);

struct ValueRange {
  float lowest = 0;
  float highest = 0;
};
/// The smallest range that holds zero and every element that is not NaN.
ValueRange range_with_zero(const float* x, int64_t count);

/// Turns int8 codes into the uint8 codes that are 128 higher. `to` may be `from`.
void flip_sign_bits(const uint8_t* from, uint8_t* to, int64_t count);

}  // namespace sardonyx::kernels
