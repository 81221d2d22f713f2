// Work that follows an enlarging Resize moves ahead of it, to where there are fewer pixels.

#include <algorithm>

#include "optimize/halves.h"
#include "optimize/reshaping.h"
#include "optimize/rules/activations.h"
#include "optimize/rules/linear_map.h"
#include "tensor/permutation.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

constexpr std::string_view kName = "ResizeReordering";

bool copies_pixels(const Node& resize) {
  return resize.attributes.text("mode", "nearest") == "nearest" &&
         resize.attributes.text("coordinate_transformation_mode", "") != "tf_crop_and_resize";
}

/// How often the Resize repeats each pixel along each spatial axis; or empty, if it does something else.
Shape repeats_of(const Node& resize) {
  const Attributes& attributes = resize.attributes;
  const std::string mapping = attributes.text("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = attributes.text("nearest_mode", "round_prefer_floor");
  const bool is_even =
      rounding.starts_with("round")
          ? mapping == "half_pixel" || mapping == "pytorch_half_pixel"
          : rounding != "ceil" && (mapping == "asymmetric" || mapping == "tf_half_pixel_for_nn");
  if (!copies_pixels(resize) || !is_even ||
      attributes.text("keep_aspect_ratio_policy", "stretch") != "stretch")
    return {};
  const Dims& from = known_shape(resize.inputs[0]);
  const Dims& to = known_shape(resize.output());
  constexpr int64_t kMostRepeats = 16;
  Shape repeats;
  double growth = 1;
  for (size_t axis = 2; axis < from.size(); ++axis) {
    int64_t count = 1;
    while (count <= kMostRepeats && from[axis] * count != to[axis]) ++count;
    if (count > kMostRepeats) return {};
    repeats.push_back(count);
    growth *= static_cast<double>(count);
  }
  // A scale of 2.1 can double a small size too, but not evenly.
  const bool has_whole_scales = resize.constant(2) != nullptr && resize.constant(2)->size() > 0
                                    ? growth_of(resize) == growth
                                    : resize.input(3) != nullptr && resize.input(2) == nullptr;
  const bool is_by_sizes = resize.constant(2) != nullptr && resize.constant(2)->size() == 0;
  return from[0] == to[0] && (has_whole_scales || is_by_sizes) ? repeats : Shape{};
}

/// Some of a linear map's input channels, which a Resize has enlarged.
class EnlargedPart {
 public:
  /// `is_joined` if there are other parts.
  EnlargedPart(const LinearMap& map, Edge* part, bool is_joined) : map_(map) {
    const Node* transpose = map.is_pointwise() ? part->made_by("Transpose") : nullptr;
    const size_t rank = known_shape(part).size();
    order_ = transpose != nullptr ? resolve_permutation(transpose->attributes.integers("perm"), rank)
                                  : numbers_below(rank);
    const Edge* resized = transpose != nullptr ? transpose->inputs[0] : part;
    resize_ = resized->producer;
    if (resize_ == nullptr || !resizes_apart_from(*resize_, static_cast<int>(order_[map.channel_axis])))
      return;
    const double growth = growth_of(*resize_).value_or(0);
    if (growth <= 1) return;
    channels_ = known_shape(part)[map.channel_axis].number();
    const auto inputs = static_cast<double>(channels_);
    const auto outputs = static_cast<double>(map.outputs);
    const bool goes_away = resized->is_used_once() && part->is_used_once() && map.input()->is_used_once();
    const double before =
        map.cost(channels_, map.outputs) + (goes_away ? kPassCost * inputs * (is_joined ? 2 : 1) : 0);
    if (map.is_pointwise()) {
      pays_ = map.cost(channels_, map.outputs) / growth + 2 * kPassCost * outputs < kWorthwhile * before;
    } else if (plan_transposed_convolution()) {
      // Each tap's products are stored, and then summed.
      const double products = static_cast<double>(element_count(wider_kernel_)) / growth * outputs;
      pays_ = products * (inputs + 2 * kPassCost) + (is_joined ? 2 : 1) * kPassCost * outputs <
                  kWorthwhile * before &&
              products <= 4 * inputs &&
              element_count(wider_kernel_) * channels_ * map.outputs <= kMostWeights;
    }
  }

  bool pays() const { return pays_; }
  /// Interpolation would round a bias, where zeros must give exactly that.
  bool can_take_bias() const { return copies_pixels(*resize_); }

  Edge* emit(Builder& graph, Edge* weights, Edge* bias) const {
    if (!map_.is_pointwise()) return emit_transposed_convolution(graph, weights, bias);
    Edge* x = resize_->inputs[0];
    if (!std::ranges::is_sorted(order_)) x = graph.transpose(x, order_);
    return repeat_resize(graph, *resize_, map_.emit(graph, x, weights, bias), order_, map_.channel_axis);
  }

 private:
  static constexpr int64_t kMostWeights = int64_t{1} << 22;
  static constexpr int64_t kMostTaps = 1024;

  /// Each pixel, repeated `s` times and convolved with `k` taps, reaches `k + s - 1` pixels of the result.
  bool plan_transposed_convolution() {
    const Attributes& attributes = map_.node->attributes;
    repeats_ = repeats_of(*resize_);
    if (repeats_.empty() || attributes.text("auto_pad", "").starts_with("SAME") || map_.taps() > kMostTaps)
      return false;
    for (const std::string_view name : {"strides", "dilations"}) {
      if (std::ranges::any_of(attributes.integers(name), [](int64_t step) { return step != 1; }))
        return false;
    }
    const size_t rank = repeats_.size();
    pads_ = attributes.integers("pads");
    pads_.resize(2 * rank);
    for (size_t i = 0; i < 2 * rank; ++i) pads_[i] = map_.kernel[i % rank] - 1 - pads_[i];
    for (size_t i = 0; i < rank; ++i) wider_kernel_.push_back(map_.kernel[i] + repeats_[i] - 1);
    return rank <= 3 && std::ranges::min(pads_) >= 0 && element_count(wider_kernel_) <= kMostTaps;
  }

  Edge* emit_transposed_convolution(Builder& graph, Edge* weights, Edge* bias) const {
    // Which of the taps each tap of the wider kernel is the sum of.
    Tensor shares(ElementType::kFloat, {map_.taps(), element_count(wider_kernel_)});
    auto* share = shares.data<float>();
    Shape tap(repeats_.size());
    Shape wider_tap(repeats_.size());
    do {
      do {
        *share = 1;
        for (size_t i = 0; i < tap.size(); ++i) {
          const int64_t copy = wider_tap[i] + tap[i] - (map_.kernel[i] - 1);
          if (copy < 0 || copy >= repeats_[i]) *share = 0;
        }
        ++share;
      } while (next_index(wider_tap, wider_kernel_));
    } while (next_index(tap, map_.kernel));
    Edge* sums = graph.emit(
        "MatMul", {weights, graph.cast(graph.constant(std::move(shares)), map_.input()->type.element)});
    Shape shape{channels_, map_.outputs};
    shape.insert(shape.end(), wider_kernel_.begin(), wider_kernel_.end());
    return graph.emit("ConvTranspose",
                      {resize_->inputs[0], graph.reshape(graph.transpose(sums, {1, 0, 2}), shape), bias},
                      {{"pads", pads_}, {"strides", repeats_}});
  }

  const LinearMap& map_;
  const Node* resize_;
  /// Axis i of the part is axis `order_[i]` of the Resize.
  Shape order_;
  int64_t channels_ = 0;
  bool pays_ = false;
  Shape repeats_;
  Shape wider_kernel_;
  Shape pads_;
};

/// The values whose channels the map reads one after the other.
std::vector<Edge*> parts_of_input(const LinearMap& map) {
  const Node* concat = map.input()->made_by("Concat");
  const auto has_channels = [&](const Edge* part) {
    return part->type.shape && (*part->type.shape)[map.channel_axis].is_number() &&
           (*part->type.shape)[map.channel_axis] != 0;
  };
  const bool joins_channels =
      concat != nullptr &&
      normalize_axis(concat->attributes.integer("axis"), map.input()->type.rank()) == map.channel_axis &&
      std::ranges::all_of(concat->inputs, has_channels);
  return joins_channels ? concat->inputs : std::vector{map.input()};
}

}  // namespace

SARDONYX_RULE(resize_to_same_shape, .needs = {"Resize"}) {
  const Var x;
  return {"NoopElimination", Stage::kSimplify, op("Resize", x), [=](Match& m) -> Replacement {
            const bool crops =
                m.root().attributes.text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
            return !crops && m[x]->type.shape && m[x]->type.shape == m.root().output()->type.shape
                       ? m[x]
                       : Replacement{};
          }};
}

// A map of joined channels is the sum of a map of each part.
SARDONYX_RULE(linear_map_of_enlarged, .needs = {"Resize", kLinearMaps},
              .emits = "Add|ConvTranspose|Gather|MatMul") {
  return {
      kName, Stage::kRestructure, op(kLinearMaps, shared(op("Resize|Concat|Transpose"))),
      [](Match& m) -> Replacement {
        const std::optional<LinearMap> map = LinearMap::making(m.root().output());
        if (!map) return {};
        const std::vector<Edge*> parts = parts_of_input(*map);
        const auto plan = [&](Edge* part) { return EnlargedPart(*map, part, parts.size() > 1); };
        const auto moved_count = std::ranges::count_if(parts, [&](Edge* part) { return plan(part).pays(); });
        if (moved_count == 0 || !map->has_ordinary_weights()) return {};

        Edge* weights = map->weights(m);
        Edge* bias = map->bias_vector(m);
        const auto weights_of = [&](const Shape& channels) {
          return m.emit("Gather", {weights, m.ints(channels)}, {{"axis", int64_t{1}}});
        };
        Edge* total = nullptr;
        const auto add = [&](Edge* term) { total = total != nullptr ? m.emit("Add", {total, term}) : term; };
        std::vector<Edge*> others;
        Shape other_channels;
        int64_t next = 0;
        for (Edge* part : parts) {
          Shape channels = numbers_below(known_shape(part)[map->channel_axis].number());
          for (int64_t& channel : channels) channel = next++;
          if (const EnlargedPart enlarged = plan(part); enlarged.pays()) {
            add(enlarged.emit(m, weights_of(channels),
                              enlarged.can_take_bias() ? std::exchange(bias, nullptr) : nullptr));
          } else {
            others.push_back(part);
            other_channels.insert(other_channels.end(), channels.begin(), channels.end());
          }
        }
        if (others.empty()) return map->add_bias(m, total, bias);
        // This one comes last, so that the sum and an activation can move into its kernel.
        Edge* rest = others.size() > 1 ? m.repeat(*map->input()->producer, others) : others[0];
        add(map->emit(m, rest, weights_of(other_channels), bias));
        return total;
      }};
}

SARDONYX_RULE(activation_of_repeated_pixels, .needs = {"Resize", kActivations}) {
  const Var x;
  const Term resized = op("Resize", x);
  return {kName, Stage::kRestructure, op(kActivations, resized), [=](Match& m) -> Replacement {
            const Node& resize = m.node(resized);
            if (!copies_pixels(resize) || growth_of(resize).value_or(0) <= 1) return {};
            std::vector<Edge*> inputs = m.root().inputs;
            inputs[0] = m[x];
            Edge* activated = m.repeat(m.root(), inputs);
            inputs = resize.inputs;
            inputs[0] = activated;
            return m.repeat(resize, inputs);
          }};
}

}  // namespace sardonyx
