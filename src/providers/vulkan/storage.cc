#include "providers/vulkan/storage.h"

#include <cstring>

#include "graph/evaluate.h"
#include "tensor/element_types.h"

namespace sardonyx::vulkan {
namespace {

ElementType stored_type(ElementType type) { return is_packed(type) ? type : unpacked_type(type); }

}  // namespace

bool is_packed(ElementType type) {
  return is_half(type) || type == ElementType::kUint8 || type == ElementType::kInt4 ||
         type == ElementType::kUint4;
}

ElementType unpacked_type(ElementType type) {
  return size_of(type) >= 4 ? type : is_half(type) ? ElementType::kFloat : ElementType::kInt32;
}

bool is_storable(ElementType type) { return (kNumbers + kBools).contains(type) || is_half(type); }

void store(const Tensor& tensor, std::byte* to) {
  if (tensor.size() > 0)
    std::memcpy(to, converted(tensor, stored_type(tensor.type())).raw_data(), stored_bytes(tensor));
}

void fetch(const std::byte* from, Tensor& tensor) {
  if (tensor.size() == 0) return;
  const Tensor stored = Tensor::borrow(stored_type(tensor.type()), tensor.shape(), from);
  std::memcpy(tensor.raw_data(), converted(stored, tensor.type()).raw_data(), tensor.byte_size());
}

}  // namespace sardonyx::vulkan
