#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "onnx/operator_versions.h"
#include "onnx/proto.h"

namespace sardonyx::onnx {

/// A node's attributes by name, once a function's arguments are filled in.
using AttributeTable = std::map<std::string_view, const AttributeProto*>;

/// Holds nodes to the form that their opset gives their operator. What a file says beyond that would be
/// passed over, and the result be other than its author meant.
class FormChecker {
 public:
  /// Throws if the opset gives the operator fewer inputs or other attributes. Where ONNX Runtime
  /// lets an operator carry any attributes, the unknown ones are dropped instead.
  void check(const NodeProto& node, int64_t opset, AttributeTable& attributes);

 private:
  std::map<std::pair<std::string_view, std::string_view>, std::vector<OperatorVersion>> versions_;
};

}  // namespace sardonyx::onnx
