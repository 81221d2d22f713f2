#pragma once

#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace sardonyx {

/// The nodes that a sweep has passed, to find one that computes what a later node would compute again.
class SeenNodes {
 public:
  void add(Node& node);
  const Node* find_twin(const Node& node) const;

 private:
  std::unordered_map<size_t, std::vector<const Node*>> by_hash_;
};

}  // namespace sardonyx
