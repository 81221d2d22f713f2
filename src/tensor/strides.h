#pragma once

// Tensors as they lie in memory, with whatever strides.

#include <cstdint>

#include "sardonyx/tensor.h"

namespace sardonyx {

/// Between tensors of one type and shape that do not overlap, in any spaces.
void copy_tensor(const Tensor& from, Tensor& to);

/// Runs of elements that start `stride` elements apart, from element `start` on.
struct RunPlaces {
  std::int64_t start;
  std::int64_t stride;
};
/// Copies `count` runs of `length` elements between dense tensors of one type.
void copy_runs(const Tensor& from, RunPlaces source, Tensor& to, RunPlaces target, std::int64_t count,
               std::int64_t length);

/// The addresses from a tensor's lowest element to the end of its highest.
struct Extent {
  explicit Extent(const Tensor& tensor);

  bool overlaps(const Extent& other) const {
    return space == other.space && begin < other.end && other.begin < end;
  }

  MemorySpace space;
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

}  // namespace sardonyx
