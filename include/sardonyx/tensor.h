#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sardonyx/element_type.h"
#include "sardonyx/export.h"

namespace sardonyx {

using Shape = std::vector<std::int64_t>;

/// A dense, row-major array. Copies share their elements; `clone` makes an independent one.
class SARDONYX_API Tensor {
 public:
  Tensor() = default;

  /// Allocates a tensor. Numbers are left uninitialised; strings are empty.
  Tensor(ElementType type, Shape shape);

  /// Copies `values`, whose number must match `shape`.
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor tensor(kElementTypeOf<T>, std::move(shape));
    tensor.require_size(values.size());
    T* element = tensor.data<T>();
    for (const T& value : values) *element++ = value;
    return tensor;
  }

  /// Wraps the caller's memory without copying it. Sardonyx never writes to an input.
  /// The memory must outlive the tensor and its copies, or be kept alive by `owner`.
  static Tensor borrow(ElementType type, Shape shape, const void* data,
                       std::shared_ptr<const void> owner = {});

  template <class T>
  static Tensor borrow(Shape shape, const T* data) {
    return borrow(kElementTypeOf<T>, std::move(shape), data);
  }

  ElementType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// The number of elements.
  std::int64_t size() const { return size_; }
  std::size_t byte_size() const { return static_cast<std::size_t>(size_) * size_of(type_); }

  /// Typed access. Throws unless `T` is the element type.
  template <class T>
  const T* data() const {
    if (type_ != kElementTypeOf<T>) throw_type_mismatch(kElementTypeOf<T>);
    return static_cast<const T*>(data_);
  }
  template <class T>
  T* data() {
    if (type_ != kElementTypeOf<T>) throw_type_mismatch(kElementTypeOf<T>);
    return static_cast<T*>(data_);
  }
  template <class T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<std::size_t>(size_)};
  }

  const void* raw_data() const { return data_; }
  void* raw_data() { return data_; }

  Tensor clone() const;
  /// The same elements, shared, under another shape of equal size.
  Tensor reshaped(Shape shape) const;

 private:
  friend class TensorAccess;

  [[noreturn]] void throw_type_mismatch(ElementType wanted) const;
  void require_size(std::size_t count) const;

  ElementType type_ = ElementType::kUndefined;
  std::int64_t size_ = 0;
  void* data_ = nullptr;
  Shape shape_;
  std::shared_ptr<const void> owner_;
};

}  // namespace sardonyx
