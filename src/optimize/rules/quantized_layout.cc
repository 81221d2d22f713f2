// Convolutions of bytes work on channels-last images. Each gets a Transpose on either side; the one after it
// then moves down the graph until it cancels the one before the next.

#include <algorithm>

#include "optimize/rules/quantization.h"
#include "tensor/permutation.h"

namespace sardonyx {
namespace {

constexpr std::string_view kName = "NhwcTransformer";

/// The channels-last image that `x` is transposed from, or null.
Edge* image_behind(const Edge* x) {
  const Node* transpose = x != nullptr ? x->made_by("Transpose") : nullptr;
  if (transpose == nullptr || x->type.rank() < 3) return nullptr;
  return transpose->attributes.integers("perm") == channels_to_second(x->type.rank()) ? transpose->inputs[0]
                                                                                      : nullptr;
}

/// The root on the images behind these of its inputs, and then the Transpose.
Replacement before_transpose(Match& m, const std::vector<int64_t>& images, const Attributes& attributes) {
  const Node& node = m.root();
  const int rank = node.inputs[0]->type.rank();
  std::vector<Edge*> inputs = node.inputs;
  for (const int64_t i : images) {
    inputs[i] = image_behind(node.input(i));
    if (inputs[i] == nullptr || node.inputs[i]->type.rank() != rank) return {};
  }
  return m.transpose(m.emit(short_name(*node.op), inputs, attributes), channels_to_second(rank));
}

Attributes with_channels_last(const Node& node) {
  return Attributes(node.attributes).set("channels_last", int64_t{1});
}

}  // namespace

SARDONYX_RULE(channels_last_integer_convolution, .needs = {"sardonyx.IntegerConv"}) {
  return {kName, Stage::kGather, op("sardonyx.IntegerConv"), [](Match& m) -> Replacement {
            const Node& node = m.root();
            const int rank = node.inputs[0]->type.rank();
            if (rank < 3 || node.attributes.flag("channels_last")) return {};
            std::vector<Edge*> inputs = node.inputs;
            inputs[0] = m.transpose(inputs[0], channels_to_last(rank));
            return m.transpose(m.emit("sardonyx.IntegerConv", inputs, with_channels_last(node)),
                               channels_to_second(rank));
          }};
}

SARDONYX_RULE(conversion_before_transpose, .needs = {"QuantizeLinear|DequantizeLinear"},
              .kept_with = "sardonyx.IntegerConv") {
  return {kName, Stage::kGather, op("QuantizeLinear|DequantizeLinear"), [](Match& m) -> Replacement {
            return converts_bytes_alike(m.root()) ? before_transpose(m, {0}, m.root().attributes)
                                                  : Replacement{};
          }};
}

SARDONYX_RULE(arithmetic_before_transpose, .needs = {"microsoft.QLinearAdd|microsoft.QLinearMul"},
              .kept_with = "sardonyx.IntegerConv") {
  return {
      kName, Stage::kGather, op("microsoft.QLinearAdd|microsoft.QLinearMul"), [](Match& m) -> Replacement {
        constexpr size_t kOperands[] = {0, 3};
        std::vector<Edge*> inputs = m.root().inputs;
        const int rank = m.root().output()->type.rank();
        if (rank < 3 || std::ranges::none_of(kOperands, [&](size_t i) { return image_behind(inputs[i]); }))
          return {};
        for (const size_t i : kOperands) {
          if (has_one_element(inputs[i]) && image_behind(inputs[i]) == nullptr) continue;
          if (inputs[i]->type.rank() != rank) return {};
          // With three axes, a new Transpose would itself look like an image's, and be moved down for ever.
          if (rank == 3 && image_behind(inputs[i]) == nullptr && !inputs[i]->constant) return {};
          inputs[i] = m.transpose(inputs[i], channels_to_last(rank));
        }
        return m.transpose(m.emit(short_name(*m.root().op), inputs), channels_to_second(rank));
      }};
}

SARDONYX_RULE(pool_before_transpose, .needs = {"DequantizeLinear"}, .kept_with = "sardonyx.IntegerConv") {
  const Term image = shared(op("Transpose", shared(op("DequantizeLinear"))));
  return {kName, Stage::kGather, op("MaxPool|AveragePool|GlobalAveragePool", image),
          [](Match& m) -> Replacement {
            if (m.root().outputs.size() != 1 || m.root().attributes.flag("channels_last")) return {};
            return before_transpose(m, {0}, with_channels_last(m.root()));
          }};
}

SARDONYX_RULE(concatenation_before_transpose, .needs = {"Concat"}, .kept_with = "sardonyx.IntegerConv") {
  return {kName, Stage::kGather, op("Concat", shared(op("Transpose"))), [](Match& m) -> Replacement {
            const Node& node = m.root();
            const int rank = node.output()->type.rank();
            if (rank < 3 || !holds_bytes(node.output())) return {};
            const int64_t axis =
                channels_to_second(rank)[normalize_axis(node.attributes.integer("axis"), rank)];
            return before_transpose(m, numbers_below(node.inputs.size()), {{"axis", axis}});
          }};
}

}  // namespace sardonyx
