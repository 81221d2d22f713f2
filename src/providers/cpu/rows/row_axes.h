#pragma once

#include "graph/graph.h"

namespace sardonyx::rows {

/// Where a value has its sequences and its tokens. An operand that is broadcast may lack either: -1.
struct RowAxes {
  int batch = 0;
  int token = 1;

  /// Whether they are the first two, so that each row lies in one piece.
  bool lead() const { return batch >= 0 && token >= 0 && batch + token == 1; }
  bool operator==(const RowAxes&) const = default;
};

/// 1 for an axis that it lacks.
inline Dim size_along(const Edge& value, int axis) { return axis < 0 ? Dim(1) : (*value.type.shape)[axis]; }

}  // namespace sardonyx::rows
