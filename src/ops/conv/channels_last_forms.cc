// What ONNX Runtime's optimiser writes for channels-last images. Each becomes its usual form between
// transpositions, which cancel those of its neighbours.

#include <algorithm>

#include "base/lists.h"
#include "graph/builder.h"
#include "graph/op.h"

namespace sardonyx {
namespace {

/// Moves the axes from `middle` on in front of the others, but for the batch.
Edge* rotated(Builder& graph, Edge* image, int64_t rank, int64_t middle) {
  require(rank >= 3, "the number of its spatial axes must be known when the model is loaded");
  Shape order = numbers_below(rank);
  std::rotate(order.begin() + 1, order.begin() + middle, order.end());
  return graph.transpose(image, order);
}

Edge* channels_first(Builder& graph, Edge* image, int64_t rank) {
  return rotated(graph, image, rank, rank - 1);
}
Edge* channels_last(Builder& graph, Edge* image, int64_t rank) { return rotated(graph, image, rank, 2); }

std::vector<Edge*> expand_max_pool(Builder& graph, const Node& node) {
  const int64_t rank = std::ssize(node.attributes.integers("kernel_shape")) + 2;
  Edge* pooled = graph.emit("MaxPool", {channels_first(graph, node.input(0), rank)}, node.attributes);
  return {channels_last(graph, pooled, rank)};
}

/// Its weights are in the usual order.
std::vector<Edge*> expand_convolution(Builder& graph, const Node& node) {
  const int rank = std::max(node.input(0)->type.rank(), node.input(1)->type.rank());
  std::vector<Edge*> inputs = node.inputs;
  for (const size_t image : {0, 3}) {
    if (node.input(image) != nullptr) inputs[image] = channels_first(graph, inputs[image], rank);
  }
  return {channels_last(graph, graph.emit("microsoft.FusedConv", inputs, node.attributes), rank)};
}

}  // namespace

SARDONYX_OP(microsoft, NhwcMaxPool, Composite<expand_max_pool>);
SARDONYX_OP(microsoft, NhwcFusedConv, Composite<expand_convolution>, .inputs = {2, 4});

}  // namespace sardonyx
