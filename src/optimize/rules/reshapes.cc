// Frees views from shape arithmetic, and shape arithmetic from the values that fusions would remove.

#include <algorithm>

#include "optimize/reshaping.h"
#include "optimize/rule.h"
#include "tensor/shapes.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

constexpr std::string_view kViews = "Reshape|Flatten|Squeeze|Unsqueeze";
/// Bounds the search for the origin of a size.
constexpr int kMostSteps = 256;

/// Whether every element of the node's target is a size, and none is a -1 or a 0 that stands for another.
bool lists_sizes(const Node& view) {
  const std::optional<Dims>& shape = view.output()->type.shape;
  return view.is("Reshape") && shape && view.input(1)->type.content == shape;
}

/// The axis of a value that has this size, or -1.
int64_t axis_of(const Edge* value, const Dim& size) {
  if (value == nullptr || !value->type.is_tensor() || !value->type.shape) return -1;
  const Dims& shape = *value->type.shape;
  const auto found = std::ranges::find(shape, size);
  return found != shape.end() ? found - shape.begin() : -1;
}

Edge* first_with_size(const std::vector<Edge*>& values, const Dim& size) {
  const auto found =
      std::ranges::find_if(values, [&](const Edge* value) { return axis_of(value, size) >= 0; });
  return found != values.end() ? *found : nullptr;
}

/// Whether the value will exist whatever is fused: it leaves the graph, or is multiplied with weights.
bool outlasts_fusion(const Edge& value) {
  return value.output_refs > 0 || std::ranges::any_of(value.uses, [](const Use& use) {
           const Tensor* weights = use.node->constant(1);
           return use.input == 0 && weights != nullptr && weights->rank() >= 2 &&
                  !use.node->op->has(kElementwise | kMovesData);
         });
}

/// The best value to read a size from, among `value` and the ancestors that it has the size from. The very
/// first of them would often be the worst: a convolution's result, before its activation.
Edge* origin_of(Edge* value, const Dim& size) {
  Edge* best = value;
  for (int step = 0; step < kMostSteps && value->producer != nullptr; ++step) {
    const Node& producer = *value->producer;
    Edge* earlier = first_with_size(producer.inputs, size);
    if (earlier == nullptr) break;
    const bool only_moved = best == value && producer.op->has(kMovesData) && !outlasts_fusion(*value);
    if (only_moved || outlasts_fusion(*earlier)) best = earlier;
    value = earlier;
  }
  return best;
}

bool reads_sizes(const Node* node) { return node != nullptr && node->is_any("Shape|sardonyx.Sizes"); }

/// Where `node`, which computes this size, can read it instead; or null.
Edge* source_of(const Graph& graph, const Node& node, const Dim& size) {
  if (Edge* input = first_with_size(graph.inputs(), size)) return input;
  Edge* measured = reads_sizes(&node) ? first_with_size(node.inputs, size) : nullptr;
  for (const Edge* input : node.inputs) {
    if (measured == nullptr && input != nullptr && reads_sizes(input->producer)) {
      measured = first_with_size(input->producer->inputs, size);
    }
  }
  return measured != nullptr ? origin_of(measured, size) : nullptr;
}

}  // namespace

SARDONYX_RULE(view_of_same_shape) {
  Var x;
  return {"NoopElimination", Stage::kSimplify, op(kViews, x), [=](Match& m) -> Replacement {
            const bool same = m[x]->type.shape && m[x]->type.shape == m.root().output()->type.shape;
            return same ? m[x] : Replacement{};
          }};
}

SARDONYX_RULE(view_of_view) {
  Var x;
  return {"ReshapeFusion", Stage::kSimplify, op(kViews, shared(op(kViews, x))), [=](Match& m) -> Replacement {
            const std::optional<Dims>& from = m[x]->type.shape;
            const std::optional<Dims>& to = m.root().output()->type.shape;
            if (!to) return {};
            if (from == to) return m[x];
            if (const auto target = constant_target(from.value_or(Dims(1)), *to))
              return m.reshape(m[x], *target);
            if (!lists_sizes(m.root())) return {};
            return m.emit("Reshape", {m[x], m.root().input(1)}, {{"allowzero", int64_t{1}}});
          }};
}

SARDONYX_RULE(reshape_to_computed_shape) {
  Var x;
  Var computed;
  return {"ReshapeFusion", Stage::kSimplify, op("Reshape", x, computed), [=](Match& m) -> Replacement {
            const std::optional<Dims>& to = m.root().output()->type.shape;
            if (m[computed]->constant || !to) return {};
            // A size that the target names can say more about the result than a -1 would.
            const bool is_open = std::ranges::count(m[computed]->type.content.value_or(Dims()), Dim(-1)) > 0;
            const auto target = constant_target(m[x]->type.shape.value_or(Dims(1)), *to, is_open);
            return target ? m.reshape(m[x], *target) : Replacement{};
          }};
}

// Gemm takes matrices only, so exporters fold the leading axes around it. That would part the product from
// the activation or the residual that follows.
SARDONYX_RULE(product_of_folded_rows, .needs = {"MatMul|sardonyx.TransposedMatMul"}) {
  Var x;
  Constant weights;
  Constant bias;
  const Term product = op("MatMul|sardonyx.TransposedMatMul", shared(op(kViews, x)), weights);
  return {"ReshapeFusion", Stage::kSimplify, op("Reshape", either(product, product + bias)),
          [=](Match& m) -> Replacement {
            const Node& node = m.node(product);
            if (m[weights]->type.rank() != 2 || node.attributes.flag("transA")) return {};
            if (m[bias] != nullptr && m[bias]->type.rank() > 1) return {};
            if (known_shape(m.root().inputs[0]) != known_shape(m[product])) return {};
            const Dims& sides = known_shape(m[weights]);
            const size_t columns_axis = node.attributes.flag("transB") ? 0 : 1;
            Dims rows = known_shape(m.root().output());
            const Dim& columns = sides[columns_axis];
            if (rows.empty() || rows.back() != columns || columns == 0) return {};
            rows.back() = sides[1 - columns_axis];
            const auto target = constant_target(known_shape(m[x]), rows);
            if (!target) return {};
            Edge* y = m.repeat(node, {m.reshape(m[x], *target), m[weights]});
            return m[bias] != nullptr ? m.emit("Add", {y, m[bias]}) : y;
          }};
}

// Converters write a one-dimensional convolution as a two-dimensional one and a Squeeze. What follows can be
// fused with it, and keep its layout, only from before the Squeeze.
SARDONYX_RULE(squeeze_after_convolution, .needs = {kConvs}) {
  Constant axes;
  const Term image = op("Conv|sardonyx.FusedConv");
  const Term squeezed = op("Squeeze", image, axes);
  return {"ReshapeFusion", Stage::kFuse, op("*", squeezed), [=](Match& m) -> Replacement {
            const Node& node = m.root();
            const Dims& shape = known_shape(m[squeezed]);
            const int rank = m[image]->type.rank();
            const std::vector<int64_t> dropped = to_ints(*m[axes]->constant);
            const auto is_spatial = [&](int64_t axis) { return normalize_axis(axis, rank) >= 2; };
            if (dropped.size() != 1 || !is_spatial(dropped[0]) || node.outputs.size() != 1) return {};
            const bool pools = node.is("GlobalMaxPool") || node.is("GlobalAveragePool");
            if (!pools && (!node.op->has(kElementwise) || known_shape(node.output()) != shape)) return {};
            // Widening moves a Cast to float16 the other way, and no Cast fuses with a convolution.
            if (node.attributes.flag("channels_last") || node.is("Cast")) return {};
            std::vector<Edge*> inputs = node.inputs;
            for (Edge*& input : inputs) {
              if (input == m[squeezed]) {
                input = m[image];
              } else if (input != nullptr) {
                if (!input->constant || input->constant->size() == 0) return {};
                if (input->constant->size() == 1) continue;
                Shape aligned_shape = input->constant->shape();
                aligned_shape.insert(aligned_shape.begin(), shape.size() - aligned_shape.size(), 1);
                aligned_shape.insert(aligned_shape.begin() + normalize_axis(dropped[0], rank), 1);
                input = m.reshape(input, aligned_shape);
              }
            }
            return m.emit("Squeeze", {m.repeat(node, inputs), m[axes]});
          }};
}

SARDONYX_RULE(sizes_from_their_origin, .needs = {"Shape|Size|sardonyx.Sizes"}, .emits = "sardonyx.Sizes") {
  return {"ShapeHoisting", Stage::kSimplify, op("*"), [](Match& m) -> Replacement {
            const Node& node = m.root();
            const Type& type = node.output()->type;
            if (!type.content || type.element != ElementType::kInt64 || node.outputs.size() != 1) return {};
            std::vector<Edge*> values;
            Shape sources;
            Shape picks;
            for (const Dim& size : *type.content) {
              if (size.is_number()) {
                sources.push_back(-1);
                picks.push_back(size.number());
                continue;
              }
              Edge* source = source_of(m.graph(), node, size);
              if (source == nullptr) return {};
              sources.push_back(std::ranges::find(values, source) - values.begin());
              if (sources.back() == std::ssize(values)) values.push_back(source);
              picks.push_back(axis_of(source, size));
            }
            if (values.empty() || (reads_sizes(&node) && values == node.inputs)) return {};
            return m.emit("sardonyx.Sizes", values,
                          {{"sources", sources}, {"picks", picks}, {"scalar", int64_t{type.rank() == 0}}});
          }};
}

}  // namespace sardonyx
