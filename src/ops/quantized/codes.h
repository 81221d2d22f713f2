#pragma once

// What the quantised operators share: their view of element types, scales and zero points.

#include "graph/args.h"
#include "graph/inference.h"
#include "kernels/vector/quantize.h"

namespace sardonyx {

inline constexpr Types<int8_t, uint8_t> kByteCodes;
inline constexpr Types<float> kScales;

/// Whether `kernels::CodeType` can describe the type.
inline bool is_integer_code(ElementType type) { return is_integer(type) && bits_of(type) <= 16; }
kernels::CodeType code_type(ElementType type);

inline const uint8_t* bytes_of(const Tensor& tensor) {
  return static_cast<const uint8_t*>(tensor.raw_data());
}

/// Converts elements `first..first + count` of a tensor of codes, zero points or scales.
void read_floats(const Tensor& tensor, int64_t first, int64_t count, float* to);

/// Throws unless input `i`, if present, has one element.
void require_single(const Inference& node, int i);

/// From a scale of one element and its zero point, which may be null.
kernels::Quantization read_quantization(const Tensor& scale, const Tensor* zero_point, ElementType type);
/// The same from an input, and the optional one after it.
kernels::Quantization read_quantization(const Args& args, int scale_input, ElementType type);

}  // namespace sardonyx
