#include "tensor/bit_packing.h"

#include "tensor/element_types.h"

namespace sardonyx {

int64_t stored_size(ElementType type, int64_t count) {
  return ceil_div(checked_multiply(count, bits_of(type)), 8);
}

Tensor unpack_bits(ElementType type, const Shape& shape, std::string_view bytes) {
  Tensor tensor(type, shape);
  const int bits = bits_of(type);
  const auto* packed = reinterpret_cast<const uint8_t*>(bytes.data());
  auto* elements = static_cast<uint8_t*>(tensor.raw_data());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t byte = i * bits / 8;
    const int shift = static_cast<int>(i * bits % 8);
    const unsigned window = packed[byte] | (shift + bits > 8 ? unsigned{packed[byte + 1]} << 8 : 0);
    elements[i] = static_cast<uint8_t>((window >> shift) & ((1U << bits) - 1));
  }
  return tensor;
}

void pack_bits(const Tensor& tensor, int64_t first, int64_t count, std::string& packed) {
  const auto* elements = static_cast<const uint8_t*>(tensor.raw_data()) + first;
  const int bits = bits_of(tensor.type());
  packed.clear();
  unsigned window = 0;
  int filled = 0;
  for (int64_t i = 0; i < count; ++i) {
    window |= (elements[i] & ((1U << bits) - 1)) << filled;
    for (filled += bits; filled >= 8; filled -= 8, window >>= 8) packed += static_cast<char>(window);
  }
  if (filled > 0) packed += static_cast<char>(window);
}

}  // namespace sardonyx
