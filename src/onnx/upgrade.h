#pragma once

#include <string_view>
#include <vector>

#include "graph/builder.h"

namespace sardonyx::onnx {

/// The newest opset of the default domain that Sardonyx knows; its operators have that form.
inline constexpr int64_t kNewestOpset = 29;

/// Starts the names of the attributes in which the reader notes what a loop body declares.
inline constexpr std::string_view kOutputHint = "declared_output_";

/// A node of the default domain as its file has it.
struct NodeDraft {
  std::string_view op;
  std::vector<Edge*> inputs;
  Attributes attributes;
};

/// An attribute that a later opset made an input.
struct MovedAttribute {
  enum Kind { kList, kScalarLikeInput, kListOfOne, kAxis };

  std::string_view name;
  size_t input;
  Kind kind = kList;
};

/// Those that `op` still has at `opset`.
std::vector<MovedAttribute> moved_attributes(std::string_view op, int64_t opset);

/// The operator that takes over from a deprecated one, or `op` itself.
std::string_view successor_of(std::string_view op);

/// Rewrites a node of an older opset into the newest form, adding any constants and nodes that it then needs.
void upgrade(NodeDraft& node, int64_t opset, size_t output_count, Builder& graph);

}  // namespace sardonyx::onnx
