#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace sardonyx {

/// How a node would work on channels-last images.
struct ChannelsLastForm {
  /// Nothing if the node has no such form, or has it already.
  static std::optional<ChannelsLastForm> of(const Node& node);

  /// Adds the node in this form between transpositions, and returns what replaces its outputs. It reads from
  /// before a transposition that would only be undone.
  std::vector<Edge*> emit(Graph& graph, Node& node) const;

  /// Whether this output is an image, and not a scale or a row for each batch.
  static bool is_image(const Edge& output) { return output.type.rank() >= 3; }

  int rank;
  /// The inputs that are images, or are broadcast to one.
  std::vector<size_t> images;
  Attributes attributes;
  /// The input that lists axes, if any, and what it lists in this form.
  size_t axes_input = 0;
  Shape axes = {};
};

/// Whether the node is a Transpose from channels-last to the usual layout, or else the other way.
bool transposes_channels(const Node& node, bool to_second);

/// Lets a node that only reads sizes do so from before such transpositions. Returns what replaces it, or
/// null.
Edge* read_sizes_channels_last(Graph& graph, Node& node);

}  // namespace sardonyx
