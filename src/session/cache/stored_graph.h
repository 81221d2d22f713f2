#pragma once

#include "base/function_ref.h"
#include "graph/graph.h"
#include "session/cache/archive.h"

namespace sardonyx::cache {

// A lowered graph as bytes. Operators go by their names and attributes by their types, so a new one needs
// nothing here. Small constants are among the bytes; of a large one there is only a number.

/// Gives the number of an edge's large constant.
using ConstantNumbering = FunctionRef<uint32_t(const Edge&)>;
using ConstantSource = FunctionRef<Tensor(uint32_t number, ElementType, Shape)>;

void write_graph(Archive& archive, const Graph& graph, ConstantNumbering number_of);
/// Into an empty graph. Its nodes are not placed.
void read_graph(Archive& archive, Graph& graph, ConstantSource constant_of);

}  // namespace sardonyx::cache
