#pragma once

// What float16 and bfloat16 mean in a graph. Nodes and weights keep those types through every rewrite, but
// arithmetic on them is done in float, and hands its result unrounded to the next such node. A value is
// rounded at a Cast to a narrow type, before a step function, and where it leaves a graph or a provider.

#include "graph/graph.h"
#include "tensor/element_types.h"

namespace sardonyx {

inline bool computes_in_float(ElementType type) { return type == ElementType::kFloat || is_half(type); }
inline bool computes_in_float(const Edge* edge) { return computes_in_float(edge->type.element); }

inline bool is_half_tensor(const Edge* edge) {
  return edge != nullptr && edge->type.is_tensor() && is_half(edge->type.element);
}

/// In elements. Smaller weights of a product are not worth holding in 16 bits, or sharing with a table.
inline constexpr int64_t kLargeMatrix = int64_t{1} << 16;

inline bool is_large_matrix(const Tensor* constant) {
  return constant != nullptr && constant->rank() == 2 && constant->size() >= kLargeMatrix;
}

/// Whether a product reads these weights as the halves that they are, so that they must stay halves.
inline bool is_half_matrix(const Edge* edge) {
  return is_half_tensor(edge) && edge->constant && !edge->unrounded && is_large_matrix(&*edge->constant);
}

/// The float that `Builder::narrow` made this edge of, or null.
Edge* wide_origin(const Edge* edge);

/// Such a Cast is dropped at every level, since it would round at some and not at others.
bool casts_half_to_itself(const Node& node);

/// Whether the value is sure to be a half exactly.
bool is_rounded(const Edge* edge);

/// Whether the node's kernel cannot take, or should not be given, the half-precision values that it reads.
bool needs_widening(const Node& node);

/// Such a node must see rounded operands: the floor of 10 * 0.1 is 1 in halves, but 0 if the product stays
/// wide.
bool is_discontinuous(const Node& node);

/// A half-precision constant as the float that the node reads.
Tensor widened_constant(const Node& node, const Edge& input);

}  // namespace sardonyx
