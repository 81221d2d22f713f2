#include "ops/reduction/axes.h"

#include <algorithm>

#include "tensor/shapes.h"

namespace sardonyx {

std::vector<bool> named_axes(const Shape& axes, size_t rank) {
  std::vector<bool> named(std::max<size_t>(rank, 1));
  for (const int64_t axis : axes)
    named[normalize_axis(axis, axis == 0 || axis == -1 ? named.size() : rank)] = true;
  named.resize(rank);
  return named;
}

Dims reduced_shape(const Dims& input, const std::vector<bool>& reduced, bool keep_dims) {
  Dims shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!reduced[axis] || keep_dims) shape.push_back(reduced[axis] ? Dim(1) : input[axis]);
  }
  return shape;
}

}  // namespace sardonyx
