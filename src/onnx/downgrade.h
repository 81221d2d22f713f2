#pragma once

#include <optional>

#include "onnx/operator_versions.h"
#include "onnx/upgrade.h"

namespace sardonyx::onnx {

/// A node as an opset defines it.
struct StandardNode {
  /// Its inputs leave out what subgraphs capture, and its attributes include the defaults.
  NodeDraft form;
  OperatorVersion version;
};

/// The inverse of `upgrade`. Nothing if that opset of the node's domain cannot express the node, or is older
/// than opset 7, whose broadcasting the reader spells out in nodes of its own.
std::optional<StandardNode> downgrade(const Node& node, int64_t opset);

}  // namespace sardonyx::onnx
