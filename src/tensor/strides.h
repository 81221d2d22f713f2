#pragma once

// Tensors as they lie in memory, with whatever strides.

#include <cstdint>

#include "sardonyx/tensor.h"

namespace sardonyx {

/// Between tensors of one type and shape that do not overlap.
void copy_tensor(const Tensor& from, Tensor& to);

/// The addresses from a tensor's lowest element to the end of its highest.
struct Extent {
  explicit Extent(const Tensor& tensor);

  bool overlaps(const Extent& other) const { return begin < other.end && other.begin < end; }

  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

}  // namespace sardonyx
