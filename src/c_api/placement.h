#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "sardonyx/placement.h"

struct OrtEpAssignedNode {
  sardonyx::NodePlacement placement;
};

struct OrtEpAssignedSubgraph {
  std::string provider;
  std::vector<const OrtEpAssignedNode*> nodes = {};
};

namespace sardonyx::c_api {

/// A session's placement as arrays of pointers: a subgraph for each partition.
class Assignment {
 public:
  explicit Assignment(const std::vector<NodePlacement>& placement);
  Assignment(const Assignment&) = delete;
  Assignment& operator=(const Assignment&) = delete;

  const std::vector<const OrtEpAssignedSubgraph*>& subgraphs() const { return listed_; }

 private:
  std::deque<OrtEpAssignedNode> nodes_;
  std::map<int, OrtEpAssignedSubgraph> partitions_;
  std::vector<const OrtEpAssignedSubgraph*> listed_;
};

}  // namespace sardonyx::c_api
