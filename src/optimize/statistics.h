#pragma once

// Reads the parts of normalisations that exporters spell out, in the many ways they have.
//
// Reshapes and Expands of a statistic are looked through. That is sound once `lines_up` has confirmed the
// shape in which it meets the data: no step between can shrink it, so none has grown it, and so none has
// reordered it.

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace sardonyx {

/// A reduction of `of` over the axes marked.
struct Statistic {
  Edge* of;
  std::vector<bool> axes;

  bool operator==(const Statistic&) const = default;
};

/// What is left of `edge` without the views that made it.
Edge* behind_views(Edge* edge);

/// If the edge is made by `op`, which is ReduceSum, ReduceMean or ReduceMax, or by the like global pool.
std::optional<Statistic> as_reduction(Edge* edge, std::string_view op);
/// A mean, or a sum divided by its count.
std::optional<Statistic> as_mean(Edge* edge);

/// Whether `edge` broadcasts against the statistic's source as the reduction with kept axes would.
bool lines_up(const Edge* edge, const Statistic& statistic);

/// A binary operation's other operand, where one is a constant of one element.
struct WithScalar {
  Edge* operand;
  double scalar;
};
/// The constant is the second operand, unless `op` is commutative.
std::optional<WithScalar> with_scalar(Edge* edge, std::string_view op);

// Each gives `x` if the edge is that function of `x`, or else null.
Edge* square_of(Edge* edge);
Edge* root_of(Edge* edge);
Edge* inverse_of(Edge* edge);
Edge* inverse_root_of(Edge* edge);
/// `x` for `max(x, floor)`, or else the edge itself.
Edge* without_floor(Edge* edge, double floor);

}  // namespace sardonyx
