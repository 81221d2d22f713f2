#pragma once

#include <vector>

#include "sardonyx/tensor.h"

namespace sardonyx {

/// An Einsum as nested loops.
struct ContractionLoops {
  /// The output's axes, and then those that are summed over.
  Shape sizes;
  /// For each input, along each of those.
  std::vector<Shape> strides;
};

}  // namespace sardonyx
