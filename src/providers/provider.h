#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "graph/kernel.h"

namespace sardonyx {

class Optimizer;

/// Somewhere that nodes can run. A session has a chain of these, in order of preference.
class Provider {
 public:
  virtual ~Provider() = default;

  /// Such as "CPUExecutionProvider".
  virtual std::string_view name() const = 0;

  /// Why it cannot run the node, or nothing if it can.
  virtual std::optional<std::string> decline(const Node& node) const = 0;

  /// Rewrites the nodes placed on it into the form that it runs. It may change their layouts, or gather a
  /// region of them into the subgraph of one node.
  virtual void lower(Graph& graph, Optimizer& optimizer) const = 0;

  /// The kernel for one of its nodes after lowering, and so for a whole region if the node holds one.
  virtual std::unique_ptr<Kernel> compile(Node& node) const = 0;
};

}  // namespace sardonyx
