#pragma once

#include "tensor/shapes.h"

namespace sardonyx {

/// The items in the order that `permutation` gives.
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const std::vector<int64_t>& permutation) {
  std::vector<T> result;
  result.reserve(permutation.size());
  for (const int64_t axis : permutation) result.push_back(items[axis]);
  return result;
}

/// What Transpose's `perm` means for an input of this rank: by default, the axes reversed.
inline Shape resolve_permutation(const Shape& perm, size_t rank) {
  require(perm.empty() || perm.size() == rank, "the permutation {} does not suit rank {}", perm, rank);
  axis_mask(perm, rank);
  Shape axes(rank);
  for (size_t i = 0; i < rank; ++i) {
    axes[i] = perm.empty() ? static_cast<int64_t>(rank - 1 - i) : normalize_axis(perm[i], rank);
  }
  return axes;
}

}  // namespace sardonyx
