#include "tensor/growing_cache.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "tensor/shapes.h"
#include "tensor/tensor_access.h"

namespace sardonyx {
namespace {

constexpr int64_t kLeastSparePositions = 16;

/// The deleter of a cache's owner, where `std::get_deleter` finds it from any state.
struct CacheBuffer {
  std::shared_ptr<void> bytes;
  int64_t capacity;
  /// Of the newest state. It only rises, so no position is ever written twice.
  alignas(std::atomic_ref<int64_t>::required_alignment) int64_t length;

  void operator()(const void* /*data*/) { bytes.reset(); }
};

CacheBuffer* buffer_of(const Tensor& tensor) {
  return std::get_deleter<CacheBuffer>(TensorAccess::owner(tensor));
}

int64_t positions_in_memory(const Tensor& tensor) {
  const CacheBuffer* buffer = buffer_of(tensor);
  return buffer != nullptr ? buffer->capacity : tensor.shape().end()[-2];
}

Shape with_positions(Shape shape, int64_t count) {
  shape.end()[-2] = count;
  return shape;
}

}  // namespace

bool is_growing_cache(const Tensor& tensor) { return buffer_of(tensor) != nullptr; }

bool holds_growing_cache(const Value& value) {
  if (value.kind() == Value::Kind::kTensor) return is_growing_cache(value.tensor());
  return value.kind() == Value::Kind::kSequence && std::ranges::any_of(value.items(), holds_growing_cache);
}

Shape strides_in_memory(const Tensor& tensor) {
  const CacheBuffer* buffer = buffer_of(tensor);
  if (buffer == nullptr) return strides_of(tensor.shape());
  return strides_of(with_positions(tensor.shape(), buffer->capacity));
}

Tensor new_growing_cache(ElementType type, const Shape& shape, BufferPool& pool) {
  const int64_t length = shape.end()[-2];
  const int64_t capacity = checked_add(length, std::max(length / 2, kLeastSparePositions));
  const int64_t size = checked_multiply(element_count(with_positions(shape, capacity)), size_of(type));
  std::shared_ptr<void> bytes = pool.take(static_cast<size_t>(size));
  const void* data = bytes.get();
  return Tensor::borrow(type, shape, data, {data, CacheBuffer{std::move(bytes), capacity, length}});
}

std::optional<Tensor> extend_in_place(const Tensor& past, int64_t count) {
  CacheBuffer* buffer = buffer_of(past);
  int64_t length = past.shape().end()[-2];
  if (buffer == nullptr || count > buffer->capacity - length) return {};
  const int64_t extended = length + count;
  if (!std::atomic_ref(buffer->length).compare_exchange_strong(length, extended)) return {};
  return Tensor::borrow(past.type(), with_positions(past.shape(), extended), past.raw_data(),
                        TensorAccess::owner(past));
}

int64_t matrix_count(const Tensor& tensor) { return product(tensor.shape(), 0, tensor.shape().size() - 2); }

void copy_matrices(const Tensor& from, Tensor& to, int64_t position, int64_t begin, int64_t end) {
  if (from.size() == 0) return;
  const int64_t row = from.shape().back() * static_cast<int64_t>(size_of(from.type()));
  const int64_t from_stride = positions_in_memory(from) * row;
  const int64_t to_stride = positions_in_memory(to) * row;
  for (int64_t i = begin; i < end; ++i) {
    std::memcpy(static_cast<std::byte*>(to.raw_data()) + i * to_stride + position * row,
                static_cast<const std::byte*>(from.raw_data()) + i * from_stride,
                from.shape().end()[-2] * row);
  }
}

}  // namespace sardonyx
