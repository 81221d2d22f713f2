#include "sardonyx/tensor.h"

#include "base/memory.h"
#include "tensor/device_memory.h"
#include "tensor/element_types.h"
#include "tensor/growing_cache.h"
#include "tensor/shapes.h"
#include "tensor/strides.h"
#include "tensor/values.h"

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

Tensor::Tensor(ElementType type, Shape shape, MemorySpace space)
    : Tensor(is_device(space) ? tensor_on_device(type, shape, space) : Tensor(type, std::move(shape))) {}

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

Tensor Tensor::with_strides(Shape strides) const {
  require(strides.size() == shape_.size(), "the shape {} needs a stride for each axis, but has {}", shape_,
          strides);
  Tensor view = *this;
  view.strides_ = size_ == 0 || strides == strides_of(shape_) ? Shape() : std::move(strides);
  return view.in_space(space_);
}

Tensor Tensor::in_space(MemorySpace space) const {
  require(space.is_host() || (kHasDevices && is_dense() && type_ != ElementType::kString),
          "a device's memory holds only dense tensors of numbers, in a build with Vulkan or plugins");
  Tensor view = *this;
  view.space_ = space;
  return view;
}

Shape Tensor::strides() const { return is_dense() ? strides_of(shape_) : strides_; }

Tensor Tensor::clone() const { return copy_to(space_); }

Tensor Tensor::copy_to(MemorySpace space) const {
  if (type_ == ElementType::kUndefined) return {};
  Tensor copy(type_, shape_, space);
  copy_tensor(*this, copy);
  return copy;
}

void Tensor::copy_from(const Tensor& source) {
  require(type_ == source.type_ && shape_ == source.shape_, "a tensor of {} cannot take the elements of {}",
          Value(*this), Value(source));
  copy_tensor(Extent(source).overlaps(Extent(*this)) ? source.clone() : source, *this);
}

Tensor Tensor::reshaped(Shape shape) const {
  require(element_count(shape) == size_, "cannot reshape {} to {}: their sizes differ", shape_, shape);
  Tensor view = is_dense() && !is_growing_cache(*this) ? *this : clone();
  view.shape_ = std::move(shape);
  return view;
}

void Tensor::throw_type_mismatch(ElementType wanted) const {
  require(!is_device(space_),
          "this tensor lies in a device's memory, which the host cannot read. Copy it to the host first");
  fail("expected a tensor of {}, but this one holds {}", wanted, type_);
}

void Tensor::throw_not_dense() const {
  fail("this tensor has the strides {}, so its values are no span. Take them from a clone()", strides_);
}

void Tensor::require_size(size_t count) const {
  require(count == static_cast<size_t>(size_), "the shape {} takes {} values, but {} were given", shape_,
          size_, count);
}

}  // namespace sardonyx
