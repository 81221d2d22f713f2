#pragma once

// Masks and indices are cheap, and seldom read more of the hidden states than their shape. So they can be
// computed ahead of those, wherever the model has them.

#include <map>
#include <set>

#include "graph/builder.h"

namespace sardonyx::rows {

/// Which values of a graph depend on no product with weights, and on no attention.
class EarlyValues {
 public:
  explicit EarlyValues(const Graph& graph);

  bool has(const Edge* value) const { return value != nullptr && depths_[value->id] < kLate; }
  /// Whether `Hoister::unexpanded` can make it, though the sizes that it is expanded to may come late.
  bool has_unexpanded(const Edge& value, int depth = 0) const;
  /// Whether it depends on the elements of an input, and not on shapes alone.
  bool reads_input(const Edge& value) const { return reads_input_[value.id]; }

 private:
  /// Also bounds the recursion of `Hoister`.
  static constexpr int kLate = 256;

  // By edge.
  std::vector<int> depths_;
  std::vector<bool> reads_input_;
};

/// Whether a value, which is about to be broadcast, may differ along this axis, counted from the end from 1.
bool varies_along(const Edge& value, int axis_from_end);

/// Makes values available before one node. The optimiser later merges the originals with their copies.
class Hoister {
 public:
  Hoister(Graph& graph, Node& anchor);

  bool precedes(const Edge& value) const {
    return value.producer == nullptr || before_.contains(value.producer);
  }
  /// Of a value that precedes the node, or is early.
  Edge* hoisted(Edge* value);
  /// The same without the Expands that only broadcast it, so it is 1 along the axes on which it cannot vary.
  /// Its rank stays.
  Edge* unexpanded(Edge* value);

  Builder& builder() { return builder_; }

 private:
  Edge* unexpanded(Edge* value, int depth);

  Builder builder_;
  std::set<const Node*> before_;
  std::map<const Edge*, Edge*> copies_;
  std::map<const Edge*, Edge*> unexpanded_;
};

}  // namespace sardonyx::rows
