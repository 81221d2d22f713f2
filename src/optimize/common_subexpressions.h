#pragma once

#include <memory_resource>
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
  // Entries lie together and are freed at once. One by one, they would scatter a large graph's heap.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<size_t, std::pmr::vector<const Node*>> by_hash_{&memory_};
};

}  // namespace sardonyx
