#include "tensors.h"

#include <cstring>

#include "tensor/bit_packing.h"
#include "tensor/element_types.h"

namespace sardonyx::web {
namespace {

using Length = std::uint32_t;

Tensor read_strings(Shape shape, const char* next) {
  Tensor tensor(ElementType::kString, std::move(shape));
  for (std::string& text : std::span(tensor.data<std::string>(), tensor.size())) {
    Length length = 0;
    std::memcpy(&length, next, sizeof length);
    text.assign(next + sizeof length, length);
    next += sizeof length + length;
  }
  return tensor;
}

void write_strings(const Tensor& tensor, std::string& bytes) {
  for (const std::string& text : tensor.values<std::string>()) {
    const auto length = static_cast<Length>(text.size());
    bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
  }
}

}  // namespace

Tensor from_wire(const WireTensor& wire) {
  const auto type = static_cast<ElementType>(wire.type);
  Shape shape(wire.shape.data, wire.shape.data + wire.shape.size);
  if (type == ElementType::kString) return read_strings(std::move(shape), wire.elements.data);
  if (type == ElementType::kBool) {
    // JavaScript keeps them in a Uint8Array, which may hold any byte.
    for (char& truth : wire.elements.items()) truth = truth != 0 ? 1 : 0;
  }
  if (bits_of(type) < 8) return unpack_bits(type, shape, view_of(wire.elements));
  return Tensor::borrow(type, std::move(shape), wire.elements.data);
}

WireTensor to_wire(std::uint32_t position, const Tensor& tensor, std::deque<std::string>& storage) {
  Bytes elements{static_cast<char*>(const_cast<void*>(tensor.raw_data())), tensor.byte_size()};
  if (const bool is_text = tensor.type() == ElementType::kString; is_text || bits_of(tensor.type()) < 8) {
    std::string& bytes = storage.emplace_back();
    if (is_text) {
      write_strings(tensor, bytes);
    } else {
      pack_bits(tensor, 0, tensor.size(), bytes);
    }
    elements = {bytes.data(), bytes.size()};
  }
  return {position,
          static_cast<std::uint32_t>(tensor.type()),
          {tensor.shape().data(), tensor.shape().size()},
          elements};
}

}  // namespace sardonyx::web
