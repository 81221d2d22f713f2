#include "ops/quantized/codes.h"

#include <algorithm>

#include "kernels/vector/convert.h"
#include "tensor/narrow_floats.h"

namespace sardonyx {

kernels::CodeType code_type(ElementType type) {
  using enum ElementType;
  return {bits_of(type), type == kInt2 || type == kInt4 || type == kInt8 || type == kInt16};
}

void read_floats(const Tensor& tensor, int64_t first, int64_t count, float* to) {
  const ElementType type = tensor.type();
  if (is_integer_code(type)) {
    constexpr float kOne = 1;
    constexpr float kZero = 0;
    kernels::dequantize(bytes_of(tensor) + first * size_of(type), to, count, code_type(type),
                        {&kOne, &kZero});
  } else if (is_half(type)) {
    const auto* halves = static_cast<const uint16_t*>(tensor.raw_data()) + first;
    (type == ElementType::kFloat16 ? kernels::float16_to_float : kernels::bfloat16_to_float)(halves, to,
                                                                                             count);
  } else if (is_float(type) && bits_of(type) <= 8) {
    const uint8_t* bytes = bytes_of(tensor) + first;
    for (int64_t i = 0; i < count; ++i) to[i] = decode_narrow_float(type, bytes[i]);
  } else {
    dispatch(Types<float, int32_t>{}, type,
             [&]<class T>() { std::copy_n(tensor.data<T>() + first, count, to); });
  }
}

void require_single(const Inference& node, int i) {
  if (!node.has_input(i) || !node.input(i).shape) return;
  require(!differ(product(node.shape(i)), 1), "input {} must have one element, but has the shape {}", i,
          node.shape(i));
}

kernels::Quantization read_quantization(const Tensor& scale, const Tensor* zero_point, ElementType type) {
  kernels::Quantization quantization{code_type(type), *scale.data<float>()};
  if (zero_point != nullptr) read_floats(*zero_point, 0, 1, &quantization.zero_point);
  return quantization;
}

kernels::Quantization read_quantization(const Args& args, int scale_input, ElementType type) {
  return read_quantization(args.input(scale_input),
                           args.has_input(scale_input + 1) ? &args.input(scale_input + 1) : nullptr, type);
}

}  // namespace sardonyx
