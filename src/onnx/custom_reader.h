#pragma once

#include <vector>

#include "graph/graph.h"
#include "onnx/proto.h"

namespace sardonyx::onnx {

struct Model;

/// Reads the nodes whose operators the program supplies. These go before Sardonyx's own and the model's
/// functions.
class CustomReader {
 public:
  /// A node, and where the file has it.
  struct Source {
    const NodeProto& node;
    const Opsets& opsets;
    /// Null in a function.
    const GraphProto* graph;
  };

  virtual ~CustomReader() = default;

  virtual bool has(const NodeProto& node) const = 0;
  /// Appends the node to one of the model's graphs.
  virtual Node& read(const Source& source, std::vector<Edge*> inputs, Attributes attributes, Graph& graph,
                     Model& model) = 0;
};

}  // namespace sardonyx::onnx
