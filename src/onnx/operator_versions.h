#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attributes.h"

namespace sardonyx::onnx {

/// An operator as one opset defines it.
struct OperatorVersion {
  /// The opset that last changed it.
  int since = 0;
  int most_inputs = 0;
  /// Those that hold subgraphs too.
  std::vector<std::string> attribute_names = {};
  Attributes defaults = {};
};

/// Nothing if the opset lacks the operator, or has only a version that opset 7 no longer had.
std::optional<OperatorVersion> version_of(std::string_view domain, std::string_view op, int64_t opset);

}  // namespace sardonyx::onnx
