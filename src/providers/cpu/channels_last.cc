// Each node that can work in either layout is an item of a minimum cut, whose inside is channels-last. An
// image ties together the node that makes it and those that read it, at the cost of its transposition.

#include "providers/cpu/channels_last.h"

#include <algorithm>
#include <unordered_map>

#include "optimize/rule.h"
#include "providers/cpu/channels_last_form.h"
#include "providers/cpu/minimum_cut.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"

namespace sardonyx {
namespace {

constexpr std::string_view kByteConvs = "ConvInteger|sardonyx.IntegerConv";
/// Where there are images even without a convolution.
constexpr std::string_view kImageOperators =
    "AveragePool|GlobalAveragePool|GlobalMaxPool|InstanceNormalization|MaxPool|Resize|sardonyx."
    "GlobalBytePool";

/// In bytes, and a little for the step itself.
double transposition_cost(const Edge& value) {
  constexpr double kTypicalSize = 512;
  constexpr double kStep = 256;
  if (value.type.rank() < 3) return kStep;
  const Dims& shape = *value.type.shape;
  if (shape[1] == 1 || std::count(shape.begin() + 2, shape.end(), Dim(1)) == std::ssize(shape) - 2)
    return kStep;
  auto bytes = static_cast<double>(size_of(value.type.element));
  for (const Dim& size : shape) bytes = std::min(bytes * std::max(1.0, size.estimate(kTypicalSize)), 1e15);
  return bytes + kStep;
}

/// Whether the node is a Transpose, or a view with one on its far side. Another transposition would merge
/// with that, so either layout suits it.
bool leads_to_transpose(const Node& node, bool forwards) {
  if (!node.op->has(kView)) return node.is("Transpose");
  const Edge& far = forwards ? *node.output() : *node.inputs[0];
  const Node* next = !far.is_used_once() ? nullptr : forwards ? far.uses[0].node : far.producer;
  return next != nullptr && next->is("Transpose");
}

/// What a float convolution loses by keeping its channels first, for one whose kernel may work on such
/// planes.
std::optional<double> cost_of_planes(const Node& conv) {
  constexpr int64_t kFewFilters = 8;
  constexpr int64_t kShallow = 32;
  constexpr double kLeastBytes = 64 << 10;
  const Type& weights = conv.inputs[1]->type;
  const double transpositions = transposition_cost(*conv.inputs[0]) + transposition_cost(*conv.output());
  if (!weights.has_fixed_shape() || transpositions < kLeastBytes) return {};
  const Shape sizes = to_numbers(*weights.shape);
  const int64_t groups = conv.attributes.integer("group", 1);
  const int64_t group_filters = conv.is_any(kConvs) ? sizes[0] / groups : sizes[1];
  if (group_filters * groups < kFewFilters) return 0;
  // At worst it transposes for itself, so it does keep them where it has no channels-last neighbour.
  if (group_filters < kFewFilters || product(sizes, 1, sizes.size()) <= kShallow)
    return 0.99 * transpositions;
  return {};
}

class LayoutChoice {
 public:
  LayoutChoice(const Graph& graph, const Provider& provider, ChannelsLastConvolutions convolutions)
      : provider_(provider), convolutions_(convolutions), is_image_(graph.edge_count()) {
    for (const Node* node = graph.first(); node != nullptr; node = node->next) {
      if (node->is_any(kAllConvs) || node->is_any(kByteConvs) || node->is_any(kImageOperators))
        consider(*node);
    }
    // The list grows as the nodes around each image are considered.
    for (size_t i = 0; i < images_.size(); ++i) tie(*images_[i]);  // NOLINT(modernize-loop-convert)
    is_inside_ = cut_.solve();
  }

  /// Null if the node stays as it is.
  const ChannelsLastForm* form_of(const Node& node) const {
    const auto found = candidates_.find(&node);
    return found != candidates_.end() && is_inside_[found->second.item] ? &*found->second.form : nullptr;
  }

 private:
  struct Candidate {
    std::optional<ChannelsLastForm> form;
    int item = MinimumCut::kOutside;
  };

  const Candidate& consider(const Node& node) {
    const auto [entry, is_new] = candidates_.try_emplace(&node);
    Candidate& candidate = entry->second;
    const bool is_float_conv = node.is_any(kAllConvs);
    const bool is_byte_conv = node.is_any(kByteConvs);
    if (!is_new || node.provider != &provider_ || (is_float_conv && !convolutions_.floats) ||
        (is_byte_conv && !convolutions_.bytes)) {
      return candidate;
    }
    candidate.form = ChannelsLastForm::of(node);
    if (!candidate.form) return candidate;
    const std::optional<double> of_planes = is_float_conv ? cost_of_planes(node) : std::nullopt;
    candidate.item = (is_float_conv && !of_planes) || is_byte_conv ? MinimumCut::kInside : cut_.add_item();
    if (of_planes) cut_.add_group(std::array{candidate.item, MinimumCut::kInside}, *of_planes);
    for (const size_t i : candidate.form->images) {
      const Edge& input = *node.inputs[i];
      if (input.constant) continue;
      if (input.type.rank() == candidate.form->rank) {
        add_image(input);
      } else if (input.type.shape && product(*input.type.shape) != 1) {
        // Only this node gives it the axes to be transposed.
        cut_.add_group(std::array{candidate.item, MinimumCut::kOutside}, transposition_cost(input));
      }
    }
    for (const Edge* output : node.outputs) {
      if (ChannelsLastForm::is_image(*output)) add_image(*output);
    }
    return candidate;
  }

  void add_image(const Edge& image) {
    if (!is_image_[image.id]) images_.push_back(&image);
    is_image_[image.id] = true;
  }

  void tie(const Edge& image) {
    std::vector<int> items;
    const auto add = [&](const Node& node, int item, bool reads) {
      if (transposes_channels(node, !reads)) {
        items.push_back(MinimumCut::kInside);  // It vanishes if the image is channels-last.
      } else if (item != MinimumCut::kOutside || !leads_to_transpose(node, reads)) {
        items.push_back(item);
      }
    };
    if (image.producer == nullptr || image.output_refs > 0) items.push_back(MinimumCut::kOutside);
    if (image.producer != nullptr) add(*image.producer, consider(*image.producer).item, false);
    bool may_fuse = image.producer != nullptr && image.producer->op->has(kElementwise);
    for (const auto& [node, input] : image.uses) {
      if (node->op->has(kReadsShapeOnly) || node->is("sardonyx.Sizes")) continue;
      const Candidate& reader = consider(*node);
      const bool reads_image = reader.form && reader.form->rank == image.type.rank() &&
                               std::ranges::count(reader.form->images, static_cast<size_t>(input)) > 0;
      add(*node, reads_image ? reader.item : MinimumCut::kOutside, true);
      may_fuse = may_fuse && node->op->has(kElementwise);
    }
    // Between two elementwise nodes it would also cost the pass that joining them saves.
    cut_.add_group(items, transposition_cost(image) * (may_fuse ? 2 : 1));
  }

  const Provider& provider_;
  ChannelsLastConvolutions convolutions_;
  std::unordered_map<const Node*, Candidate> candidates_;
  std::vector<const Edge*> images_;
  std::vector<bool> is_image_;
  MinimumCut cut_;
  std::vector<bool> is_inside_;
};

}  // namespace

// Each converted node gets a transposition back after it, which goes once nothing needs it.
void use_channels_last(Graph& graph, const Provider& provider, ChannelsLastConvolutions convolutions) {
  const LayoutChoice choice(graph, provider, convolutions);
  for (Node* node : graph.nodes()) {
    for (const Subgraph& subgraph : node->subgraphs)
      use_channels_last(*subgraph.graph, provider, convolutions);
    if (node->erased || node->provider != &provider) continue;
    if (const ChannelsLastForm* form = choice.form_of(*node)) {
      const std::vector<Edge*> outputs = form->emit(graph, *node);
      for (size_t i = 0; i < outputs.size(); ++i) graph.substitute(node->outputs[i], outputs[i]);
    } else if (Edge* sizes = node->inferred ? read_sizes_channels_last(graph, *node) : nullptr) {
      graph.substitute(node->output(), sizes);
    }
    graph.erase_if_unused(node);
  }
}

}  // namespace sardonyx
