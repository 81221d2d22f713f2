#pragma once

// What became of a model's nodes, for people to read.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "providers/partition/assignment.h"
#include "sardonyx/placement.h"

namespace sardonyx {

/// A value that each run moves between the host and a partition.
struct DeviceCopy {
  std::string value;
  std::string type;
  /// Absent if its shape is not fixed.
  std::optional<std::int64_t> bytes;
  std::string from;
  std::string to;
  int partition = 0;
};

struct Placement {
  std::vector<NodePlacement> nodes;
  /// Positions in `nodes`: the second reads a result of the first.
  std::vector<std::pair<int, int>> links;
  std::vector<DeviceCopy> copies;
  /// A message for each cause of fallback.
  std::vector<std::string> fallbacks;
  /// The nodes that are on the CPU though they may not be, each with its types and reasons.
  std::vector<std::string> unplaced;
};

Placement describe_placement(const Graph& graph, const Verdicts& verdicts, const Candidates& candidates);

}  // namespace sardonyx
