#include "providers/cpu/channels_last_form.h"

#include <algorithm>

#include "optimize/reshaping.h"
#include "optimize/rule.h"
#include "tensor/permutation.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

constexpr std::string_view kViews = "Reshape|Squeeze|Unsqueeze";

Edge* channels_last_origin(const Edge* edge) {
  const Node* node = edge->producer;
  return node != nullptr && transposes_channels(*node, true) ? node->inputs[0] : nullptr;
}

Edge* to_last(Builder& graph, Edge* edge, int rank) {
  if (edge->type.rank() >= 0 && edge->type.rank() < rank) {
    if (product(*edge->type.shape) == 1) return edge;
    edge = graph.emit("Unsqueeze", {edge, graph.ints(numbers_below(rank - edge->type.rank()))});
  } else if (Edge* origin = channels_last_origin(edge)) {
    return origin;
  }
  return graph.transpose(edge, channels_to_last(rank));
}

Dims last_shape(const Edge* image) {
  return permuted(known_shape(image), channels_to_last(image->type.rank()));
}

/// Whether a view only regroups the spatial axes, as between an image and its tokens.
bool regroups_pixels(const Node& view) {
  const Type& from = view.inputs[0]->type;
  const Type& to = view.output()->type;
  if (from.rank() < 3 || to.rank() < 3 ||
      !std::equal(to.shape->begin(), to.shape->begin() + 2, from.shape->begin()))
    return false;
  return !view.is("Reshape") || states_its_sizes(view) ||
         constant_target(last_shape(view.inputs[0]), last_shape(view.output()));
}

Edge* regroup_pixels(Builder& graph, const Node& view, Edge* x) {
  const Dims from = last_shape(view.inputs[0]);
  const Dims to = last_shape(view.output());
  if (!view.is("Reshape")) return move_unit_axes(graph, x, from, to);
  if (const std::optional<Shape> target = constant_target(from, to)) return graph.reshape(x, *target);
  Edge* target = graph.emit("Gather", {view.inputs[1], graph.ints(channels_to_last(to.size()))});
  return graph.emit("Reshape", {x, target}, {{"allowzero", int64_t{1}}});
}

/// Works out a node's form.
class Adaptation {
 public:
  Adaptation(const Node& node, int rank) : node_(node), form_{rank, {0}, node.attributes} {}

  std::optional<ChannelsLastForm> run() { return adapt() ? std::optional(std::move(form_)) : std::nullopt; }

 private:
  bool adapt() {
    const Edge* x = node_.inputs[0];
    const bool is_float = x->type.element == ElementType::kFloat;
    if (node_.is_any(kAllConvs)) {
      if (node_.input(3) != nullptr) form_.images.push_back(3);
      return is_float && (node_.input(3) == nullptr || node_.input(3)->type.rank() == form_.rank) &&
             set_flag();
    }
    if (node_.op->has(kElementwise) || node_.is("Concat")) {
      form_.images.clear();
      for (size_t i = 0; i < node_.inputs.size(); ++i) {
        if (node_.inputs[i] != nullptr) form_.images.push_back(i);
      }
      return has_known_ranks() && (!node_.is("Concat") || map_axis_attribute(0));
    }
    if (node_.is_any("microsoft.QLinearAdd|microsoft.QLinearMul")) {
      form_.images.push_back(3);
      return has_known_ranks();
    }
    if (node_.is_any("ConvInteger|sardonyx.IntegerConv|sardonyx.GlobalBytePool")) return set_flag();
    if (node_.is_any("MaxPool|AveragePool|GlobalAveragePool|GlobalMaxPool|InstanceNormalization"))
      return node_.outputs.size() == 1 && is_float && set_flag();
    if (node_.is_any("DynamicQuantizeLinear|sardonyx.ByteLookup")) return true;
    if (node_.is_any("QuantizeLinear|DequantizeLinear"))
      return node_.inputs[1]->type.shape && product(*node_.inputs[1]->type.shape) == 1;
    if (node_.is_any(kViews)) return regroups_pixels(node_);
    if (node_.is("sardonyx.AxisNormalization")) return map_axis_attribute(-1);
    if (node_.is("Split")) return map_axis_attribute(0);
    if (node_.is_any("Softmax|LogSoftmax"))
      return !node_.attributes.flag("flatten") && map_axis_attribute(-1);
    if (node_.is("Pad")) return map_axes_input(3, form_.rank);
    if (node_.is("Slice")) {
      return node_.inputs[1]->type.has_fixed_shape() &&
             map_axes_input(3, product(*node_.inputs[1]->type.shape).number());
    }
    if (node_.op->name.starts_with("Reduce") && node_.op->domain.empty()) {
      if (node_.constant(1) == nullptr || !map_axes_input(1, 0)) return false;
      // One or two axes that are left have the same order in either layout, unless the batch is gone.
      const int left = node_.output()->type.rank();
      return node_.attributes.flag("keepdims", true) ||
             (left >= 0 && left <= 2 && std::ranges::count(form_.axes, 0) == 0);
    }
    // How integers are interpolated depends on the order of the axes.
    if (!node_.is("Resize") || (!is_float && node_.attributes.text("mode", "nearest") != "nearest"))
      return false;
    const Shape& axes = node_.attributes.integers("axes");
    form_.attributes.set("axes", mapped(axes.empty() ? numbers_below(form_.rank) : axes));
    return true;
  }

  bool has_known_ranks() const {
    return std::ranges::all_of(form_.images, [&](size_t i) { return node_.inputs[i]->type.rank() >= 0; });
  }

  bool set_flag() {
    form_.attributes.set("channels_last", int64_t{1});
    return !node_.attributes.has("channels_last");
  }

  Shape mapped(Shape axes) const {
    for (int64_t& axis : axes) axis = channels_to_second(form_.rank)[normalize_axis(axis, form_.rank)];
    return axes;
  }

  bool map_axis_attribute(int64_t fallback) {
    form_.attributes.set("axis", mapped({node_.attributes.integer("axis", fallback)})[0]);
    return true;
  }

  /// An `axes` input that is left out stands for the first `implied` axes.
  bool map_axes_input(size_t i, int64_t implied) {
    if ((node_.input(i) != nullptr && node_.constant(i) == nullptr) || implied > form_.rank) return false;
    form_.axes_input = i;
    form_.axes = mapped(node_.input(i) != nullptr ? to_ints(*node_.constant(i)) : numbers_below(implied));
    return true;
  }

  const Node& node_;
  ChannelsLastForm form_;
};

}  // namespace

std::optional<ChannelsLastForm> ChannelsLastForm::of(const Node& node) {
  if (!node.inferred || node.input(0) == nullptr) return {};
  const bool broadcasts =
      node.op->has(kElementwise) || node.is_any("microsoft.QLinearAdd|microsoft.QLinearMul");
  const int rank = (broadcasts || node.is_any(kAllConvs) ? node.output() : node.inputs[0])->type.rank();
  const auto is_known = [](const Edge* output) { return output->type.rank() >= 0; };
  if (rank < 3 || !std::ranges::all_of(node.outputs, is_known)) return {};
  return Adaptation(node, rank).run();
}

std::vector<Edge*> ChannelsLastForm::emit(Graph& graph, Node& node) const {
  Builder builder(graph, node);
  std::vector<Edge*> inputs = node.inputs;
  for (const size_t i : images) inputs[i] = to_last(builder, inputs[i], rank);
  if (axes_input > 0) {
    inputs.resize(std::max(inputs.size(), axes_input + 1));
    inputs[axes_input] = builder.ints(axes);
    // Slice wants its indices in one type.
    if (node.is("Slice")) inputs[axes_input] = builder.cast(inputs[axes_input], inputs[1]->type.element);
  }
  std::vector<Edge*> outputs;
  if (node.is_any(kViews)) {
    outputs = {regroup_pixels(builder, node, inputs[0])};
  } else {
    outputs = builder.emit_many(short_name(*node.op), inputs, node.outputs.size(), attributes);
    outputs.front()->producer->moved_channels = true;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_image(*node.outputs[i]))
      outputs[i] = builder.transpose(outputs[i], channels_to_second(node.outputs[i]->type.rank()));
  }
  return outputs;
}

bool transposes_channels(const Node& node, bool to_second) {
  if (!node.is("Transpose")) return false;
  const Shape& order = node.attributes.integers("perm");
  return order.size() >= 3 && order == (to_second ? channels_to_second : channels_to_last)(order.size());
}

Edge* read_sizes_channels_last(Graph& graph, Node& node) {
  if (!node.is_any("Shape|Size|sardonyx.Sizes") || std::ranges::none_of(node.inputs, channels_last_origin))
    return nullptr;
  Builder builder(graph, node);
  const auto places = [&](int64_t i) { return node.inputs[i]->producer->attributes.integers("perm"); };
  const auto origins = transformed(node.inputs, [](Edge* input) {
    return channels_last_origin(input) != nullptr ? channels_last_origin(input) : input;
  });
  if (node.is("Size")) return builder.repeat(node, origins);
  if (node.is("Shape")) {
    if (!node.attributes.entries().empty()) return nullptr;
    return builder.emit("Gather", {builder.repeat(node, origins), builder.ints(places(0))});
  }
  const Shape& sources = node.attributes.integers("sources");
  Shape picks = node.attributes.integers("picks");
  for (size_t i = 0; i < picks.size(); ++i) {
    if (sources[i] >= 0 && origins[sources[i]] != node.inputs[sources[i]])
      picks[i] = places(sources[i])[picks[i]];
  }
  return builder.emit("sardonyx.Sizes", origins, Attributes(node.attributes).set("picks", picks));
}

}  // namespace sardonyx
