#pragma once

// Deciding which provider runs each node.

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "providers/provider.h"

namespace sardonyx {

struct Candidates {
  /// In order of preference.
  std::span<const std::unique_ptr<Provider>> accelerators;
  const Provider& cpu;
  bool may_fall_back_on_cpu;
};

/// Why a node is not on the first provider.
struct Verdict {
  struct Refusal {
    const Provider* provider;
    std::string reason;
  };
  /// Of each provider before the one that has the node.
  std::vector<Refusal> refusals = {};
  /// If the node is the host's work anyway, and so no fallback: what work.
  std::string_view host_work = {};

  bool is_fallback() const { return !refusals.empty() && host_work.empty(); }
};

/// A node on the first provider has none.
using Verdicts = std::unordered_map<const Node*, Verdict>;

/// Sets `Node::provider` throughout the graph. The CPU gets what no other takes, whether it may or not.
Verdicts assign_providers(Graph& graph, const Candidates& candidates);

/// The nodes of `graph` itself that compute sizes from shapes and constants, which is the host's work.
std::unordered_set<const Node*> shape_arithmetic_of(const Graph& graph);

}  // namespace sardonyx
