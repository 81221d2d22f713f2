#pragma once

#include <memory>
#include <utility>

#include "sardonyx/value.h"

namespace sardonyx {

/// The engine's way into `Tensor` and `Value`, to repoint them on every run without allocating.
class TensorAccess {
 public:
  static void set_layout(Tensor& tensor, ElementType type, const Shape& shape, std::int64_t size) {
    tensor.type_ = type;
    tensor.shape_ = shape;
    tensor.size_ = size;
  }
  static void set_data(Tensor& tensor, const void* data) { tensor.data_ = const_cast<void*>(data); }
  static void set_space(Tensor& tensor, MemorySpace space) { tensor.space_ = space; }
  /// Says whether they have changed.
  static bool take_strides(Tensor& tensor, const Tensor& source) {
    if (tensor.strides_ == source.strides_) return false;
    tensor.strides_ = source.strides_;
    return true;
  }
  static std::shared_ptr<const void>& owner(Tensor& tensor) { return tensor.owner_; }
  static const std::shared_ptr<const void>& owner(const Tensor& tensor) { return tensor.owner_; }

  /// The tensor inside, whatever the value's kind.
  static Tensor& tensor(Value& value) { return value.tensor_; }
  static void make_tensor(Value& value) {
    value.kind_ = Value::Kind::kTensor;
    value.items_.reset();
  }
  static bool shares_items(const Value& value) { return value.items_.use_count() > 1; }
};

}  // namespace sardonyx
