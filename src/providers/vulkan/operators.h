#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "graph/inference.h"

namespace sardonyx::vulkan {

class Step;

/// Why a node cannot run, or nothing if it can.
using Objection = std::optional<std::string>;

/// How the provider runs an operator. Attributes and shapes are checked by the operator's own rule.
struct Operator {
  /// The short name.
  std::string_view name;
  /// Adds its work to a plan. Null for a view, which has none, and for an operator that makes positions from
  /// sizes, which the host does.
  void (*record)(const Step&);
  /// Asked only of nodes whose tensors the device can hold. Null if it takes them all.
  Objection (*object)(const Node&) = nullptr;
  /// A bit for each input that the host reads while planning, such as a shape or a list of axes.
  unsigned host_inputs = 0;
  /// Gives the sizes that the operator's rule leaves open. It may read the host's inputs.
  int64_t (*open_size)(Inference&) = nullptr;
  bool reads_nibbles = false;

  bool reads_on_host(size_t input) const { return input < 32 && (host_inputs >> input & 1) != 0; }
};

/// Null if there is none.
const Operator* find_operator(const OpDef& op);

std::span<const Operator> attention_operators();
std::span<const Operator> block_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> group_query_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> multi_head_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> product_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> sorting_operators();
std::span<const Operator> window_operators();

// Objections that several operators make.

/// Unless every input that the device reads is a float or a half.
Objection unless_floats(const Node& node);
/// Doubles can be moved, but not computed with.
Objection if_doubles(const Node& node);
Objection if_outputs_after_first_are_used(const Node& node, std::string_view what);
Objection if_output_is_used(const Node& node, size_t output, std::string_view what);

}  // namespace sardonyx::vulkan
