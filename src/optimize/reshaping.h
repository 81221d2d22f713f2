#pragma once

// Views expressed without reading any shape at run time.

#include <optional>

#include "graph/builder.h"

namespace sardonyx {

/// Throws `NotKnown` if not even the rank is known.
const Dims& known_shape(const Edge* edge);

/// A Reshape target of numbers, zeros and at most one -1 that makes `to` of `from`, which has as many
/// elements. Unless `may_forget`, there is none if inference could not work the size behind the -1 out again.
std::optional<Shape> constant_target(const Dims& from, const Dims& to, bool may_forget = false);

/// Whether the node is a Reshape whose target holds the result's sizes themselves, and at most a -1: no 0
/// that stands for another size. Its elements can then be reordered or replaced.
bool states_its_sizes(const Node& node);

/// The shape without its axes of size 1.
Dims without_unit_axes(Dims shape);

/// Views `x`, of shape `from`, as `to`. The two differ only in axes of size 1.
Edge* move_unit_axes(Builder& graph, Edge* x, const Dims& from, const Dims& to);

}  // namespace sardonyx
