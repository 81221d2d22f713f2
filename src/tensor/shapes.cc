#include "tensor/shapes.h"

#include <algorithm>

namespace sardonyx {

int64_t element_count(std::span<const int64_t> shape) {
  require(shape.size() <= kMaxRank, "a tensor of rank {} exceeds the limit of {}", shape.size(), kMaxRank);
  // Leaves room to count bytes, and to add two offsets. With 32-bit addresses, any axis still fits a
  // `size_t`.
  constexpr int64_t kMostElements = std::min<int64_t>(int64_t{1} << 56, PTRDIFF_MAX);
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    require(size >= 0, "the shape {} has a negative size", shape);
    empty = empty || size == 0;
    if (size > 0 && (__builtin_mul_overflow(count, size, &count) || count > kMostElements)) {
      fail(ErrorCode::kRuntime, "Failed to allocate memory: the shape {} has too many elements", shape);
    }
  }
  return empty ? 0 : count;
}

int normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

std::vector<bool> axis_mask(std::span<const int64_t> axes, size_t rank) {
  std::vector<bool> named(rank);
  for (const int64_t axis : axes) {
    const int index = normalize_axis(axis, rank);
    require(!named[index], "the axes {} name axis {} twice", axes, index);
    named[index] = true;
  }
  return named;
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Shape broadcast_strides(const Shape& shape, const Shape& target) {
  require(shape.size() <= target.size(), "the shape {} cannot be broadcast to {}", shape, target);
  Shape strides(target.size(), 0);
  const size_t lead = target.size() - shape.size();
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    require(shape[axis] == target[lead + axis], "the shape {} cannot be broadcast to {}", shape, target);
    strides[lead + axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

AxisView view_around(const Shape& shape, int64_t axis) {
  const int index = normalize_axis(axis, shape.size());
  return {product(shape, 0, index), shape[index], product(shape, index + 1, shape.size())};
}

}  // namespace sardonyx
