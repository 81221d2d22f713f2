#pragma once

#include "providers/provider.h"

namespace sardonyx {

/// Sets `Edge::space` throughout a lowered graph, and inserts a node that copies wherever a value is made in
/// one space and read in another. A constant gets an edge for each space that reads it.
///
/// An input of the graph belongs where its readers want it, and its runner brings it there. The outputs of
/// the main graph stay where they are made, since only a run knows where they are wanted.
void insert_copies(Graph& graph, const Provider& cpu);

}  // namespace sardonyx
