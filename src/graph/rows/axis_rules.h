#pragma once

#include <optional>

#include "graph/graph.h"

namespace sardonyx {

/// An axis of one of a node's inputs, and the output that it is followed to.
struct AxisPath {
  const Node& node;
  int input;
  int axis;
  int output;
};

/// The output's axis along which the node merely repeats its work: position `i` of it reads position `i` of
/// the input's axis and no other, and in the same way for every `i`. Nothing if there is no such axis, or if
/// no rule knows the operator. The input's and the output's ranks must be known, and the caller checks that
/// the two axes have one size. Views are not covered, since they split and join axes.
std::optional<int> follow_axis(const AxisPath& path);

}  // namespace sardonyx
