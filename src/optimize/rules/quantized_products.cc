// Products with quantised weights: finding them, and moving what follows into their kernels.

#include <algorithm>
#include <bit>

#include "graph/integer_product.h"
#include "optimize/halves.h"
#include "optimize/rules/activations.h"
#include "optimize/rules/quantization.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

using namespace integer_product;

constexpr std::string_view kFloatProducts = "MatMul|sardonyx.TransposedMatMul";
constexpr std::string_view kScaledProducts = "sardonyx.IntegerMatMul|sardonyx.IntegerConv";
constexpr std::string_view kFusingProducts =
    "sardonyx.IntegerMatMul|sardonyx.IntegerConv|microsoft.MatMulNBits|sardonyx.FusedMatMulNBits";

// A deeper sum of byte products could overflow 32 bits, which the float product that it replaces does not.
constexpr int64_t kDeepest = std::numeric_limits<int32_t>::max() / (255 * 255);

bool is_convolution(const Node& node) { return node.is("ConvInteger") || node.is("sardonyx.IntegerConv"); }
bool has_blocks(const Node& node) { return node.op->name.ends_with("NBits"); }

std::string_view fused_name(const Node& product) {
  return has_blocks(product)       ? "sardonyx.FusedMatMulNBits"
         : is_convolution(product) ? "sardonyx.IntegerConv"
                                   : "sardonyx.IntegerMatMul";
}

/// The product with inputs `first` and on replaced by `extra`.
Edge* with_inputs(Builder& graph, const Node& product, size_t first, std::initializer_list<Edge*> extra) {
  std::vector<Edge*> inputs = product.inputs;
  inputs.resize(std::max(inputs.size(), first + extra.size()));
  std::ranges::copy(extra, inputs.begin() + static_cast<int64_t>(first));
  return graph.emit(fused_name(product), inputs, product.attributes);
}

/// Whether `x` has one element, and broadcasting it adds no axis to the product.
bool is_uniform(const Edge* x, const Node& product) {
  return has_one_element(x) && x->type.rank() <= std::max(product.output()->type.rank(), 0);
}

/// Whether `x`, broadcast to the product, has one element for each of its channels or columns.
bool is_per_channel(const Edge* x, const Node& node) {
  const Type& weights = node.inputs[kWeights]->type;
  if (!x->type.shape || weights.rank() < 2 || x->type.rank() > std::max(node.output()->type.rank(), 1))
    return false;
  const Dim channels = has_blocks(node)       ? node.attributes.integer("N")
                       : is_convolution(node) ? weights.shape->front()
                                              : weights.shape->back();
  const int axis = x->type.rank() -
                   (is_convolution(node) && !node.attributes.flag("channels_last") ? weights.rank() - 1 : 1);
  return axis >= 0 && channels.is_number() && (*x->type.shape)[axis] == channels &&
         product(*x->type.shape) == channels;
}

Edge* as_vector(Builder& graph, Edge* x) { return x->type.rank() <= 1 ? x : graph.reshape(x, {-1}); }

/// Whether the node dequantises constant bytes with one scale, or with one for each index along `axis`.
bool dequantizes_weights(const Node& node, int axis) {
  if (!is_float_conversion(node) || !holds_bytes(node.inputs[0])) return false;
  if (node.constant(1) == nullptr || (node.input(2) != nullptr && node.constant(2) == nullptr)) return false;
  const int64_t named = node.attributes.integer("axis", 1);
  const bool is_per_axis = node.attributes.integer("block_size", 0) == 0 &&
                           (named == axis || named == axis - node.constant(0)->rank());
  const Shape& shape = node.constant(0)->shape();
  return (is_per_axis || has_one_element(node.inputs[1])) && shape[axis] > 0 &&
         node.constant(0)->size() / shape[axis] <= kDeepest;
}

std::vector<Edge*> factors(const Node& data, const Node& weights, Edge* weight_codes) {
  return {data.inputs[0], weight_codes, data.input(2), weights.input(2), data.inputs[1], weights.inputs[1]};
}

/// Whether a product reads the matrix transposed, given the Transpose node's result or null.
bool reads_transposed(const Node& product, const Edge* turned) {
  const bool exchanges = turned != nullptr && turned->producer->attributes.integers("perm") != Shape{0, 1};
  return product.attributes.flag("transB") != exchanges;
}

/// The matrix in MatMulNBits' layout: unsigned codes, in whole blocks along the depth.
Tensor pack_columns(const Tensor& codes, int depth_axis, int64_t block_size, int sign_bit) {
  constexpr int64_t kStrip = 64;
  const int bits = bits_of(codes.type());
  const int64_t depth = codes.shape()[depth_axis];
  const int64_t columns = codes.shape()[1 - depth_axis];
  const int64_t down = depth_axis == 0 ? columns : 1;
  const int64_t across = depth_axis == 0 ? 1 : depth;
  Tensor packed = zeros(ElementType::kUint8, {columns, ceil_div(depth, block_size), block_size * bits / 8});
  const auto* from = static_cast<const uint8_t*>(codes.raw_data());
  auto* bytes = packed.data<uint8_t>();
  const int64_t column_bytes = packed.size() / columns;
  // A strip of rows stays in the cache while its columns are read.
  for (int64_t first = 0; first < depth; first += kStrip) {
    for (int64_t column = 0; column < columns; ++column) {
      uint8_t* to = bytes + column * column_bytes;
      for (int64_t k = first; k < std::min(first + kStrip, depth); ++k) {
        const int code = (from[k * down + column * across] & ((1 << bits) - 1)) ^ sign_bit;
        to[k * bits >> 3] |= static_cast<uint8_t>(code << (k * bits & 7));
      }
    }
  }
  return packed;
}

}  // namespace

SARDONYX_RULE(scaled_integer_product, .needs = {"MatMulInteger|ConvInteger"}, .emits = kScaledProducts) {
  const Term sums = op("MatMulInteger|ConvInteger");
  const Var factor;
  return {"MatMulIntegerToFloatFusion", Stage::kRecognize, op("Cast", sums) * factor,
          [=](Match& m) -> Replacement {
            const Node& node = m.node(sums);
            if (m.root().output()->type.element != ElementType::kFloat) return {};
            const auto fits = [&](const Edge* x) { return is_uniform(x, node) || is_per_channel(x, node); };
            if (const Node* scales = m[factor]->made_by("Mul")) {
              for (const int i : {0, 1}) {
                if (!is_uniform(scales->inputs[i], node) || !fits(scales->inputs[1 - i])) continue;
                return with_inputs(m, node, kDataScale,
                                   {scales->inputs[i], as_vector(m, scales->inputs[1 - i])});
              }
            }
            if (!fits(m[factor]))
              return Match::decline("the scale varies along an axis other than the channels");
            return with_inputs(m, node, kDataScale, {m.scalar_like(1, m[factor]), as_vector(m, m[factor])});
          }};
}

SARDONYX_RULE(convolution_of_dequantized, .needs = {"Conv", "DequantizeLinear"},
              .emits = "sardonyx.IntegerConv") {
  const Constant codes;
  const Term data = shared(op("DequantizeLinear"));
  const Term weights = shared(op("DequantizeLinear", codes));
  return {"QDQSelectorActionTransformer", Stage::kRecognize, op("Conv", data, weights),
          [=](Match& m) -> Replacement {
            if (m[codes]->type.rank() < 3 || !converts_bytes_alike(m.node(data)) ||
                !dequantizes_weights(m.node(weights), 0)) {
              return Match::decline(
                  "it needs 8-bit data with one scale, and 8-bit weights with one for each channel at most");
            }
            std::vector<Edge*> inputs = factors(m.node(data), m.node(weights), m[codes]);
            inputs.push_back(m.root().input(2));
            return m.emit("sardonyx.IntegerConv", inputs, m.root().attributes);
          }};
}

SARDONYX_RULE(product_of_dequantized, .needs = {kFloatProducts, "DequantizeLinear"},
              .emits = "sardonyx.IntegerMatMul") {
  const Constant codes;
  const Term data = shared(op("DequantizeLinear"));
  const Term weights = shared(op("DequantizeLinear", codes));
  const Term turned = shared(op("Transpose", weights));
  return {"QDQSelectorActionTransformer", Stage::kRecognize,
          op(kFloatProducts, data, either(weights, turned)), [=](Match& m) -> Replacement {
            const bool transposed = reads_transposed(m.root(), m[turned]);
            if (m[codes]->type.rank() != 2 || m.root().attributes.flag("transA")) return {};
            if (!converts_bytes_alike(m.node(data)) ||
                !dequantizes_weights(m.node(weights), transposed ? 0 : 1)) {
              return Match::decline(
                  "it needs 8-bit data with one scale, and 8-bit weights with one for each column at most");
            }
            return m.emit("sardonyx.IntegerMatMul",
                          factors(m.node(data), m.node(weights),
                                  transposed ? m.transpose(m[codes], {1, 0}) : m[codes]));
          }};
}

// As in the attention of a statically quantised transformer.
SARDONYX_RULE(quantized_product_of_two_results, .needs = {"MatMul", "DequantizeLinear", "QuantizeLinear"},
              .emits = "sardonyx.IntegerMatMul") {
  const Var codes;
  const Term left = shared(op("DequantizeLinear"));
  const Term right = shared(op("DequantizeLinear", codes));
  return {"QDQSelectorActionTransformer", Stage::kRecognize, op("QuantizeLinear", op("MatMul", left, right)),
          [=](Match& m) -> Replacement {
            if (!converts_bytes_alike(m.node(left)) || !converts_bytes_alike(m.node(right)) ||
                !converts_bytes_alike(m.root()) || m[left]->type.rank() < 1) {
              return {};
            }
            if (m[left]->type.shape->back().number() > kDeepest) return {};
            std::vector<Edge*> inputs = factors(m.node(left), m.node(right), m[codes]);
            inputs.insert(inputs.end(), {nullptr, nullptr, m.root().inputs[1], zero_point_of(m, m.root())});
            return m.emit("sardonyx.IntegerMatMul", inputs);
          }};
}

SARDONYX_RULE(product_with_dequantized_blocks, .needs = {kFloatProducts, "DequantizeLinear"},
              .emits = "Add|microsoft.MatMulNBits") {
  const Var x;
  const Constant codes, scales;
  const Term weights = op("DequantizeLinear", codes, scales);
  const Term turned = op("Transpose", weights);
  return {
      "DQMatMulNBitsFusion", Stage::kRecognize, op(kFloatProducts, x, either(weights, turned)),
      [=](Match& m) -> Replacement {
        const Node& node = m.node(weights);
        const Tensor& matrix = *m[codes]->constant;
        const int depth_axis = reads_transposed(m.root(), m[turned]) ? 1 : 0;
        const int64_t block_size = node.attributes.integer("block_size", 0);
        const int64_t axis = node.attributes.integer("axis", 1);
        const int bits = bits_of(matrix.type());
        if (block_size == 0 || matrix.rank() != 2 || matrix.size() == 0 || m.root().attributes.flag("transA"))
          return {};
        if (!is_float_conversion(node) || bits > 8 || has_one_element(m[scales]) ||
            (node.input(2) != nullptr && node.constant(2) == nullptr))
          return {};
        if ((axis != depth_axis && axis != depth_axis - 2) || block_size < 16 || block_size > 4096 ||
            !std::has_single_bit(static_cast<uint64_t>(block_size))) {
          return Match::decline(
              "the blocks must run along the depth, and their size be a power of two from 16 to 4096");
        }
        const ElementType type = matrix.type();
        const bool is_signed =
            type == ElementType::kInt2 || type == ElementType::kInt4 || type == ElementType::kInt8;
        const int sign_bit = is_signed ? 1 << (bits - 1) : 0;
        const auto by_column = [&](Edge* blocks) {
          return depth_axis == 0 ? m.transpose(blocks, {1, 0}) : blocks;
        };
        Edge* zero_points = nullptr;
        if (node.input(2) != nullptr || !is_signed) {
          Edge* given = node.input(2) != nullptr
                            ? m.cast(node.input(2), ElementType::kFloat)
                            : m.constant(zeros(ElementType::kFloat, m[scales]->constant->shape()));
          zero_points =
              by_column(m.emit("Add", {given, m.constant(scalar_tensor(ElementType::kFloat, sign_bit))}));
        }
        return m.emit("microsoft.MatMulNBits",
                      {m[x], m.constant(pack_columns(matrix, depth_axis, block_size, sign_bit)),
                       by_column(m[scales]), zero_points},
                      {{"K", matrix.shape()[depth_axis]},
                       {"N", matrix.shape()[1 - depth_axis]},
                       {"bits", int64_t{bits}},
                       {"block_size", block_size}});
      }};
}

SARDONYX_RULE(quantized_product_add, .needs = {kFusingProducts, "Add"},
              .emits = "sardonyx.FusedMatMulNBits") {
  const Term result = op(kFusingProducts);
  const Var addend;
  return {"MatMulAddFusion", Stage::kFuse, result + addend, [=](Match& m) -> Replacement {
            const Node& node = m.node(result);
            const size_t bias = has_blocks(node) ? 5 : size_t{kBias};
            const size_t residual = bias + 1;
            if (!computes_in_float(m[result]) || m[addend] == m[result]) return {};
            if (node.attributes.has("activation") || node.input(residual) != nullptr) return {};
            if (node.input(bias) == nullptr && is_per_channel(m[addend], node))
              return with_inputs(m, node, bias, {as_vector(m, m[addend])});
            if (is_convolution(node)) return {};
            if (!m[result]->type.shape || m[result]->type.shape != m[addend]->type.shape) {
              return Match::decline("the addend is not known to have the product's shape");
            }
            return with_inputs(m, node, residual, {m[addend]});
          }};
}

SARDONYX_RULE(quantized_product_activation, .needs = {kFusingProducts, kActivations},
              .emits = "sardonyx.FusedMatMulNBits") {
  const Term result = op(kFusingProducts);
  return {"GemmActivationFusion", Stage::kFuse, op(kActivations, result),
          [=](Match& m) { return with_activation(m, m.node(result), fused_name(m.node(result))); }};
}

SARDONYX_RULE(quantized_product_requantization, .needs = {kScaledProducts, "QuantizeLinear"}) {
  const Term result = op(kScaledProducts);
  return {"QDQSelectorActionTransformer", Stage::kFuse, op("QuantizeLinear", result),
          [=](Match& m) -> Replacement {
            if (!converts_bytes_alike(m.root()) || m.node(result).input(kResidual) != nullptr) return {};
            return with_inputs(m, m.node(result), kResultScale,
                               {m.root().inputs[1], zero_point_of(m, m.root())});
          }};
}

}  // namespace sardonyx
