#pragma once

#include <optional>

#include "optimize/rule.h"

namespace sardonyx {

/// The operators that `activation_attributes` may accept, for `op`.
inline constexpr std::string_view kActivations =
    "Relu|Clip|LeakyRelu|HardSigmoid|HardSwish|Sigmoid|Tanh|Swish|Gelu|Mish";

/// The attributes that tell a fused kernel to apply this node to its results (see ops/fused_activation.h), or
/// nothing if it is no such activation.
std::optional<Attributes> activation_attributes(const Node& node);

/// `producer` as the operator `fused`, with the activation at the match's root applied to its result.
Replacement with_activation(Match& match, const Node& producer, std::string_view fused);

/// Whether the two have the same rank and no axis along which one is known to be broadcast.
bool may_add_elementwise(const Edge& a, const Edge& b);

/// Whether a factor should move into a copy of these constant weights. Behind large ones a pass over the
/// result costs next to nothing, whereas the copy could not be shared with other nodes or with an embedding.
bool is_worth_scaling(const Edge& weights);

}  // namespace sardonyx
