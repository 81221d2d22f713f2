#pragma once

#include <algorithm>

#include "tensor/shapes.h"

namespace sardonyx {

/// The items in the order that `permutation` gives.
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const std::vector<int64_t>& permutation) {
  return transformed(permutation, [&](int64_t axis) { return items[axis]; });
}

/// What Transpose's `perm` means for an input of this rank: by default, the axes reversed.
inline Shape resolve_permutation(const Shape& perm, size_t rank) {
  require(perm.empty() || perm.size() == rank, "the permutation {} does not suit rank {}", perm, rank);
  Shape axes = perm.empty() ? numbers_below(rank) : normalize_axes(perm, rank);
  if (perm.empty()) std::ranges::reverse(axes);
  return axes;
}

// The permutations between an image `[batch, channels, spatial...]` and its channels-last form.
inline Shape channels_to_last(size_t rank) {
  Shape order = numbers_below(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}
inline Shape channels_to_second(size_t rank) {
  Shape order = numbers_below(rank);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

}  // namespace sardonyx
