#pragma once

#include <vector>

#include "onnx/proto.h"

namespace sardonyx::onnx {

/// The nodes in an order in which each follows those whose results it or its subgraphs use. That is the
/// file's order if the file keeps to the standard, which not all do. Throws on a cycle.
std::vector<const NodeProto*> in_running_order(const std::vector<NodeProto>& nodes);

}  // namespace sardonyx::onnx
