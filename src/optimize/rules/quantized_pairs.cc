// QuantizeLinear and DequantizeLinear nodes that cancel, join, or enclose an operator with an 8-bit kernel.

#include <cmath>

#include "optimize/rules/quantization.h"

namespace sardonyx {
namespace {

/// A conversion with one constant scale and zero point, for which every code survives a round trip.
struct Conversion {
  ElementType type;
  float scale;
  float zero_point;

  bool operator==(const Conversion&) const = default;
};

std::optional<Conversion> constant_conversion(const Node& node) {
  if (!is_float_conversion(node)) return std::nullopt;
  const std::optional<double> scale = node.inputs[1]->scalar();
  const std::optional<double> zero_point = node.scalar(2, 0);
  if (!scale || !zero_point || !(*scale > 1e-30 && *scale < 1e30)) return std::nullopt;
  return Conversion{codes_of(node)->type.element, static_cast<float>(*scale),
                    static_cast<float>(*zero_point)};
}

bool convert_alike(const Node& a, const Node& b) {
  const std::optional<Conversion> conversion = constant_conversion(a);
  return conversion && conversion == constant_conversion(b);
}

/// `node` once more, with another first input.
Edge* repeat_on(Builder& graph, const Node& node, Edge* x) {
  std::vector<Edge*> inputs = node.inputs;
  inputs[0] = x;
  return graph.repeat(node, inputs);
}

}  // namespace

SARDONYX_RULE(requantization_that_changes_nothing, .needs = {"QuantizeLinear", "DequantizeLinear"}) {
  const Var codes;
  const Term values = shared(op("DequantizeLinear", codes));
  return {"QDQFinalCleanupTransformer", Stage::kRecognize, op("QuantizeLinear", values),
          [=](Match& m) -> Replacement {
            return convert_alike(m.node(values), m.root()) ? m[codes] : Replacement{};
          }};
}

SARDONYX_RULE(moves_between_conversions, .needs = {"QuantizeLinear", "DequantizeLinear"}) {
  const Var codes;
  const Term values = shared(op("DequantizeLinear", codes));
  const Term moved =
      op("Reshape|Flatten|Squeeze|Unsqueeze|Transpose|Slice|Gather|Expand|Tile|DepthToSpace", values);
  return {"QDQSelectorActionTransformer", Stage::kRecognize, op("QuantizeLinear", moved),
          [=](Match& m) -> Replacement {
            return convert_alike(m.node(values), m.root()) ? repeat_on(m, m.node(moved), m[codes])
                                                           : Replacement{};
          }};
}

/// A table of embeddings then stays at its quantised size.
SARDONYX_RULE(gather_before_dequantizing, .needs = {"Gather", "DequantizeLinear"}) {
  const Constant table;
  const Term values = shared(op("DequantizeLinear", table));
  return {"QDQSelectorActionTransformer", Stage::kRecognize, op("Gather", values),
          [=](Match& m) -> Replacement {
            if (!has_one_element(m.node(values).inputs[1])) return {};
            return repeat_on(m, m.node(values), repeat_on(m, m.root(), m[table]));
          }};
}

SARDONYX_RULE(limits_that_quantizing_imposes, .needs = {"QuantizeLinear", "Relu|Clip"}) {
  const Var x;
  const Term limited = op("Relu|Clip", x);
  return {"ClipQuantRewrite", Stage::kRecognize, op("QuantizeLinear", limited), [=](Match& m) -> Replacement {
            const std::optional<Conversion> conversion = constant_conversion(m.root());
            if (!conversion || !holds_bytes(m.root().output())) return {};
            const auto code_of = [&](double value) {
              return std::nearbyint(static_cast<float>(value) / conversion->scale) + conversion->zero_point;
            };
            const Node& node = m.node(limited);
            const auto bound = [&](size_t i, double absent) { return node.scalar(i, absent).value_or(NAN); };
            const float lowest = conversion->type == ElementType::kInt8 ? -128 : 0;
            const bool is_implied = code_of(bound(1, node.is("Relu") ? 0 : -INFINITY)) <= lowest &&
                                    code_of(bound(2, INFINITY)) >= lowest + 255;
            return is_implied ? repeat_on(m, m.root(), m[x]) : Replacement{};
          }};
}

SARDONYX_RULE(arithmetic_between_conversions, .needs = {"QuantizeLinear", "DequantizeLinear", "Add|Mul"},
              .emits = "microsoft.QLinearAdd|microsoft.QLinearMul") {
  const Term a = shared(op("DequantizeLinear"));
  const Term b = shared(op("DequantizeLinear"));
  const Term result = op("Add|Mul", a, b);
  return {"QDQSelectorActionTransformer", Stage::kRecognize, op("QuantizeLinear", result),
          [=](Match& m) -> Replacement {
            std::vector<Edge*> inputs;
            for (const Node* node : {&m.node(a), &m.node(b), &m.root()}) {
              if (!converts_bytes_alike(*node) ||
                  codes_of(*node)->type.element != m.root().output()->type.element)
                return {};
              if (node != &m.root()) inputs.push_back(node->inputs[0]);
              inputs.insert(inputs.end(), {node->inputs[1], node->input(2)});
            }
            return m.emit(m.node(result).is("Add") ? "microsoft.QLinearAdd" : "microsoft.QLinearMul", inputs);
          }};
}

/// Only floats have a vectorised pool, and both conversions together cost far less than it saves.
SARDONYX_RULE(pool_of_bytes, .needs = {"MaxPool"}, .emits = "QuantizeLinear|DequantizeLinear",
              .kept_with = "QuantizeLinear|DequantizeLinear|DynamicQuantizeLinear|sardonyx.IntegerConv") {
  const Var codes;
  return {"QDQSelectorActionTransformer", Stage::kFuse, op("MaxPool", codes), [=](Match& m) -> Replacement {
            if (!holds_bytes(m[codes]) || m.root().outputs.size() != 1) return {};
            Edge* one = m.constant(Tensor::of<float>({}, {1}));
            Edge* pooled = repeat_on(m, m.root(), m.emit("DequantizeLinear", {m[codes], one}));
            return m.emit("QuantizeLinear", {pooled, one, m.scalar_like(0, m[codes])});
          }};
}

/// By this stage, the pairs that are left stand between float operators.
SARDONYX_RULE(round_trip_through_codes, .needs = {"QuantizeLinear", "DequantizeLinear"},
              .emits = "sardonyx.QuantizeDequantize") {
  const Var x;
  const Term codes = op("QuantizeLinear", x);
  return {
      "QDQFinalCleanupTransformer", Stage::kFuse, op("DequantizeLinear", codes),
      [=](Match& m) -> Replacement {
        if (!convert_alike(m.node(codes), m.root()) || m[x]->type.element != m.root().output()->type.element)
          return {};
        const Conversion conversion = *constant_conversion(m.root());
        return m.emit("sardonyx.QuantizeDequantize", {m[x]},
                      {{"type", static_cast<int64_t>(conversion.type)},
                       {"scale", conversion.scale},
                       {"zero_point", conversion.zero_point}});
      }};
}

}  // namespace sardonyx
