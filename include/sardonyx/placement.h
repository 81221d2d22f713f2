#pragma once

#include <string>

namespace sardonyx {

/// Where one node of the optimised graph runs, and why.
struct NodePlacement {
  /// The node's name, or else its first output's.
  std::string name;
  std::string op_type;
  /// Empty for the default domain.
  std::string domain;
  std::string provider;
  std::string reason;
  /// Empty in the main graph; else the way to the node, such as "loop/body".
  std::string subgraph;
  /// Nodes of one number run as one piece on their provider. The CPU's nodes are partition 0.
  int partition = 0;
};

}  // namespace sardonyx
