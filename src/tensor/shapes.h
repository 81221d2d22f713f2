#pragma once

#include <span>
#include <vector>

#include "base/integers.h"
#include "base/lists.h"
#include "sardonyx/tensor.h"

namespace sardonyx {

inline constexpr int kMaxRank = 32;

/// The number of elements. Throws on a negative size, too many axes, or overflow, even beside an axis of size
/// 0.
int64_t element_count(std::span<const int64_t> shape);

/// The product of `shape[begin..end)`.
inline int64_t product(const Shape& shape, size_t begin, size_t end) {
  int64_t result = 1;
  for (size_t axis = begin; axis < end; ++axis) result *= shape[axis];
  return result;
}

/// An axis in `-rank..rank-1`, counted from the front. Throws for any other.
int normalize_axis(int64_t axis, size_t rank);

/// Which axes the list names. Throws if it names one twice.
std::vector<bool> axis_mask(std::span<const int64_t> axes, size_t rank);

/// The same axes, each counted from the front.
inline Shape normalize_axes(std::span<const int64_t> axes, size_t rank) {
  axis_mask(axes, rank);
  return transformed(axes, [&](int64_t axis) { return int64_t{normalize_axis(axis, rank)}; });
}

/// Row-major strides, in elements.
Shape strides_of(const Shape& shape);

/// Strides that read `shape` as if broadcast to `target`, which it must be broadcastable to.
Shape broadcast_strides(const Shape& shape, const Shape& target);

/// A tensor seen as `outer x length x inner` around one axis.
struct AxisView {
  int64_t outer;
  int64_t length;
  int64_t inner;
};
AxisView view_around(const Shape& shape, int64_t axis);

/// Steps `index` to the next position in `shape`, in row-major order. False once it has wrapped around.
inline bool next_index(std::span<int64_t> index, std::span<const int64_t> shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

/// The offset, under `strides`, of the element of `shape` that comes at row-major position `position`.
inline int64_t offset_of(int64_t position, std::span<const int64_t> shape, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0 && position > 0;) {
    offset += position % shape[axis] * strides[axis];
    position /= shape[axis];
  }
  return offset;
}

}  // namespace sardonyx
