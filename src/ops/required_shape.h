#pragma once

#include <algorithm>

#include "graph/inference.h"

namespace sardonyx {

/// Throws if input `i` is present and provably has another shape.
inline void require_shape(const Inference& node, int i, std::string_view name, const Dims& wanted) {
  if (!node.has_input(i) || (node.input(i).is_tensor() && !node.input(i).shape)) return;
  const Dims& shape = node.shape(i);
  require(std::ranges::equal(shape, wanted, [](const Dim& a, const Dim& b) { return !differ(a, b); }),
          "{} must have the shape {}, but has {}", name, wanted, shape);
}

}  // namespace sardonyx
