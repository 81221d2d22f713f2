#include "providers/cpu/channels_last.h"

#include <algorithm>

#include "optimize/rule.h"
#include "tensor/permutation.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

/// Each converted node is replaced by its channels-last twin and a transposition back. A later node that can
/// follow suit reads from before that transposition, which goes once nothing else needs it.
class Conversion {
 public:
  Conversion(Graph& graph, Node& node, int rank)
      : graph_(graph, node), node_(node), rank_(rank), inputs_(node.inputs), attributes_(node.attributes) {}

  /// What replaces the node's outputs, or nothing if it stays.
  std::vector<Edge*> run() {
    if (node_.is_any(kAllConvs)) return convert_convolution();
    if (node_.op->has(kElementwise) || node_.is("Concat")) return convert_all_inputs();
    if (channels_last_origin(inputs_[0]) == nullptr) return {};
    if (node_.is("Shape") && attributes_.entries().empty()) {
      return {graph_.emit("Gather", {graph_.emit("Shape", {to_last(inputs_[0])}), graph_.ints(to_first_)})};
    }
    if (!adapt_parameters()) return {};
    inputs_[0] = to_last(inputs_[0]);
    return emit();
  }

 private:
  Edge* channels_last_origin(const Edge* edge) const {
    const Node* transpose = edge != nullptr ? edge->made_by("Transpose") : nullptr;
    return transpose != nullptr && transpose->attributes.integers("perm") == to_first_ ? transpose->inputs[0]
                                                                                       : nullptr;
  }

  Edge* to_last(Edge* edge) {
    if (Edge* origin = channels_last_origin(edge)) return origin;
    if (const int rank = edge->type.rank(); rank >= 0 && rank < rank_) {
      if (product(*edge->type.shape) == 1) return edge;
      edge = graph_.emit("Unsqueeze", {edge, graph_.ints(numbers_below(rank_ - rank))});
    }
    return graph_.transpose(edge, channels_to_last(rank_));
  }

  std::vector<Edge*> emit() {
    std::vector<Edge*> outputs =
        graph_.emit_many(short_name(*node_.op), inputs_, node_.outputs.size(), attributes_);
    outputs.front()->producer->moved_channels = true;
    for (Edge*& output : outputs) output = graph_.transpose(output, to_first_);
    return outputs;
  }

  std::vector<Edge*> convert_convolution() {
    const Edge* residual = node_.input(3);
    if (inputs_[0]->type.element != ElementType::kFloat || attributes_.has("channels_last") ||
        (residual != nullptr && residual->type.rank() != rank_)) {
      return {};
    }
    inputs_[0] = to_last(inputs_[0]);
    if (residual != nullptr) inputs_[3] = to_last(inputs_[3]);
    attributes_.set("channels_last", int64_t{1});
    return emit();
  }

  std::vector<Edge*> convert_all_inputs() {
    const auto has_rank = [](const Edge* edge) { return edge == nullptr || edge->type.rank() >= 0; };
    const auto is_converted = [&](const Edge* edge) { return channels_last_origin(edge) != nullptr; };
    if (!std::ranges::all_of(inputs_, has_rank) || std::ranges::none_of(inputs_, is_converted)) return {};
    for (Edge*& input : inputs_) input = input != nullptr ? to_last(input) : nullptr;
    if (node_.is("Concat")) map_axis_attribute(0);
    return emit();
  }

  /// Restates the node's attributes and other inputs for the new layout; false if that cannot be done.
  bool adapt_parameters() {
    if (node_.is_any("MaxPool|AveragePool|GlobalAveragePool|GlobalMaxPool|InstanceNormalization")) {
      if (attributes_.has("channels_last")) return false;
      attributes_.set("channels_last", int64_t{1});
      return node_.outputs.size() == 1 && inputs_[0]->type.element == ElementType::kFloat;
    }
    if (node_.is("sardonyx.AxisNormalization")) return map_axis_attribute(-1);
    if (node_.is("Split")) return map_axis_attribute(0);
    if (node_.is_any("Softmax|LogSoftmax")) return !attributes_.flag("flatten") && map_axis_attribute(-1);
    if (node_.is("Pad")) return map_axes_input(3, rank_);
    if (node_.is("Slice"))
      return inputs_[1]->type.has_fixed_shape() &&
             map_axes_input(3, product(*inputs_[1]->type.shape).number());
    if (node_.op->name.starts_with("Reduce") && node_.op->domain.empty()) {
      return attributes_.flag("keepdims", true) && node_.constant(1) != nullptr && map_axes_input(1, 0);
    }
    if (node_.is("Resize")) {
      // One that ends the model nearly always enlarges, so its input is the cheaper to transpose.
      if (node_.output()->uses.empty()) return false;
      attributes_.set(
          "axes", attributes_.integers("axes").empty() ? to_first_ : mapped(attributes_.integers("axes")));
      return true;
    }
    return false;
  }

  Shape mapped(Shape axes) const {
    for (int64_t& axis : axes) axis = to_first_[normalize_axis(axis, rank_)];
    return axes;
  }

  bool map_axis_attribute(int64_t fallback) {
    attributes_.set("axis", mapped({attributes_.integer("axis", fallback)})[0]);
    return true;
  }

  /// An `axes` input that is left out stands for the first `implied` axes.
  bool map_axes_input(size_t i, int64_t implied) {
    if ((node_.input(i) != nullptr && node_.constant(i) == nullptr) || implied > rank_) return false;
    const Shape axes = node_.input(i) != nullptr ? mapped(to_ints(*node_.constant(i)))
                                                 : Shape(to_first_.begin(), to_first_.begin() + implied);
    inputs_.resize(std::max(inputs_.size(), i + 1));
    // Slice wants its indices in one type.
    inputs_[i] =
        node_.is("Slice") ? graph_.cast(graph_.ints(axes), inputs_[1]->type.element) : graph_.ints(axes);
    return true;
  }

  Builder graph_;
  Node& node_;
  int rank_;
  std::vector<Edge*> inputs_;
  Attributes attributes_;
  /// Axis i of the usual layout is axis `to_first_[i]` of the channels-last one.
  Shape to_first_ = channels_to_second(rank_);
};

/// Without a convolution nothing is gained, and a transposition that the model wrote is left where it is.
bool has_convolution(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) { return node->is_any(kAllConvs); });
}

}  // namespace

void use_channels_last(Graph& graph, const Provider& provider) {
  const bool converts = has_convolution(graph);
  for (Node* node : graph.nodes()) {
    for (const Subgraph& subgraph : node->subgraphs) use_channels_last(*subgraph.graph, provider);
    if (!converts || node->erased || node->provider != &provider || !node->inferred ||
        node->input(0) == nullptr)
      continue;
    const int rank = (node->is("Shape") ? node->inputs[0] : node->output())->type.rank();
    if (rank < 3) continue;
    const std::vector<Edge*> outputs = Conversion(graph, *node, rank).run();
    for (size_t i = 0; i < outputs.size(); ++i) graph.substitute(node->outputs[i], outputs[i]);
    graph.erase_if_unused(node);
  }
}

}  // namespace sardonyx
