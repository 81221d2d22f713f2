#include "sardonyx/tensor.h"

#include "base/memory.h"
#include "tensor/element_types.h"
#include "tensor/growing_cache.h"
#include "tensor/shapes.h"

namespace sardonyx {

Tensor::Tensor(ElementType type, Shape shape)
    : type_(element_type_from(static_cast<int>(type))),
      size_(element_count(shape)),
      shape_(std::move(shape)) {
  const std::shared_ptr<void> bytes = allocate_shared_bytes(byte_size());
  data_ = bytes.get();
  if (type != ElementType::kString) {
    owner_ = bytes;
    return;
  }
  auto* strings = static_cast<std::string*>(data_);
  std::uninitialized_default_construct_n(strings, size_);
  owner_ = {strings, [bytes, count = size_](std::string* first) { std::destroy_n(first, count); }};
}

Tensor Tensor::borrow(ElementType type, Shape shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.type_ = element_type_from(static_cast<int>(type));
  tensor.size_ = element_count(shape);
  require(data != nullptr || tensor.size_ == 0, "a tensor of shape {} cannot borrow a null pointer", shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = const_cast<void*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::clone() const {
  if (type_ == ElementType::kUndefined) return {};
  Tensor copy(type_, shape_);
  if (is_growing_cache(*this)) {
    copy_matrices(*this, copy, 0, 0, matrix_count(*this));
  } else {
    copy_elements(type_, data_, copy.data_, size_);
  }
  return copy;
}

Tensor Tensor::reshaped(Shape shape) const {
  require(element_count(shape) == size_, "cannot reshape {} to {}: their sizes differ", shape_, shape);
  Tensor view = is_growing_cache(*this) ? clone() : *this;
  view.shape_ = std::move(shape);
  return view;
}

void Tensor::throw_type_mismatch(ElementType wanted) const {
  fail("expected a tensor of {}, but this one holds {}", wanted, type_);
}

void Tensor::require_size(size_t count) const {
  require(count == static_cast<size_t>(size_), "the shape {} takes {} values, but {} were given", shape_,
          size_, count);
}

}  // namespace sardonyx
