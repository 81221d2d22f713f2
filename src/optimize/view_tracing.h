#pragma once

// Looking through the nodes that only move or scale an operand, for an operator that can do so itself.

#include <optional>

#include "base/function_ref.h"
#include "graph/graph.h"
#include "graph/strided_view.h"

namespace sardonyx {

/// Whether a constant factor can move into weights without changing what overflows.
bool is_moderate(const Tensor& factor);

struct Scaling {
  Edge* operand;
  double factor;
};

/// If the node multiplies or divides by a constant of ordinary magnitude, and leaves the rank as it is.
std::optional<Scaling> scaling_by(const Node& node);

/// Stands for `scale * view(source)`.
struct TracedView {
  Edge* source;
  StridedView view;
  double scale;
};

/// Adapts a view to its reader, or turns it down.
using ViewFilter = FunctionRef<std::optional<StridedView>(const StridedView& view, const Dims& source)>;

/// The view of the earliest source of `edge` that `filter` accepts. The edge's rank must be known.
std::optional<TracedView> trace_view(Edge* edge, bool through_scalings, ViewFilter filter);

}  // namespace sardonyx
