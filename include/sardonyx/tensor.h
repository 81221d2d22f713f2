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
  /// 0 for the host's memory. `memory_of` and `Session::input_spaces` give those of devices.
  int device = 0;

  bool is_host() const { return device == 0; }
  bool operator==(const MemorySpace&) const = default;
};

/// An array, dense and row-major unless it was given strides. Copies share their elements; `clone` makes an
/// independent one.
class SARDONYX_API Tensor {
 public:
  Tensor() = default;

  /// Allocates a tensor. Numbers are left uninitialised; strings are empty.
  Tensor(ElementType type, Shape shape);
  Tensor(ElementType type, Shape shape, MemorySpace space);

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
  /// The same address, taken as one in that space. A device's tensors are dense.
  Tensor in_space(MemorySpace space) const;

  ElementType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// The number of elements.
  std::int64_t size() const { return size_; }
  /// The largest `size_t` if it cannot hold the number.
  std::size_t byte_size() const {
    const std::uint64_t bytes = static_cast<std::uint64_t>(size_) * size_of(type_);
    return bytes == static_cast<std::size_t>(bytes) ? static_cast<std::size_t>(bytes) : SIZE_MAX;
  }
  bool is_dense() const { return strides_.empty(); }
  Shape strides() const;
  MemorySpace space() const { return space_; }

  /// Typed access. Throws unless `T` is the element type and the tensor is in the host's memory.
  template <class T>
  const T* data() const {
    if (type_ != kElementTypeOf<T> || space_.device != 0) throw_type_mismatch(kElementTypeOf<T>);
    return static_cast<const T*>(data_);
  }
  template <class T>
  T* data() {
    if (type_ != kElementTypeOf<T> || space_.device != 0) throw_type_mismatch(kElementTypeOf<T>);
    return static_cast<T*>(data_);
  }
  /// Throws unless the tensor is dense.
  template <class T>
  std::span<const T> values() const {
    if (!is_dense()) throw_not_dense();
    return {data<T>(), static_cast<std::size_t>(size_)};
  }

  /// On a device, this is an address that only the device's provider understands.
  const void* raw_data() const { return data_; }
  void* raw_data() { return data_; }

  /// Always dense, and in the same space.
  Tensor clone() const;
  /// A clone in that space.
  Tensor copy_to(MemorySpace space) const;
  /// Overwrites the elements with those of a tensor of the same type and shape, wherever the two lie.
  void copy_from(const Tensor& source);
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
