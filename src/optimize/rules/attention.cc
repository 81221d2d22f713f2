// Recognises MatMul(Softmax(masks(scale * MatMul(Q, K'))), V), and takes in the data movement around it.

#include <algorithm>
#include <cmath>

#include "graph/score_masks.h"
#include "optimize/halves.h"
#include "optimize/rule.h"
#include "optimize/statistics.h"
#include "optimize/view_tracing.h"
#include "tensor/shapes.h"

namespace sardonyx {
namespace {

constexpr std::string_view kName = "AttentionFusion";
constexpr std::string_view kFused = "sardonyx.FusedAttention";
constexpr std::string_view kSizes = "sardonyx.Sizes";
constexpr size_t kMostMasks = 3;
constexpr int kLongestChain = 10;

using enum score_masks::Kind;

struct Mask {
  Edge* values;
  score_masks::Kind kind;
  float fill;
  /// The scores that it applies to, or rather the last ones before them whose shape a node set anew.
  const Edge* layout;
  /// Sub or Div, where the scores met the inverse of the values.
  std::string_view inverse = {};
};

/// What has happened to a product of queries and keys.
struct Scores {
  const Node* product;
  const Edge* layout;
  double scale = 1;
  /// Scores are `softcap * tanh(scale * product)` if this is set.
  std::optional<double> softcap = {};
  std::vector<Mask> masks = {};
};

Dims leading_of(const Edge* edge) { return {edge->type.shape->begin(), edge->type.shape->end() - 2}; }

Dims with_leading(Dims leading, const Dims& shape) {
  leading.insert(leading.end(), shape.end() - 2, shape.end());
  return leading;
}

/// Whether the two provably hold as many matrices, of one shape.
bool same_matrices(const Edge* a, const Edge* b) {
  return a->type.rank() > 2 && b->type.rank() > 2 && product(leading_of(a)) == product(leading_of(b)) &&
         with_leading({}, *a->type.shape) == with_leading({}, *b->type.shape);
}

std::optional<Scores> masked(std::optional<Scores> scores, Edge* values, score_masks::Kind kind,
                             double fill = 0, std::string_view inverse = {}) {
  if (!scores || scores->masks.size() == kMostMasks) return {};
  scores->masks.push_back({values, kind, static_cast<float>(fill), scores->layout, inverse});
  return scores;
}

/// A bound that is left out changes nothing.
std::optional<Scores> bounded(std::optional<Scores> scores, Edge* bound, score_masks::Kind kind) {
  if (bound == nullptr) return scores;
  return bound->scalar() && !std::isnan(*bound->scalar()) ? masked(std::move(scores), bound, kind)
                                                          : std::nullopt;
}

using Tracer = FunctionRef<std::optional<Scores>(const Edge*)>;

/// For a node that masks its input `side`, or for Where the one after that.
std::optional<Scores> trace_masking(const Node& node, int side, Tracer trace) {
  if (node.is("Where")) {
    const Edge* fill = node.input(2 - side);
    if (!fill->scalar() || fill->type.rank() > node.input(1 + side)->type.rank()) return {};
    return masked(trace(node.input(1 + side)), node.input(0), side == 0 ? kKeepWhereTrue : kKeepWhereFalse,
                  *fill->scalar());
  }
  if (node.is("Clip") && side == 0)
    return bounded(bounded(trace(node.input(0)), node.input(1), kAtLeast), node.input(2), kAtMost);
  if (!node.is_any("Add|Sub|Mul|Div|Max|Min") || node.inputs.size() != 2) return {};
  Edge* other = node.input(1 - side);
  if (node.is("Sub")) return side == 0 ? masked(trace(node.input(0)), other, kAdd, 0, "Sub") : std::nullopt;
  if (node.is("Div"))
    return side == 0 && scaling_by(node) ? masked(trace(node.input(0)), other, kMultiply, 0, "Div")
                                         : std::nullopt;
  if (node.is_any("Max|Min"))
    return bounded(trace(node.input(side)), other, node.is("Max") ? kAtLeast : kAtMost);
  return masked(trace(node.input(side)), other, node.is("Add") ? kAdd : kMultiply);
}

/// Follows scores back to their product, through nodes whose results nothing else uses.
std::optional<Scores> trace_scores(const Edge* edge, int steps_left = kLongestChain) {
  if (edge->producer == nullptr || !edge->is_used_once() || steps_left == 0) return {};
  const Node& node = *edge->producer;
  const auto trace = [&](const Edge* operand) { return trace_scores(operand, steps_left - 1); };
  if (node.is("MatMul")) {
    if (node.input(0)->type.rank() < 2 || node.input(1)->type.rank() < 2 || edge->type.rank() < 2) return {};
    return Scores{&node, edge};
  }
  if (node.is("Reshape")) {
    std::optional<Scores> scores = trace(node.input(0));
    if (!scores || !same_matrices(edge, scores->product->output())) return {};
    scores->layout = edge;
    return scores;
  }
  if (const std::optional<Scaling> scaling = scaling_by(node); scaling || node.is("Tanh")) {
    std::optional<Scores> scores = trace(scaling ? scaling->operand : node.input(0));
    if (!scores || (!scaling && (scores->softcap || !scores->masks.empty()))) return {};
    if (!scaling) scores->softcap = 1;
    if (scaling && scores->masks.empty())
      (scores->softcap ? *scores->softcap : scores->scale) *= scaling->factor;
    if (scores->masks.empty()) return scores;
  }
  const std::optional<Scores> first = trace_masking(node, 0, trace);
  return first ? first : trace_masking(node, 1, trace);
}

/// Whether a mask means for scores with these leading axes what it does for its own.
bool suits(const Mask& mask, const Dims& leading) {
  const Dims& shape = *mask.values->type.shape;
  const Dims own = leading_of(mask.layout);
  const int64_t spanned =
      shape.end() - std::ranges::find_if(shape, [](const Dim& size) { return size != 1; }) - 2;
  return shape.size() <= leading.size() + 2 &&
         (spanned <= 0 || std::equal(own.end() - spanned, own.end(), leading.end() - spanned));
}

/// Whether it has a matrix for each of the scores', so that it can be reshaped as they are.
bool is_full(const Mask& mask) {
  return mask.values->type.rank() > 2 && leading_of(mask.values) == leading_of(mask.layout);
}

/// Some exporters fold batch and heads into one axis for the products, and part them for the masks or the
/// result. These are the leading axes that suit the masks, or else the result's reader.
std::optional<Dims> unfolded_leading(const Scores& scores, const Node& root) {
  const Edge* result = root.output();
  const Node* reader = result->is_used_once() ? result->uses.front().node : nullptr;
  const bool parts_heads =
      reader != nullptr && reader->is("Reshape") && same_matrices(reader->output(), result);
  std::vector<Dims> candidates = {leading_of(parts_heads ? reader->output() : result)};
  for (const Mask& mask : scores.masks) {
    const int rank = mask.values->type.rank();
    if (rank < 0 || rank > mask.layout->type.rank()) return {};
    candidates.push_back(leading_of(mask.layout));
  }
  for (const bool reshapes_masks : {false, true}) {
    for (const Dims& leading : candidates) {
      const auto fits = [&](const Mask& mask) {
        return suits(mask, leading) || (reshapes_masks && is_full(mask));
      };
      if (std::ranges::all_of(scores.masks, fits)) return leading;
    }
  }
  return {};
}

/// Whether both products provably pair their matrices one to one, so that any grouping of them will do.
bool never_broadcasts(const Scores& scores, const Node& root) {
  return same_matrices(root.input(0), scores.product->output()) && root.output()->type.rank() > 2 &&
         leading_of(scores.product->input(0)) == leading_of(scores.product->input(1)) &&
         leading_of(root.input(0)) == leading_of(root.input(1));
}

/// The sizes as a Reshape would list them, if one -1 is enough.
std::optional<std::vector<int64_t>> with_one_open_size(const Dims& sizes) {
  Shape numbers = transformed(sizes, [](const Dim& size) { return size.is_number() ? size.number() : -1; });
  if (std::ranges::count(numbers, -1) > 1 || std::ranges::count(numbers, 0) > 0) return {};
  return numbers;
}

std::optional<TracedView> trace_operand(Edge* edge, bool takes_scale, bool transposes,
                                        const std::optional<Dims>& leading) {
  Shape order = numbers_below(edge->type.rank());
  if (transposes) std::swap(order.end()[-1], order.end()[-2]);
  return trace_view(edge, takes_scale, [&](const StridedView& found, const Dims& source) {
    std::optional<StridedView> view = found.transposed(order);
    if (view && leading) view = view->reshaped(source, with_leading(*leading, view->shape(source)));
    return view && view->ends_in_matrices() ? view : std::nullopt;
  });
}

/// The values as the fused node reads them, under these leading axes. Null if no Reshape gives that.
Edge* mask_input(Builder& graph, const Mask& mask, const std::optional<Dims>& leading) {
  Edge* values = mask.values;
  if (!mask.inverse.empty())
    values = graph.emit(mask.inverse, {graph.scalar_like(mask.kind == kAdd ? 0 : 1, values), values});
  if (!leading || suits(mask, *leading)) return values;
  std::optional<Shape> picks = with_one_open_size(*leading);
  if (!picks) return nullptr;
  Shape sources(picks->size(), -1);
  const int64_t rank = mask.values->type.rank();
  picks->insert(picks->end(), {rank - 2, rank - 1});
  sources.insert(sources.end(), {0, 0});
  Edge* target = graph.emit(kSizes, {mask.values}, {{"sources", sources}, {"picks", *picks}});
  return graph.emit("Reshape", {values, target}, {{"allowzero", int64_t{1}}});
}

/// Whether a Where after the softmax only repeats the one mask, and so matters just to rows that it hides
/// whole.
bool repeats_mask(const Node& where, int weights_input, const Scores& scores) {
  if (scores.masks.size() != 1) return false;
  const Mask& mask = scores.masks.front();
  // Under -inf, a row whose other scores are -inf too would be NaN.
  const bool hides = std::isfinite(mask.fill) && mask.fill < -1e30F;
  return hides && mask.values == where.input(0) &&
         mask.kind == (weights_input == 1 ? kKeepWhereTrue : kKeepWhereFalse);
}

Replacement fuse(Match& m, const Scores& scores, Attributes attributes, bool reshapes_weights) {
  const Node& root = m.root();
  std::optional<Dims> leading =
      never_broadcasts(scores, root) ? unfolded_leading(scores, root) : std::nullopt;
  const auto result_leading = leading ? with_one_open_size(leading_of(root.output())) : std::nullopt;
  if (!result_leading) {
    if (reshapes_weights || scores.layout != scores.product->output()) {
      return Match::decline("its scores are reshaped, and may be broadcast");
    }
    leading.reset();
  } else {
    attributes.set("masks_fit", int64_t{1});
    if (*leading != leading_of(root.output())) attributes.set("leading", *result_leading);
  }

  const auto query = trace_operand(scores.product->input(0), true, false, leading);
  const auto key = trace_operand(scores.product->input(1), true, true, leading);
  const auto value = trace_operand(root.input(1), false, false, leading);
  if (!query || !key || !value) return Match::decline("its heads cannot be addressed by strides");
  const auto scale =
      static_cast<float>(scores.scale * query->scale * key->scale * scores.softcap.value_or(1));
  attributes.set("query", query->view.encoded()).set("key", key->view.encoded());
  attributes.set("value", value->view.encoded()).set("scale", scale);
  if (scores.softcap) attributes.set("softcap", static_cast<float>(*scores.softcap));

  std::vector<Edge*> inputs = {query->source, key->source, value->source};
  std::vector<int64_t> kinds;
  std::vector<float> fills;
  for (const Mask& mask : scores.masks) {
    inputs.push_back(mask_input(m, mask, leading));
    if (inputs.back() == nullptr) return Match::decline("its masks group the heads in different ways");
    kinds.push_back(mask.kind);
    fills.push_back(mask.fill);
  }
  if (!kinds.empty()) attributes.set("mask_kinds", kinds).set("mask_fills", fills);
  return m.emit(kFused, std::move(inputs), std::move(attributes));
}

/// Makes a Sizes node read from `transposed` what it read from `original`.
void read_sizes_after_transposing(Graph& graph, Node& sizes, const Edge* original, Edge* transposed,
                                  const std::vector<int64_t>& permutation) {
  const std::vector<int64_t>& sources = sizes.attributes.integers("sources");
  std::vector<int64_t> picks = sizes.attributes.integers("picks");
  for (size_t i = 0; i < picks.size(); ++i) {
    if (sources[i] < 0 || sizes.input(sources[i]) != original) continue;
    picks[i] = std::ranges::find(permutation, picks[i]) - permutation.begin();
  }
  std::vector<Edge*> inputs = sizes.inputs;
  std::ranges::replace(inputs, original, transposed);
  Edge* fresh = Builder(graph, sizes).emit(kSizes, inputs, Attributes(sizes.attributes).set("picks", picks));
  fresh->type = sizes.output()->type;
  graph.replace(sizes.output(), fresh);
}

/// The root is a Transpose of the attention's result, or of `unfolded`, a Reshape of that.
Replacement transpose_result(Match& m, Node& attention, const Edge* unfolded) {
  const Edge* result = attention.output();
  const std::vector<int64_t>& permutation = m.root().attributes.integers("perm");
  Attributes attributes = attention.attributes;
  if (permutation.empty() || std::ranges::min(permutation) < 0 || attributes.has("perm")) return {};
  if (attributes.has("leading") != (unfolded != nullptr)) return {};
  if (unfolded != nullptr) {
    if (!result->is_used_once() || !same_matrices(unfolded, result)) return {};
    const Dims queries =
        StridedView::decode(attributes.integers("query")).shape(*attention.input(0)->type.shape);
    if (with_leading(leading_of(unfolded), queries) != queries) return {};
    attributes.erase("leading");
  }
  const std::vector<Use> uses = result->uses;
  const auto reads_sizes = [](const Use& use) { return use.node->is(kSizes) && use.node->inferred; };
  if (result->output_refs > 0 || std::ranges::count_if(uses, reads_sizes) + 1 != std::ssize(uses)) return {};

  // It takes the old node's place, since sizes may be read before the Transpose.
  Edge* transposed =
      Builder(m.graph(), attention).emit(kFused, attention.inputs, attributes.set("perm", permutation));
  for (const Use& use : uses) {
    if (reads_sizes(use)) read_sizes_after_transposing(m.graph(), *use.node, result, transposed, permutation);
  }
  return transposed;
}

}  // namespace

SARDONYX_RULE(attention, .needs = {"MatMul", "Softmax"}, .emits = "sardonyx.FusedAttention|sardonyx.Sizes") {
  const Var scores;
  const Var values;
  const Term softmax = op("Softmax", scores);
  const Term guarded = op("Where", op("IsNaN", softmax), 0.0, softmax);
  const Term cleared = either(op("Where", Var(), softmax, 0.0), op("Where", Var(), 0.0, softmax));
  const Term weights = either(softmax, either(guarded, cleared));
  const Term reshaped = op("Reshape", weights);
  return {kName, Stage::kRestructure, op("MatMul", either(weights, reshaped), values),
          [=](Match& m) -> Replacement {
            const int64_t axis = m.node(softmax).attributes.integer("axis", -1);
            const int rank = m[scores]->type.rank();
            if (!computes_in_float(m[values]) || m[values]->type.rank() < 2) return {};
            if (rank < 2 || (axis != -1 && axis != rank - 1)) return {};
            if (m[guarded] != nullptr && m.node(guarded).input(1)->type.rank() > rank) return {};
            if (m[reshaped] != nullptr && !same_matrices(m[reshaped], m[scores])) return {};
            std::optional<Scores> traced = trace_scores(m[scores]);
            if (!traced)
              return Match::decline("its scores are used elsewhere, or more than a scaled, masked product");
            Attributes attributes = {{"zero_nan_rows", int64_t{m[guarded] != nullptr}}};
            if (const Node* where = m[softmax]->uses.front().node;
                m[guarded] == nullptr && where->is("Where")) {
              if (where->output()->type.rank() != rank ||
                  !repeats_mask(*where, m[softmax]->uses.front().input, *traced))
                return Match::decline("its weights are masked too, and not as its scores were");
              traced->masks.back().fill = -INFINITY;
              attributes.set("zero_masked_rows", int64_t{1});
            }
            return fuse(m, *traced, std::move(attributes), m[reshaped] != nullptr);
          }};
}

// Softmax subtracts the largest itself.
SARDONYX_RULE(softmax_of_shifted, .needs = {"Softmax", "ReduceMax", "Sub"}) {
  const Var x;
  const Var peak;
  return {"SoftmaxFusion", Stage::kRecognize, op("Softmax", x - peak), [=](Match& m) -> Replacement {
            const std::optional<Statistic> largest = as_reduction(m[peak], "ReduceMax");
            const int64_t axis = m.root().attributes.integer("axis", -1);
            if (!largest || largest->of != m[x] || !lines_up(m[peak], *largest) ||
                m.root().attributes.flag("flatten"))
              return {};
            if (largest->axes != axis_mask(Shape{axis}, largest->axes.size())) return {};
            return m.repeat(m.root(), {m[x]});
          }};
}

SARDONYX_RULE(attention_merges_heads, .needs = {kFused}) {
  const Term attention = shared(op(kFused));
  const Term unfolded = op("Reshape", attention);
  return {kName, Stage::kRestructure, op("Transpose", either(attention, unfolded)),
          [=](Match& m) { return transpose_result(m, m.node(attention), m[unfolded]); }};
}

}  // namespace sardonyx
