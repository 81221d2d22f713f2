#pragma once

#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "onnx/model.h"

namespace sardonyx::onnx {

/// What is left of a graph once its constants are folded and its dead nodes dropped. No node is changed or
/// added, so a model stays as portable as it was.
struct GraphRevision {
  /// In running order.
  std::vector<const NodeProto*> nodes;
  /// The dense initializers that stay, and the values that were folded.
  std::map<std::string_view, Tensor> constants;
  /// The values that no longer exist.
  std::set<std::string_view> dropped;
};

/// For the main graph and its subgraphs. Functions stay as they are.
using Revision = std::map<const GraphProto*, GraphRevision>;

/// A value for each named output of a node whose inputs are the given constants; or nothing, to keep the
/// node.
using NodeFolder = FunctionRef<std::vector<Tensor>(const NodeProto&, std::map<std::string, Tensor>)>;

/// `given` replaces initializers by name. A node is folded only if that does not make the model larger.
Revision revise(const ModelProto& model, TensorReader& tensors, const std::map<std::string, Tensor>& given,
                const NodeFolder* fold);

}  // namespace sardonyx::onnx
