#include "providers/cpu/rows/row_flow.h"

#include <algorithm>

#include "graph/integer_product.h"
#include "graph/rows/axis_rules.h"
#include "providers/cpu/cache_readers.h"
#include "tensor/shapes.h"
#include "tensor/values.h"

namespace sardonyx::rows {
namespace {

using Role = RowFlow::Role;

constexpr std::string_view kProducts =
    "MatMul|sardonyx.TransposedMatMul|sardonyx.Linear|sardonyx.IntegerMatMul|microsoft.MatMulNBits|"
    "sardonyx.FusedMatMulNBits|microsoft.MatMulBnb4";
constexpr std::string_view kMoving = "Transpose|Slice|Split|Concat|Gather|Expand";
constexpr std::string_view kNorms = "LayerNormalization|RMSNormalization";
constexpr std::string_view kAlongFeatures =
    "Softmax|LogSoftmax|ReduceSum|ReduceMean|ReduceL2|ReduceSumSquare|ReduceMax|QuantizeLinear|"
    "DequantizeLinear";
constexpr std::string_view kFiniteAtZero =
    "Add|Sub|Mul|Neg|Where|Cast|Relu|Tanh|Sigmoid|Gelu|Swish|QuantizeLinear|DequantizeLinear";

bool is_product(const Node& node) {
  return node.is_any(kProducts) && node.constant(1) != nullptr && !node.attributes.flag("transA") &&
         (node.constant(1)->rank() == 2 ||
          node.is_any("microsoft.MatMulNBits|sardonyx.FusedMatMulNBits|microsoft.MatMulBnb4"));
}

bool is_understood(const Node& node) {
  const auto has_shape = [](const Edge* edge) {
    return edge == nullptr || (edge->type.is_tensor() && edge->type.shape);
  };
  const auto holds_numbers = [](const Edge* edge) {
    return edge == nullptr || edge->type.element != ElementType::kString;
  };
  return node.inferred && runs_on_cpu(node) && node.subgraphs.empty() && !node.op->has(kRandom) &&
         std::ranges::all_of(node.inputs, has_shape) && has_shape(node.output()) &&
         std::ranges::all_of(node.inputs, holds_numbers) && holds_numbers(node.output());
}

/// Adds an input that is broadcast against a value with its rows on `axes`.
void add_operand(RowFlow& flow, const Node& node, int input, RowAxes axes, int rank) {
  const Edge& operand = *node.inputs[input];
  const int missing = rank - operand.type.rank();
  const RowAxes own = {std::max(axes.batch - missing, -1), std::max(axes.token - missing, -1)};
  const Dim batch = size_along(operand, own.batch);
  const Dim tokens = size_along(operand, own.token);
  if (batch == 1 && tokens == 1) return;
  const bool is_whole = own.batch >= 0 && own.token >= 0 && tokens != 1 &&
                        (batch != 1 || size_along(*node.output(), axes.batch) == 1);
  flow.inputs.push_back({input, own, is_whole ? Role::kRows : Role::kRepeated});
}

std::optional<RowFlow> through_product(const Node& node, RowAxes axes) {
  const int rank = node.output()->type.rank();
  if (!axes.lead() || rank < 3 || node.inputs[0]->type.rank() != rank) return {};
  const int residual = node.is("sardonyx.Linear")             ? 3
                       : node.is("sardonyx.IntegerMatMul")    ? integer_product::kResidual
                       : node.is("sardonyx.FusedMatMulNBits") ? 6
                                                              : -1;
  RowFlow flow = {{{0, axes, Role::kRows}}, true};
  for (int i = 2; i < std::ssize(node.inputs); ++i) {
    if (node.inputs[i] == nullptr) continue;
    const bool may_be_by_row = node.is("sardonyx.IntegerMatMul") &&
                               (i == integer_product::kDataZeroPoint || i == integer_product::kDataScale ||
                                i >= integer_product::kResultScale);
    if (i == residual) {
      add_operand(flow, node, i, axes, rank);
    } else if (product(*node.inputs[i]->type.shape) != 1 && (may_be_by_row || !node.inputs[i]->constant)) {
      return {};
    }
  }
  return flow;
}

/// The rows stay if the sizes between and after them do. The run checks that the batch does.
std::optional<RowFlow> through_view(const Node& node, RowAxes axes) {
  const Dims& from = *node.inputs[0]->type.shape;
  const Dims& to = *node.output()->type.shape;
  const auto [outer, inner] = std::minmax(axes.batch, axes.token);
  const Dim before = product(to, 0, outer);
  const Dim between = product(to, outer + 1, inner);
  const Dim after = product(to, inner + 1, to.size());
  if (!all_numbers({before, between, after})) return {};
  for (int first = 0; first < std::ssize(from); ++first) {
    for (int second = first + 1; second < std::ssize(from); ++second) {
      if ((from[first] == 1) != (to[outer] == 1) || (from[second] == 1) != (to[inner] == 1)) continue;
      if (product(from, 0, first) != before || product(from, first + 1, second) != between ||
          product(from, second + 1, from.size()) != after)
        continue;
      const RowAxes own = axes.batch < axes.token ? RowAxes{first, second} : RowAxes{second, first};
      return RowFlow{{{0, own, Role::kRows}}, false, true};
    }
  }
  return {};
}

std::optional<RowFlow> through_attention(const Node& node, RowAxes axes, const EarlyValues& early) {
  std::optional<AttentionForm> form = attention_form(node);
  if (!form || form->result != axes) return {};
  const auto is_early = [&](const AttentionForm::Mask& mask) { return early.has(node.inputs[mask.input]); };
  if (!std::ranges::all_of(form->masks, is_early)) form->keys.clear();
  RowFlow flow = {{{form->query.input, form->query.axes, Role::kRows}}, false, true};
  // It holds the keys too.
  const bool is_packed = node.is("sardonyx.ProjectedAttention") || node.input(1) == nullptr;
  if (is_packed && form->keys.empty()) flow.inputs[0].role = Role::kRepeated;
  for (const auto& [input, own] : form->keys) flow.inputs.push_back({input, own, Role::kKeys});
  flow.attention = std::move(form);
  return flow;
}

/// Whether a Slice leaves the first two axes out of its lists, whose limits would not suit packed rows.
bool slices_only_features(const Node& node) {
  return node.constant(3) != nullptr &&
         std::ranges::all_of(to_ints(aligned(*node.constant(3))), [&](int64_t axis) {
           return normalize_axis(axis, node.output()->type.rank()) >= 2;
         });
}

std::optional<RowFlow> by_axis_rules(const Node& node, RowAxes axes) {
  RowFlow flow;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (node.inputs[i] == nullptr) continue;
    const Edge& input = *node.inputs[i];
    RowAxes own = {-1, -1};
    for (int axis = 0; axis < input.type.rank(); ++axis) {
      const std::optional<int> arrival = follow_axis({node, i, axis, 0});
      if (arrival == axes.batch) own.batch = axis;
      if (arrival == axes.token) own.token = axis;
    }
    if (i > 0 && !node.is("Concat")) {
      if (own != RowAxes{-1, -1}) return {};
      continue;
    }
    if (own.batch < 0 || own.token < 0 ||
        size_along(input, own.batch) != size_along(*node.output(), axes.batch) ||
        size_along(input, own.token) != size_along(*node.output(), axes.token))
      return {};
    flow.inputs.push_back({i, own, Role::kRows});
  }
  flow.can_be_packed = axes.lead() && flow.inputs[0].axes == axes && !node.is("Expand") &&
                       (!node.is("Slice") || slices_only_features(node));
  flow.tolerates_zeros = node.is_any(kMoving) || node.is_any(kFiniteAtZero) ||
                         (node.is_any(kNorms) && node.attributes.real("epsilon", 1e-5F) > 0);
  return flow;
}

std::optional<RowFlow> any_flow(const Node& node, RowAxes axes, const EarlyValues& early) {
  if (is_attention(node)) return through_attention(node, axes, early);
  if (!node.is("Split") &&
      std::any_of(node.outputs.begin() + 1, node.outputs.end(), std::mem_fn(&Edge::is_used)))
    return {};
  if (is_product(node)) return through_product(node, axes);
  if (node.op->has(kView)) return through_view(node, axes);
  const int rank = node.output()->type.rank();
  if (node.is_any("RotaryEmbedding|microsoft.RotaryEmbedding") && axes == RowAxes{0, rank - 2})
    return RowFlow{{{0, axes, Role::kRows}}, false, true};
  if (node.is_any(kMoving) || node.is_any(kNorms) || node.is_any(kAlongFeatures))
    return by_axis_rules(node, axes);
  if (!node.op->has(kElementwise)) return {};
  RowFlow flow = {{}, axes.lead(), node.is_any(kFiniteAtZero)};
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (node.inputs[i] != nullptr) add_operand(flow, node, i, axes, rank);
  }
  return flow;
}

using row_sets::Pick;

/// `mask` is broadcast against `sequences x tokens x features`, and is the same for all features.
std::optional<RowPick> pick_by_mask(const Node& node, int input, Edge* mask, Pick kind,
                                    const EarlyValues& early) {
  if (!early.has_unexpanded(*mask) || mask->constant || node.output()->type.rank() != 3 ||
      varies_along(*mask, 1) || !varies_along(*mask, 2))
    return {};
  return RowPick{input, {}, kind, {mask}, {mask->type.rank() - 3, mask->type.rank() - 2}, node.is("Mul")};
}

/// A product that sums over the tokens.
std::optional<RowPick> pick_by_weights(const Node& node, int input, const EarlyValues& early) {
  Edge* weights = node.inputs[1 - input];
  if (!early.has(weights) || weights->constant || weights->type.rank() != 3) return {};
  const std::array summed = {node.attributes.flag("transA") ? 1 : 2, node.attributes.flag("transB") ? 2 : 1};
  return RowPick{input, {0, summed[input]}, Pick::kNonzero, {weights}, {0, summed[1 - input]}, true};
}

std::optional<RowPick> pick_by_slice(const Node& node, const EarlyValues& early) {
  if (node.constant(3) == nullptr || !early.has(node.inputs[1]) || !early.has(node.inputs[2])) return {};
  const Shape axes = normalize_axes(to_ints(aligned(*node.constant(3))), 3);
  const int64_t place = std::ranges::find(axes, 1) - axes.begin();
  if (place == std::ssize(axes)) return {};
  if (node.input(4) != nullptr &&
      (node.constant(4) == nullptr || to_ints(aligned(*node.constant(4))).at(place) != 1))
    return {};
  constexpr double kTypicalSize = 128;
  const Dim kept = size_along(*node.output(), 1);
  const bool keeps_most =
      kept.follows_from_inputs() &&
      2 * kept.estimate(kTypicalSize) > size_along(*node.inputs[0], 1).estimate(kTypicalSize);
  if (keeps_most && node.constant(1) != nullptr && node.constant(2) != nullptr) return {};
  return RowPick{0, {}, Pick::kTokenRange, {node.inputs[1], node.inputs[2]}, {place}};
}

/// PyTorch indexes by sequence and token as a Gather from the flattened rows.
std::optional<RowPick> pick_when_flattened(const Node& view, const EarlyValues& early) {
  const Edge& flat = *view.output();
  if (flat.type.rank() != 2 || flat.type.shape->back() != view.inputs[0]->type.shape->back() ||
      !flat.is_used_once())
    return {};
  const Node& gather = *flat.uses.front().node;
  if (!gather.is("Gather") || gather.attributes.integer("axis", 0) != 0 || !early.has(gather.inputs[1]))
    return {};
  return RowPick{0, {}, Pick::kFlatRows, {gather.inputs[1]}};
}

std::optional<RowPick> pick_by_indices(const Node& node, const EarlyValues& early) {
  Edge* indices = node.inputs[1];
  if (!early.has(indices)) return {};
  if (node.is("GatherND")) {
    const int64_t batch_axes = node.attributes.integer("batch_dims", 0);
    if (batch_axes > 1 || indices->type.shape->back() != 2 - batch_axes) return {};
    return RowPick{0, {}, batch_axes == 0 ? Pick::kPairs : Pick::kTokensOfEach, {indices}};
  }
  const int axis = normalize_axis(node.attributes.integer("axis", 0), 3);
  if (node.is("Gather") && axis < 2) return RowPick{0, {1 - axis, axis}, Pick::kTokens, {indices}};
  return axis == 1 ? std::optional(RowPick{0, {}, Pick::kTokensOfEach, {indices}}) : std::nullopt;
}

std::optional<RowPick> pick_from(const Node& node, int input, const EarlyValues& early) {
  if (node.is("Mul")) return pick_by_mask(node, input, node.inputs[1 - input], Pick::kNonzero, early);
  if (node.is("Where") && input > 0)
    return pick_by_mask(node, input, node.inputs[0], input == 1 ? Pick::kNonzero : Pick::kZero, early);
  if (node.is_any("MatMul|sardonyx.TransposedMatMul")) return pick_by_weights(node, input, early);
  if (input != 0) return {};
  if (node.is("Slice")) return pick_by_slice(node, early);
  if (node.op->has(kView)) return pick_when_flattened(node, early);
  return node.is_any("Gather|GatherElements|GatherND") ? pick_by_indices(node, early) : std::nullopt;
}

}  // namespace

bool does_heavy_work(const Node& node) { return is_product(node) || is_attention(node); }

std::optional<RowFlow> trace_flow(const Node& node, RowAxes axes, const EarlyValues& early) {
  try {
    std::optional<RowFlow> flow = is_understood(node) ? any_flow(node, axes, early) : std::nullopt;
    return flow && (flow->can_be_packed || flow->tolerates_zeros) ? flow : std::nullopt;
  } catch (const NotKnown&) {
    return {};
  }
}

std::optional<RowPick> find_pick(const Node& node, const EarlyValues& early) {
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const Edge* input = node.inputs[i];
    if (input == nullptr || early.has(input) || input->type.rank() != 3 || !is_understood(node)) continue;
    std::optional<RowPick> pick = pick_from(node, i, early);
    if (pick && size_along(*input, pick->axes.token) != 1) return pick;
  }
  return {};
}

}  // namespace sardonyx::rows
