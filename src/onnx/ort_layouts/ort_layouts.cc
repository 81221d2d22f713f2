#include "onnx/ort_layouts/ort_layouts.h"

#include <algorithm>
#include <map>

#include "base/lists.h"
#include "graph/builder.h"
#include "onnx/ort_layouts/blocked_images.h"
#include "tensor/values.h"

namespace sardonyx::onnx {
namespace {

using Role = BlockedImages::Role;
using Step = BlockedImages::Step;

// python/sardonyx/_operator_config.py says which standard operators each of these needs.
constexpr OpDef kLayoutOps[] = {
    {kBlockedDomain, "AveragePool", {}, nullptr},
    {kBlockedDomain, "Conv", {.inputs = {2, 4}}, nullptr},
    {kBlockedDomain, "GlobalAveragePool", {}, nullptr},
    {kBlockedDomain, "GlobalMaxPool", {}, nullptr},
    {kBlockedDomain, "MaxPool", {}, nullptr},
    {kBlockedDomain, "ReorderInput", {}, nullptr},
    {kBlockedDomain, "ReorderOutput", {}, nullptr},
    {kBlockedDomain, "Upsample", {}, nullptr},
    {kChannelsLastDomain, "AveragePool", {}, nullptr},
    {kChannelsLastDomain, "GlobalAveragePool", {}, nullptr},
    {kChannelsLastDomain, "MaxPool", {}, nullptr},
};

Edge* channels_first(Builder& graph, Edge* image) { return graph.transpose(image, {0, 3, 1, 2}); }
Edge* channels_last(Builder& graph, Edge* image) { return graph.transpose(image, {0, 2, 3, 1}); }

/// The optimiser drops this where there are no more.
Edge* first_channels(Builder& graph, Edge* image, int64_t count) {
  return graph.emit("Slice", {image, graph.ints({0}), graph.ints({count}), graph.ints({1})});
}

/// The reader knows no form of these operators, and the standard ones would take the optimiser's attributes.
void require_known_attributes(const Node& node) {
  const std::string_view op = node.op->name;
  const std::string_view known =
      op == "Conv"       ? " activation activation_params auto_pad dilations group kernel_shape pads strides "
      : op == "Upsample" ? " coordinate_transformation_mode mode scales "
      : op.starts_with("Reorder")
          ? " channels channels_last "
          : " auto_pad ceil_mode count_include_pad dilations kernel_shape pads storage_order strides ";
  for (const auto& [name, value] : node.attributes.entries())
    require(known.find(format(" {} ", name)) != known.npos, "the operator has no attribute '{}'", name);
}

/// `rewrite` adds the nodes that take the place of this one, and returns their result.
template <class Rewrite>
void replace_node(Graph& graph, Node& node, const Rewrite& rewrite) {
  try {
    if (is_layout_domain(node.op->domain)) require_known_attributes(node);
    Builder builder(graph, node);
    Edge* result = rewrite(builder);
    if (result->name.empty()) result->name = node.output()->name;
    graph.replace(node.output(), result);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", label_of(node), error.what());
  }
  graph.erase_if_unused(&node);
}

/// Taken apart again, so that the optimiser meets what it would in the source model.
Edge* activated(Builder& graph, Edge* x, const Attributes& attributes) {
  if (!attributes.has("activation")) return x;
  const std::string& op = attributes.text("activation");
  const auto parameter = [&](size_t i) {
    const std::vector<float>& parameters = attributes.reals("activation_params");
    require(i < parameters.size(), "the activation {} needs more activation_params", op);
    return parameters[i];
  };
  const auto bound = [&](size_t i) {
    return graph.constant(scalar_tensor(ElementType::kFloat, parameter(i)));
  };
  if (op == "Relu" || op == "Sigmoid" || op == "Tanh" || op == "HardSwish") return graph.emit(op, {x});
  if (op == "LeakyRelu") return graph.emit(op, {x}, {{"alpha", parameter(0)}});
  if (op == "HardSigmoid") return graph.emit(op, {x}, {{"alpha", parameter(0)}, {"beta", parameter(1)}});
  if (op == "Clip") return graph.emit(op, {x, bound(0), bound(1)});
  fail(ErrorCode::kNotImplemented, "the activation '{}' is not supported", op);
}

Edge* upsampled(Builder& graph, const Node& node) {
  const Shape& factors = node.attributes.integers("scales");
  require(factors.size() == 4 && factors[0] == 1 && factors[1] == 1 && std::min(factors[2], factors[3]) >= 1,
          "the scales must enlarge only the height and the width, but are {}", factors);
  const std::vector<float> scales =
      transformed(factors, [](int64_t factor) { return static_cast<float>(factor); });
  const char* coordinates = "coordinate_transformation_mode";
  return graph.emit("Resize", {node.inputs[0], nullptr, graph.constant(Tensor::of({4}, scales))},
                    {{"mode", node.attributes.text("mode", "nearest")},
                     {coordinates, node.attributes.text(coordinates, "asymmetric")},
                     {"nearest_mode", "floor"}});
}

/// Makes each blocked image a standard one, without its padding.
class Unblocker {
 public:
  Unblocker(int64_t block, const SourceBytes& source) : block_(block), source_(source) {}

  Edge* rewrite(Builder& graph, const Step& step) {
    const Node& node = *step.node;
    Edge* x = node.inputs[0];
    switch (step.role) {
      case Role::kEntry:
        if (node.attributes.flag("channels_last")) x = channels_first(graph, x);
        return step.output->used < step.output->stored ? first_channels(graph, x, step.output->used) : x;
      case Role::kExit: {
        const int64_t channels = node.attributes.integer("channels");
        x = channels != step.input->used || step.input->stored == 0 ? first_channels(graph, x, channels) : x;
        return node.attributes.flag("channels_last") ? channels_last(graph, x) : x;
      }
      case Role::kConvolution:
      case Role::kDepthwise:
        x = convolved(graph, step);
        if (node.input(3) != nullptr) x = graph.emit("Add", {x, node.input(3)});
        return activated(graph, x, node.attributes);
      case Role::kSpatial:
        if (node.op->name == "Upsample") return upsampled(graph, node);
        return graph.emit(node.op->name, {x}, node.attributes);
      default:
        return x;
    }
  }

 private:
  Edge* convolved(Builder& graph, const Step& step) {
    const Node& node = *step.node;
    const BlockedFilters& stored = step.weights.value();  // NOLINT(bugprone-unchecked-optional-access)
    const int64_t filters = step.output->used;
    const bool reads_all = step.input == nullptr || node.attributes.integer("group", 1) > 1;
    const Tensor weights = unblocked(stored, filters, reads_all ? stored.inputs() : step.input->used);
    std::optional<Tensor> bias;
    if (const Tensor* padded = node.constant(2))
      bias = Tensor::borrow(ElementType::kFloat, {filters}, padded->raw_data()).clone();

    // It stands for a batch normalisation, or a Mul by a constant.
    const bool has_window = node.attributes.has("strides") || node.attributes.has("pads");
    if (step.role == Role::kDepthwise && stored.taps() == 1 && !has_window) {
      const auto per_channel = [&](const Tensor& values) {
        return graph.constant(values.reshaped({filters, 1, 1}));
      };
      Edge* scaled = graph.emit("Mul", {node.inputs[0], per_channel(weights)});
      return bias ? graph.emit("Add", {scaled, per_channel(*bias)}) : scaled;
    }
    Attributes attributes = node.attributes;
    attributes.erase("activation");
    attributes.erase("activation_params");
    if (step.role == Role::kDepthwise) attributes.set("group", filters);
    return graph.emit("Conv",
                      {node.inputs[0], graph.constant(weights), bias ? graph.constant(*bias) : nullptr},
                      std::move(attributes));
  }

  /// Once for all the nodes that share them.
  Tensor unblocked(const BlockedFilters& weights, int64_t filters, int64_t inputs) {
    const Tensor& stored = weights.stored();
    Shape sizes = stored.shape();
    sizes.insert(sizes.end(), {filters, inputs});
    const auto [entry, is_new] = unblocked_.try_emplace({stored.raw_data(), std::move(sizes)});
    if (is_new) {
      entry->second = weights.unblocked(block_, filters, inputs);
      source_.evict(stored.raw_data(), stored.byte_size());
    }
    return entry->second;
  }

  int64_t block_;
  const SourceBytes& source_;
  std::map<std::pair<const void*, Shape>, Tensor> unblocked_;
};

void restore_channels_first(Graph& graph) {
  for (Node* node : graph.nodes()) {
    for (const Subgraph& subgraph : node->subgraphs) restore_channels_first(*subgraph.graph);
    if (node->erased || node->op->domain != kChannelsLastDomain) continue;
    replace_node(graph, *node, [&](Builder& builder) {
      // ONNX Runtime converts pools of any rank. A global one does not show its own, so images are assumed.
      const size_t axes =
          node->attributes.has("kernel_shape") ? node->attributes.integers("kernel_shape").size() : 2;
      Shape to_first = numbers_below(axes + 2), to_last = to_first;
      std::rotate(to_first.begin() + 1, to_first.end() - 1, to_first.end());
      std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
      Edge* image = builder.transpose(node->inputs[0], to_first);
      return builder.transpose(builder.emit(node->op->name, {image}, node->attributes), to_last);
    });
  }
}

}  // namespace

std::span<const OpDef> layout_ops() { return kLayoutOps; }

std::optional<std::string> restore_standard_layout(Graph& graph, const SourceBytes& source,
                                                   BlockSizes sizes) {
  const BlockedImages images(graph, sizes);
  Unblocker unblocker(images.block(), source);
  for (const Step& step : images.steps()) {
    if (step.role == Role::kStandard || step.node->erased) continue;
    replace_node(*step.graph, *step.node, [&](Builder& builder) { return unblocker.rewrite(builder, step); });
  }
  restore_channels_first(graph);
  if (!images.is_block_assumed()) return std::nullopt;
  return format(
      "ONNX Runtime saved this model with its channels in blocks of 8 or 16, and nothing in it tells which. "
      "They are read as {}, as ONNX Runtime would on this machine, which is wrong if a machine with other "
      "vectors saved it. Set the config entry {} to 16 if that one had AVX-512 or was an Arm, or else to 8.",
      images.block(), kBlockSizeEntry);
}

}  // namespace sardonyx::onnx
