#pragma once

#include "graph/inference.h"

namespace sardonyx {

/// Throws if input `i` is present and provably has another shape.
inline void require_shape(const Inference& node, int i, std::string_view name, const Dims& wanted) {
  if (!node.has_input(i) || (node.input(i).is_tensor() && !node.input(i).shape)) return;
  require(may_be_equal(node.shape(i), wanted), "{} must have the shape {}, but has {}", name, wanted,
          node.shape(i));
}

}  // namespace sardonyx
