#include "tensor/growing_cache.h"

#include <algorithm>
#include <atomic>
#include <optional>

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

Shape with_positions(Shape shape, int64_t count) {
  shape.end()[-2] = count;
  return shape;
}

/// Null for a view of a cache with other strides.
CacheBuffer* buffer_of(const Tensor& tensor) {
  auto* buffer = std::get_deleter<CacheBuffer>(TensorAccess::owner(tensor));
  if (buffer == nullptr) return nullptr;
  return tensor.strides() == strides_of(with_positions(tensor.shape(), buffer->capacity)) ? buffer : nullptr;
}

Tensor new_growing_cache(ElementType type, const Shape& shape, BufferPool& pool) {
  const int64_t length = shape.end()[-2];
  const int64_t capacity = checked_add(length, std::max(length / 2, kLeastSparePositions));
  const int64_t size = checked_multiply(element_count(with_positions(shape, capacity)), size_of(type));
  std::shared_ptr<void> bytes = pool.take(saturated_size(size));
  const void* data = bytes.get();
  return Tensor::borrow(type, shape, data, {data, CacheBuffer{std::move(bytes), capacity, length}})
      .with_strides(strides_of(with_positions(shape, capacity)));
}

std::optional<Tensor> extend_in_place(const Tensor& past, int64_t count) {
  CacheBuffer* buffer = buffer_of(past);
  int64_t length = past.shape().end()[-2];
  if (buffer == nullptr || count > buffer->capacity - length) return {};
  const int64_t extended = length + count;
  if (!std::atomic_ref(buffer->length).compare_exchange_strong(length, extended)) return {};
  return Tensor::borrow(past.type(), with_positions(past.shape(), extended), past.raw_data(),
                        TensorAccess::owner(past))
      .with_strides(past.strides());
}

}  // namespace

bool is_growing_cache(const Tensor& tensor) { return buffer_of(tensor) != nullptr; }

Tensor extended_cache(const Tensor& past, int64_t count, BufferPool& pool) {
  if (std::optional<Tensor> extended = extend_in_place(past, count)) return *std::move(extended);
  const Shape shape = with_positions(past.shape(), checked_add(past.shape().end()[-2], count));
  return element_count(shape) == 0 ? Tensor(past.type(), shape) : new_growing_cache(past.type(), shape, pool);
}

}  // namespace sardonyx
