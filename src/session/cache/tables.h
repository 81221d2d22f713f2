#pragma once

// A table is a large constant of which runs read only the rows that indices name. Those are checked as they
// are read, so that the others need never leave the disk.

#include <memory>

#include "cache/entry.h"
#include "graph/graph.h"
#include "graph/kernel.h"

namespace sardonyx::cache {

/// Whether the edge's constant is large, and all its uses read rows.
bool is_table(const Edge& edge);

/// The node's kernel; if it reads one of the entry's tables, behind a check that throws `ChangedWeights`.
std::unique_ptr<Kernel> checking_rows(std::unique_ptr<Kernel> kernel, const Node& node, const Entry& entry);

}  // namespace sardonyx::cache
