#pragma once

// The NHWC layout, for plugins that prefer it.

#include <string_view>
#include <unordered_set>

#include "base/function_ref.h"
#include "graph/graph.h"

namespace sardonyx::plugin {

/// Whether ONNX Runtime converts this operator for a plugin that has no opinion.
bool is_converted_by_default(const Node& node);

/// The version that an operator has in `kChannelsLastDomain`, which has not kept up with the standard.
int channels_last_version(std::string_view op, int version);

/// Replaces each of the `claimed` nodes that `converts` by one with `moved_channels`, between two
/// transpositions. Those cancel between such nodes, and across the claimed elementwise nodes that join them.
/// Says whether anything has changed.
bool move_channels_last(Graph& graph, const std::unordered_set<const Node*>& claimed,
                        FunctionRef<bool(const Node&)> converts);

}  // namespace sardonyx::plugin
