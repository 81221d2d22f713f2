// QuantizeLinear and DequantizeLinear nodes that cancel, join, or enclose an operator with an 8-bit kernel.

#include <algorithm>
#include <cmath>

#include "optimize/rules/quantization.h"
#include "tensor/permutation.h"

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

constexpr std::string_view kMoves =
    "DepthToSpace|Expand|Flatten|Gather|Pad|Reshape|Resize|Slice|SpaceToDepth|Split|Squeeze|Tile|Transpose|"
    "Unsqueeze";

/// Whether every element of the node's results is one of its first input, or a 0 of padding.
bool only_moves(const Node& node) {
  const Attributes& attributes = node.attributes;
  if (node.is("Pad")) return node.scalar(2, 0) == 0;
  if (!node.is("Resize")) return node.is_any(kMoves);
  return attributes.text("mode", "nearest") == "nearest" &&
         attributes.text("coordinate_transformation_mode", "") != "tf_crop_and_resize";
}

/// Whether the node moves values, and its results are only quantised, at once or after a few more moves.
bool moves_to_be_quantized(const Node& node, int most_moves) {
  const auto is_quantized = [&](const Use& use) {
    return use.input == 0 &&
           (use.node->is("QuantizeLinear") || moves_to_be_quantized(*use.node, most_moves - 1));
  };
  return most_moves > 0 && only_moves(node) && std::ranges::all_of(node.outputs, [&](const Edge* output) {
           return output->output_refs == 0 && std::ranges::all_of(output->uses, is_quantized);
         });
}

/// Whether the pool has a kernel for bytes, whose vectors run along the channels.
bool suits_byte_pool(const Node& pool) {
  constexpr int64_t kFewestChannels = 16;
  constexpr double kLargestWindow = 1 << 16;
  const Type& image = pool.inputs[0]->type;
  if (image.rank() < 3 || pool.outputs.size() != 1 || pool.attributes.has("channels_last")) return false;
  if (pool.op->name.starts_with("Global")) return true;
  double window = 1;
  for (const int64_t size : pool.attributes.integers("kernel_shape")) window *= static_cast<double>(size);
  const Dim& channels = (*image.shape)[1];
  return window <= kLargestWindow && channels.is_number() && channels.number() >= kFewestChannels;
}

Edge* emit_byte_pool(Builder& graph, const Node& pool, std::vector<Edge*> inputs) {
  if (pool.op->name.starts_with("Global")) return graph.emit("sardonyx.GlobalBytePool", std::move(inputs));
  const size_t rank = pool.inputs[0]->type.rank();
  inputs[0] = graph.transpose(inputs[0], channels_to_last(rank));
  Edge* pooled = graph.emit("sardonyx.BytePool", std::move(inputs),
                            Attributes(pool.attributes).set("channels_last", int64_t{1}));
  return graph.transpose(pooled, channels_to_second(rank));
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
  return {
      "QDQSelectorActionTransformer", Stage::kRecognize, op(kMoves, values), [=](Match& m) -> Replacement {
        const Node& node = m.root();
        const Node& conversion = m.node(values);
        if (!constant_conversion(conversion) || !moves_to_be_quantized(node, 4)) return {};
        std::vector<Edge*> inputs = node.inputs;
        inputs[0] = m[codes];
        if (node.is("Pad")) {
          inputs.resize(std::max<size_t>(inputs.size(), 3));
          inputs[2] = conversion.input(2) != nullptr ? m.reshape(conversion.input(2), {}) : nullptr;
        }
        return transformed(m.emit_many(short_name(*node.op), inputs, node.outputs.size(), node.attributes),
                           [&](Edge* moved) { return repeat_on(m, conversion, moved); });
      }};
}

/// The parts that already have the result's scale then cost nothing, and the other codes a lookup.
SARDONYX_RULE(concatenation_of_dequantized, .needs = {"QuantizeLinear", "DequantizeLinear", "Concat"}) {
  const Term joined = op("Concat");
  return {"QDQSelectorActionTransformer", Stage::kRecognize, op("QuantizeLinear", joined),
          [=](Match& m) -> Replacement {
            const Node& concat = m.node(joined);
            const auto is_dequantized = [](const Edge* part) { return part->made_by("DequantizeLinear"); };
            if (!constant_conversion(m.root()) || std::ranges::none_of(concat.inputs, is_dequantized))
              return {};
            return m.repeat(
                concat, transformed(concat.inputs, [&](Edge* part) { return repeat_on(m, m.root(), part); }));
          }};
}

SARDONYX_RULE(pool_between_conversions,
              .needs = {"QuantizeLinear", "DequantizeLinear",
                        "AveragePool|GlobalAveragePool|GlobalMaxPool|MaxPool"},
              .emits = "sardonyx.BytePool|sardonyx.GlobalBytePool") {
  const Var codes;
  const Term values = shared(op("DequantizeLinear", codes));
  const Term pooled = op("AveragePool|GlobalAveragePool|GlobalMaxPool|MaxPool", values);
  const Term viewed = op("Flatten|Reshape|Squeeze", pooled);
  return {"QDQSelectorActionTransformer", Stage::kRecognize, op("QuantizeLinear", either(pooled, viewed)),
          [=](Match& m) -> Replacement {
            const Node& pool = m.node(pooled);
            const std::optional<Conversion> from = constant_conversion(m.node(values));
            const std::optional<Conversion> to = constant_conversion(m.root());
            if (!from || !to || from->type != to->type || !holds_bytes(m[codes]) || !suits_byte_pool(pool) ||
                m[values]->type.element != ElementType::kFloat) {
              return {};
            }
            std::vector<Edge*> inputs{m[codes]};
            if (pool.op->name.ends_with("AveragePool")) {
              if (const float ratio = from->scale / to->scale; !(ratio > 1e-10F && ratio < 1e10F)) return {};
              for (const Node* node : {&m.node(values), &m.root()})
                inputs.insert(inputs.end(), {node->inputs[1], node->input(2)});
            } else if (from != to) {
              return Match::decline("its input and its result have different scales");
            }
            Edge* result = emit_byte_pool(m, pool, inputs);
            return m[viewed] != nullptr ? repeat_on(m, m.node(viewed), result) : result;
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

/// With few channels only floats have a vectorised pool, and both conversions cost far less than it saves.
SARDONYX_RULE(pool_of_bytes, .needs = {"MaxPool"},
              .emits = "QuantizeLinear|DequantizeLinear|sardonyx.BytePool",
              .kept_with = "QuantizeLinear|DequantizeLinear|DynamicQuantizeLinear|sardonyx.IntegerConv") {
  const Var codes;
  return {"QDQSelectorActionTransformer", Stage::kFuse, op("MaxPool", codes), [=](Match& m) -> Replacement {
            if (!holds_bytes(m[codes]) || m.root().outputs.size() != 1) return {};
            if (suits_byte_pool(m.root())) return emit_byte_pool(m, m.root(), {m[codes]});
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
