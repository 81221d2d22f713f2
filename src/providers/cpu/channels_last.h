#pragma once

#include "graph/graph.h"

namespace sardonyx {

/// Makes the provider's float convolutions channels-last, and with them every node after one that can follow
/// suit, so that tensors are transposed only where such a region begins and ends.
void use_channels_last(Graph& graph, const Provider& provider);

}  // namespace sardonyx
