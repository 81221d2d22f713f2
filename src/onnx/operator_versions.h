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
  /// The type parameter of each input, and of each output after a '>', such as "T Tind>T". The last of a
  /// variadic list stands for the rest, and one of a fixed type goes by its own name.
  std::string_view type_parameters = {};
};

/// From the oldest on. Empty for an operator that neither the standard nor ONNX Runtime defines, or that this
/// build leaves out.
std::vector<OperatorVersion> versions_of(std::string_view domain, std::string_view op);

/// Nothing if the opset lacks the operator.
std::optional<OperatorVersion> version_of(std::string_view domain, std::string_view op, int64_t opset);

/// Nothing for a domain that neither the standard nor ONNX Runtime defines.
std::optional<int64_t> newest_known_opset(std::string_view domain);

/// The rows of operator_versions.txt for this build's operators. The build generates this.
std::string_view version_table();

}  // namespace sardonyx::onnx
