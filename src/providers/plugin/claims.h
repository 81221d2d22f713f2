#pragma once

// Asking a plugin which nodes it wants.

#include <string>
#include <unordered_map>
#include <vector>

#include "providers/plugin/graph_view.h"
#include "providers/plugin/instance.h"
#include "providers/plugin/registered_op.h"

namespace sardonyx::plugin {

struct Claims {
  /// Nodes of one graph, in running order.
  struct Group {
    Graph* graph;
    std::vector<Node*> nodes;
    /// Whether the plugin compiles them into one. Otherwise each is a view, or has one of `operators`.
    bool is_fused;
    bool drops_constants = false;
  };

  std::vector<Group> groups;
  std::vector<std::unique_ptr<RegisteredOp>> operators;
  /// Why the plugin does not get a node, by the node's name.
  std::unordered_map<std::string, std::string> reasons;
};

/// Offers the graph, and then the subgraphs of the nodes that nobody has taken. It converts the layout if the
/// plugin asks for that, so the graph cannot run until the groups have become regions.
Claims ask_for_claims(Instance& instance, ViewedModel& model, Graph& graph,
                      FunctionRef<bool(const Node&)> taken);

}  // namespace sardonyx::plugin
