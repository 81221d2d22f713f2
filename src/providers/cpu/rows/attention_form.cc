#include "providers/cpu/rows/attention_form.h"

#include <algorithm>
#include <cmath>

#include "graph/rows/row_sets.h"
#include "graph/score_masks.h"
#include "graph/strided_view.h"
#include "tensor/shapes.h"

namespace sardonyx::rows {
namespace {

using Operand = AttentionForm::Operand;

/// The axis of the source that an axis of the view goes through, whole and alone.
std::optional<int> source_axis(const StridedView& view, size_t axis, const Dims& source) {
  if (view.axes[axis].size() != 1) return {};
  const StridedView::Factor& factor = view.axes[axis].front();
  const auto walks_it = [&](const StridedView::Factor& other) {
    return other.axis == factor.axis && other.step != 0;
  };
  int64_t walkers = 0;
  for (const StridedView::Axis& factors : view.axes) walkers += std::ranges::count_if(factors, walks_it);
  const bool is_whole = factor.step == 1 && factor.extent(source) == source[factor.axis];
  return is_whole && walkers == 1 ? std::optional(static_cast<int>(factor.axis)) : std::nullopt;
}

std::optional<Operand> viewed_operand(const Node& node, int input, const StridedView& view, int rank) {
  const Dims& source = *node.inputs[input]->type.shape;
  if (std::ssize(view.axes) != rank) return {};
  const std::optional<int> token = source_axis(view, rank - 2, source);
  std::optional<int> batch = source_axis(view, 0, source);
  // A view forgets where an axis of size 1 came from.
  if (const auto one = std::ranges::find(source, Dim(1)); view.axes[0].empty() && one != source.end())
    batch = static_cast<int>(one - source.begin());
  return token && batch ? std::optional(Operand{input, {*batch, *token}}) : std::nullopt;
}

std::optional<AttentionForm> fused_form(const Node& node) {
  const Attributes& attributes = node.attributes;
  AttentionForm form;
  form.rank = node.output()->type.rank();
  if (attributes.has("leading") || form.rank < 3 || form.rank > 4) return {};
  Shape order = normalize_axes(attributes.integers("perm"), form.rank);
  if (order.empty()) order = numbers_below(form.rank);
  const auto place_of = [&](int64_t axis) {
    return static_cast<int>(std::ranges::find(order, axis) - order.begin());
  };
  form.result = {place_of(0), place_of(form.rank - 2)};

  std::vector<Operand> operands;
  bool has_adjacent_features = attributes.real("softcap", 0) == 0;
  for (const std::string_view name : {"query", "key", "value"}) {
    const int input = static_cast<int>(operands.size());
    const StridedView view = StridedView::decode(attributes.integers(name));
    const std::optional<Operand> operand = viewed_operand(node, input, view, form.rank);
    if (!operand) break;
    operands.push_back(*operand);
    if (name == "value") break;
    const StridedView::Axis& features = view.axes.back();
    has_adjacent_features = has_adjacent_features && features.size() == 1 && features[0].step == 1 &&
                            features[0].axis == node.inputs[input]->type.rank() - 1;
    form.depth = has_adjacent_features ? std::max<int64_t>(features[0].size, 0) : 0;
  }
  if (operands.empty()) return {};
  form.query = operands[0];
  if (operands.size() == 3) form.keys = {operands[1], operands[2]};
  form.scale = attributes.real("scale", 1);
  form.allows_blind_queries = attributes.flag("zero_nan_rows") || attributes.flag("zero_masked_rows");
  const std::vector<int64_t>& kinds = attributes.integers("mask_kinds");
  for (int i = 0; i < std::ssize(kinds); ++i) {
    form.masks.push_back({3 + i, kinds[i], attributes.reals("mask_fills")[i]});
    if (kinds[i] == score_masks::kMultiply) form.keys.clear();
  }
  form.rows_input = 3 + static_cast<int>(kinds.size());
  return std::ssize(node.inputs) == form.rows_input ? std::optional(form) : std::nullopt;
}

/// For `batch x tokens x hidden` and what packs more into the last axes, or `batch x heads x tokens x
/// features`.
Operand plain_operand(const Node& node, int input) {
  return {input, {0, node.inputs[input]->type.rank() == 4 ? 2 : 1}};
}

void add_microsoft_masks(AttentionForm& form, const Node& node, int padding, int bias) {
  if (node.input(padding) != nullptr)
    form.masks.push_back(
        {padding, row_sets::kPaddingMask, node.attributes.real("mask_filter_value", -10000)});
  if (node.input(bias) != nullptr) form.masks.push_back({bias, score_masks::kAdd, 0});
  if (node.attributes.flag("unidirectional")) form.keys.clear();
}

/// If the queries and keys are `batch x tokens x hidden`, and `width` of that is the queries'.
void set_depth(AttentionForm& form, const Node& node, const Dim& width, int64_t heads) {
  if (!width.is_number() || heads <= 0 || width.number() < heads) return;
  form.depth = width.number() / heads;
  form.scale = node.attributes.real("scale", 0);
  if (form.scale == 0) form.scale = 1 / std::sqrt(static_cast<double>(form.depth));
}

std::optional<AttentionForm> projected_form(const Node& node) {
  enum { kProjected, kPadding, kPast, kScoreBias, kPastLength, kRows };
  if (node.input(kPast) != nullptr || node.input(kRows) != nullptr) return {};
  AttentionForm form;
  form.query = plain_operand(node, kProjected);
  form.keys = {form.query, form.query};
  form.rows_input = kRows;
  add_microsoft_masks(form, node, kPadding, kScoreBias);
  if (!node.attributes.has("qkv_hidden_sizes"))
    set_depth(form, node, node.output()->type.shape->back(), node.attributes.integer("num_heads"));
  return form;
}

AttentionForm multi_head_form(const Node& node) {
  enum { kQuery, kKey, kValue, kBias, kPadding, kScoreBias, kPastKey };
  AttentionForm form;
  form.query = plain_operand(node, kQuery);
  const int key = node.input(kKey) != nullptr ? kKey : kQuery;
  if (node.input(kPastKey) == nullptr)
    form.keys = {plain_operand(node, key), plain_operand(node, node.input(kValue) != nullptr ? kValue : key)};
  add_microsoft_masks(form, node, kPadding, kScoreBias);
  if (node.input(kBias) == nullptr && node.inputs[key]->type.rank() == 3)
    set_depth(form, node, node.inputs[kQuery]->type.shape->back(), node.attributes.integer("num_heads"));
  return form;
}

AttentionForm standard_form(const Node& node) {
  enum { kQuery, kKey, kValue, kMask, kPastKey };
  const Attributes& attributes = node.attributes;
  AttentionForm form;
  form.query = plain_operand(node, kQuery);
  form.result = form.query.axes;
  const bool has_window = attributes.flag("is_causal") || attributes.integer("left_window_size", -1) >= 0 ||
                          attributes.integer("right_window_size", -1) >= 0;
  if (node.inputs.size() <= kPastKey && !has_window)
    form.keys = {plain_operand(node, kKey), plain_operand(node, kValue)};
  if (const Edge* mask = node.input(kMask)) {
    const bool holds_bools = mask->type.element == ElementType::kBool;
    form.masks.push_back({kMask, holds_bools ? score_masks::kKeepWhereTrue : score_masks::kAdd, -INFINITY});
  }
  if (node.inputs[kQuery]->type.rank() == 3)
    set_depth(form, node, node.inputs[kQuery]->type.shape->back(), attributes.integer("q_num_heads", 0));
  return form;
}

}  // namespace

bool is_attention(const Node& node) {
  return node.is_any(
      "sardonyx.FusedAttention|sardonyx.ProjectedAttention|microsoft.MultiHeadAttention|Attention");
}

std::optional<AttentionForm> attention_form(const Node& node) {
  if (!is_attention(node) ||
      std::any_of(node.outputs.begin() + 1, node.outputs.end(), std::mem_fn(&Edge::is_used)))
    return {};
  std::optional<AttentionForm> form = node.is("sardonyx.FusedAttention")       ? fused_form(node)
                                      : node.is("sardonyx.ProjectedAttention") ? projected_form(node)
                                      : node.is("Attention")                   ? standard_form(node)
                                                                               : multi_head_form(node);
  if (!form) return {};
  const auto tokens_of = [&](const Operand& operand) {
    return size_along(*node.inputs[operand.input], operand.axes.token);
  };
  const auto is_own = [&](const Operand& operand) { return tokens_of(operand) == tokens_of(form->query); };
  if (form->masks.empty() || !std::ranges::all_of(form->keys, is_own)) form->keys.clear();
  return form;
}

}  // namespace sardonyx::rows
