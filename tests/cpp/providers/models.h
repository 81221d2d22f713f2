#pragma once

// Small ONNX models, written by hand.

#include <string>
#include <vector>

#include "sardonyx/sardonyx.h"

namespace sardonyx::testing {

/// A node of one output, which is also its name.
struct NodeText {
  std::string output;
  std::string op;
  std::vector<std::string> inputs;
  /// The branches of an If: then, else. Each gives its last node's output.
  std::vector<std::vector<NodeText>> branches = {};
};

/// Its input is "x", a float matrix of "rows" by `kWidth`. `outputs` defaults to the last node's.
std::string model_bytes(const std::vector<NodeText>& nodes, std::vector<std::string> outputs = {});

inline constexpr int64_t kWidth = 4;

Session open(const std::string& model, const Options& options);

/// The elements of all outputs, for a square input.
std::vector<float> results_of(const Session& session);

}  // namespace sardonyx::testing
