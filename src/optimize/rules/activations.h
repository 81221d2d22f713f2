#pragma once

#include "optimize/rule.h"

namespace sardonyx {

/// The operators that `with_activation` may accept, for `op`.
inline constexpr std::string_view kActivations =
    "Relu|Clip|LeakyRelu|HardSigmoid|HardSwish|Sigmoid|Tanh|Swish|Gelu|Mish";

/// `producer` as the operator `fused`, with the activation at the match's root applied to its result: see
/// ops/fused_activation.h.
Replacement with_activation(Match& match, const Node& producer, std::string_view fused);

/// A constant that is broadcast to `rank`, as a vector with an element for each of the `size` positions along
/// `axis`; or null, if it varies along other axes or would add one.
Edge* as_vector_along(Builder& graph, Edge* constant, int rank, int axis, int64_t size);

/// Whether the two have the same rank and no axis along which one is known to be broadcast.
bool may_add_elementwise(const Edge& a, const Edge& b);

/// Whether a factor should move into a copy of these constant weights. Behind large ones a pass over the
/// result costs next to nothing, whereas the copy could not be shared with other nodes or with an embedding.
bool is_worth_scaling(const Edge& weights);

}  // namespace sardonyx
