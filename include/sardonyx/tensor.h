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

/// Where a tensor's elements lie.
struct MemorySpace {
  /// A position in `provider_devices()`, or -1 for the host's memory, which is all that sessions take as yet.
  int device = -1;

  bool is_host() const { return device < 0; }
};

/// An array, dense and row-major unless it was given strides. Copies share their elements; `clone` makes an
/// independent one.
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

  /// Wraps the caller's memory without copying it. Sardonyx writes to it only as a destination.
  /// The memory must outlive the tensor and its copies, or be kept alive by `owner`.
  static Tensor borrow(ElementType type, Shape shape, const void* data,
                       std::shared_ptr<const void> owner = {});

  template <class T>
  static Tensor borrow(Shape shape, const T* data) {
    return borrow(kElementTypeOf<T>, std::move(shape), data);
  }

  /// The same memory, read with these distances between neighbours along each axis, in elements.
  Tensor with_strides(Shape strides) const;
  /// The same address, taken as one in that space.
  Tensor in_space(MemorySpace space) const;

  ElementType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// The number of elements.
  std::int64_t size() const { return size_; }
  std::size_t byte_size() const { return static_cast<std::size_t>(size_) * size_of(type_); }
  bool is_dense() const { return strides_.empty(); }
  Shape strides() const;
  MemorySpace space() const { return space_; }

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
  /// Throws unless the tensor is dense.
  template <class T>
  std::span<const T> values() const {
    if (!is_dense()) throw_not_dense();
    return {data<T>(), static_cast<std::size_t>(size_)};
  }

  const void* raw_data() const { return data_; }
  void* raw_data() { return data_; }

  /// Always dense.
  Tensor clone() const;
  /// The same elements under another shape of equal size. They are shared if the tensor is dense.
  Tensor reshaped(Shape shape) const;

 private:
  friend class TensorAccess;

  [[noreturn]] void throw_type_mismatch(ElementType wanted) const;
  [[noreturn]] void throw_not_dense() const;
  void require_size(std::size_t count) const;

  ElementType type_ = ElementType::kUndefined;
  MemorySpace space_;
  std::int64_t size_ = 0;
  void* data_ = nullptr;
  Shape shape_;
  Shape strides_;  // Empty if dense.
  std::shared_ptr<const void> owner_;
};

}  // namespace sardonyx
