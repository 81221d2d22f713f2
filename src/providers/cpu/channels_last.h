#pragma once

#include "graph/graph.h"

namespace sardonyx {

/// Which convolutions are to work on channels-last images.
struct ChannelsLastConvolutions {
  bool floats;
  bool bytes;
};

/// Makes those of the provider channels-last, and with them whichever nodes before and after them leave the
/// fewest bytes to be transposed.
void use_channels_last(Graph& graph, const Provider& provider, ChannelsLastConvolutions convolutions);

}  // namespace sardonyx
