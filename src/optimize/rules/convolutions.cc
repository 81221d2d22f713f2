// Convolutions: what follows one moves into its weights or its epilogue.

#include <algorithm>

#include "optimize/halves.h"
#include "optimize/rule.h"
#include "optimize/rules/activations.h"
#include "optimize/view_tracing.h"

namespace sardonyx {
namespace {

constexpr std::string_view kTransposedConvs = "ConvTranspose|sardonyx.FusedConvTranspose";
/// What it takes to make a scale and a shift of a batch normalisation, and to apply them.
constexpr std::string_view kAffineSteps = "Add|Div|Mul|Sqrt|Sub";

/// Whether the node ends in its bias, so that a scale or an addend can still move into it.
bool is_linear(const Node& conv) {
  return computes_in_float(conv.output()) && conv.output()->type.rank() >= 3 && conv.input(3) == nullptr &&
         !conv.attributes.has("activation") && !conv.attributes.flag("channels_last");
}

Edge* per_channel(Match& m, Edge* constant, const Edge* image) {
  return as_vector_along(m, constant, image->type.rank(), 1, (*image->type.shape)[1].number());
}

/// The convolution times `scale` plus `shift`, each a vector over the channels or null.
Edge* with_affine(Match& m, const Node& conv, Edge* scale, Edge* shift) {
  Edge* weights = conv.inputs[1];
  Edge* bias = conv.input(2);
  if (scale != nullptr) {
    const Shape& shape = conv.constant(1)->shape();
    const int64_t groups = conv.attributes.integer("group", 1);
    const Shape grouped{groups, shape[0] / groups, shape[1], -1};
    const Shape factors = conv.is_any(kTransposedConvs) ? Shape{groups, 1, -1, 1} : Shape{groups, -1, 1, 1};
    weights = m.reshape(m.emit("Mul", {m.reshape(weights, grouped), m.reshape(scale, factors)}), shape);
    if (bias != nullptr) bias = m.emit("Mul", {bias, scale});
  }
  if (shift != nullptr) bias = bias != nullptr ? m.emit("Add", {bias, shift}) : shift;
  return m.repeat(conv, {conv.inputs[0], weights, bias});
}

/// An inference-mode batch normalisation with constant statistics, as a scale and a shift for each channel.
std::optional<std::pair<Edge*, Edge*>> affine_of(Match& m, const Node& norm) {
  const auto is_like_data = [&](const Edge* edge) {
    return edge->constant && edge->type.rank() == 1 && edge->type.element == norm.inputs[0]->type.element;
  };
  if (norm.attributes.flag("training_mode") || norm.outputs.size() > 1 ||
      !computes_in_float(norm.inputs[0]) ||
      !std::all_of(norm.inputs.begin() + 1, norm.inputs.end(), is_like_data)) {
    return std::nullopt;
  }
  Edge* epsilon = m.scalar_like(norm.attributes.real("epsilon", 1e-5F), norm.inputs[4]);
  Edge* scale = m.emit("Div", {norm.inputs[1], m.emit("Sqrt", {m.emit("Add", {norm.inputs[4], epsilon})})});
  return std::pair{scale, m.emit("Sub", {norm.inputs[2], m.emit("Mul", {norm.inputs[3], scale})})};
}

bool has_scalable_weights(const Node& conv) {
  return is_linear(conv) && conv.constant(1)->size() > 0 && is_worth_scaling(*conv.inputs[1]);
}

Rule activation_after(std::string_view convs, std::string_view fused) {
  const Term conv = op(convs);
  return {"ConvActivationFusion", Stage::kFuse, op(kActivations, conv),
          [=](Match& m) { return with_activation(m, m.node(conv), fused); }};
}

}  // namespace

SARDONYX_RULE(conv_batch_normalization, .needs = {kAllConvs, "BatchNormalization"}, .emits = kAffineSteps) {
  const Term conv = op(kAllConvs, Var(), Constant());
  return {"ConvBNFusion", Stage::kSimplify, op("BatchNormalization", conv), [=](Match& m) -> Replacement {
            const auto affine = has_scalable_weights(m.node(conv)) ? affine_of(m, m.root()) : std::nullopt;
            if (!affine) return {};
            return with_affine(m, m.node(conv), affine->first, affine->second);
          }};
}

/// One that follows no convolution becomes arithmetic, which works in any layout and joins its neighbours.
SARDONYX_RULE(batch_normalization_as_arithmetic, .needs = {"BatchNormalization"}, .emits = kAffineSteps) {
  const Var x;
  return {"BatchNormalizationExpansion", Stage::kFuse, op("BatchNormalization", x),
          [=](Match& m) -> Replacement {
            const int rank = m[x]->type.rank();
            const auto affine = rank >= 2 ? affine_of(m, m.root()) : std::nullopt;
            if (!affine) return {};
            Shape along_channels(rank - 1, 1);
            along_channels[0] = -1;
            Edge* scaled = m.emit("Mul", {m[x], m.reshape(affine->first, along_channels)});
            return m.emit("Add", {scaled, m.reshape(affine->second, along_channels)});
          }};
}

SARDONYX_RULE(conv_scale, .needs = {kAllConvs, "Mul"}, .emits = "Expand") {
  const Term conv = op(kAllConvs, Var(), Constant());
  const Constant factor;
  return {"ConvMulFusion", Stage::kSimplify, conv * factor, [=](Match& m) -> Replacement {
            Edge* scale = has_scalable_weights(m.node(conv)) ? per_channel(m, m[factor], m[conv]) : nullptr;
            if (scale == nullptr || !is_moderate(m[factor]->value())) return {};
            return with_affine(m, m.node(conv), scale, nullptr);
          }};
}

SARDONYX_RULE(conv_shift, .needs = {kAllConvs, "Add"}, .emits = "Expand") {
  const Term conv = op(kAllConvs, Var(), Constant());
  const Constant addend;
  return {"ConvAddFusion", Stage::kSimplify, conv + addend, [=](Match& m) -> Replacement {
            Edge* shift = is_linear(m.node(conv)) ? per_channel(m, m[addend], m[conv]) : nullptr;
            if (shift == nullptr) return {};
            return with_affine(m, m.node(conv), nullptr, shift);
          }};
}

SARDONYX_RULE(conv_residual, .needs = {kConvs, "Add"}, .emits = "sardonyx.FusedConv") {
  const Term conv = op(kConvs);
  const Var residual;
  return {"ConvAddActivationFusion", Stage::kFuse, conv + residual, [=](Match& m) -> Replacement {
            const Node& node = m.node(conv);
            if (!is_linear(node) || m[residual] == m[conv] || !may_add_elementwise(*m[conv], *m[residual]))
              return {};
            return m.emit("sardonyx.FusedConv", {node.inputs[0], node.inputs[1], node.input(2), m[residual]},
                          node.attributes);
          }};
}

SARDONYX_RULE(conv_activation, .needs = {kConvs, kActivations}, .emits = "sardonyx.FusedConv") {
  return activation_after(kConvs, "sardonyx.FusedConv");
}

// Transformers make tokens of a convolution's image before they apply its activation.
SARDONYX_RULE(conv_activation_behind_view, .needs = {kConvs, kActivations}, .emits = "sardonyx.FusedConv",
              .kept_with = "LayerNormalization|Softmax") {
  const Term conv = op(kConvs);
  const Term view = op("Reshape|Squeeze|Unsqueeze", conv);
  return {"ConvActivationFusion", Stage::kFuse, op(kActivations, view), [=](Match& m) -> Replacement {
            Replacement fused = with_activation(m, m.node(conv), "sardonyx.FusedConv");
            if (fused.edges.empty()) return fused;
            std::vector<Edge*> inputs = m.node(view).inputs;
            inputs[0] = fused.edges[0];
            return m.repeat(m.node(view), inputs);
          }};
}

SARDONYX_RULE(transposed_conv_activation, .needs = {kTransposedConvs, kActivations},
              .emits = "sardonyx.FusedConvTranspose") {
  return activation_after(kTransposedConvs, "sardonyx.FusedConvTranspose");
}

}  // namespace sardonyx
