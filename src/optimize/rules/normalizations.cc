// Finds layer norms, RMS norms and softmax that were spelled out. A norm is first found bare; its scale and
// bias then move in one at a time.

#include <algorithm>
#include <cmath>

#include "optimize/halves.h"
#include "optimize/rule.h"
#include "optimize/statistics.h"
#include "optimize/view_tracing.h"
#include "tensor/element_types.h"
#include "tensor/permutation.h"
#include "tensor/shapes.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

constexpr int64_t kLongestScale = 1 << 16;
constexpr std::string_view kLayerNorm = "LayerNormFusion";
constexpr std::string_view kRmsNorm = "SimplifiedLayerNormFusion";

constexpr std::string_view kMeans = "ReduceMean|ReduceSum|GlobalAveragePool";
constexpr std::string_view kCenteredNorms = "LayerNormalization|sardonyx.AxisNormalization";

/// The mean in `x - mean(x)`.
std::optional<Statistic> subtracted_mean(const Edge* edge) {
  const Node* difference = edge->made_by("Sub");
  if (difference == nullptr) return {};
  std::optional<Statistic> mean = as_mean(difference->input(1));
  return mean && mean->of == difference->input(0) && lines_up(difference->input(1), *mean) ? mean
                                                                                           : std::nullopt;
}

/// The `x` and axes of `mean(x^2)`.
std::optional<Statistic> as_mean_square(Edge* edge) {
  const std::optional<Statistic> mean = as_mean(edge);
  Edge* x = mean && behind_views(mean->of) == mean->of ? square_of(mean->of) : nullptr;
  if (x == nullptr || x->type.rank() != mean->of->type.rank()) return {};
  return Statistic{x, mean->axes};
}

/// Of `mean((x - mean(x))^2)` or of `mean(x^2) - mean(x)^2`.
std::optional<Statistic> as_variance(Edge* edge) {
  edge = without_floor(edge, 0);
  if (const Node* difference = behind_views(edge)->made_by("Sub")) {
    const std::optional<Statistic> squares = as_mean_square(difference->input(0));
    Edge* mean = square_of(difference->input(1));
    return mean != nullptr && as_mean(mean) == squares ? squares : std::nullopt;
  }
  const std::optional<Statistic> squares = as_mean_square(edge);
  std::optional<Statistic> mean = squares ? subtracted_mean(squares->of) : std::nullopt;
  return mean && mean->axes == squares->axes ? mean : std::nullopt;
}

/// `sqrt(variance + epsilon)` or its inverse; with the mean square for the variance if not `centered`.
struct Deviation {
  Statistic over;
  bool centered;
  float epsilon;
};

std::optional<Deviation> as_deviation(Edge* edge, bool inverse, bool centered) {
  Edge* radicand = inverse ? inverse_root_of(edge) : root_of(edge);
  if (radicand == nullptr) return {};
  const WithScalar sum = with_scalar(radicand, "Add").value_or(WithScalar{radicand, 0});
  const std::optional<Statistic> over = centered ? as_variance(sum.operand) : as_mean_square(sum.operand);
  if (!over || !lines_up(edge, *over)) return {};
  return Deviation{*over, centered, static_cast<float>(sum.scalar)};
}

/// The norm with a scale of ones, or null if no operator covers its axes and type.
Edge* emit_bare_norm(Match& m, const Deviation& deviation) {
  Edge* x = deviation.over.of;
  const std::vector<bool>& axes = deviation.over.axes;
  const int64_t first = std::find(axes.begin(), axes.end(), true) - axes.begin();
  const int64_t count = std::count(axes.begin(), axes.end(), true);
  const bool trailing = first + count == std::ssize(axes);
  const Dims row(x->type.shape->begin() + first, x->type.shape->begin() + first + count);
  // Only a scale of a row's full size can take in another.
  const bool full_scale = all_numbers(row) && product(row).number() <= kLongestScale;
  // A double's epsilon would not survive as an attribute.
  if (!computes_in_float(x) || (!trailing && (count > 1 || !full_scale))) return nullptr;
  Tensor scale(ElementType::kFloat, full_scale ? to_numbers(row) : Shape{1});
  std::fill_n(scale.data<float>(), scale.size(), 1.0F);
  Edge* ones = m.cast(m.constant(scale), x->type.element);
  Attributes attributes{{"axis", first - std::ssize(axes)}, {"epsilon", deviation.epsilon}};
  if (trailing)
    return m.emit(deviation.centered ? "LayerNormalization" : "RMSNormalization", {x, ones}, attributes);
  return m.emit("sardonyx.AxisNormalization", {x, ones},
                attributes.set("centered", int64_t{deviation.centered}));
}

Replacement decline_norm() {
  return Match::decline("only floats are normalised, over their last axes or one axis of fixed size");
}

/// `data / deviation`, or `data * (1 / deviation)`, with a scale on either side or none.
Rule spelled_out_norm(bool centered) {
  const Var data;
  const Var divisor;
  const Var factor;
  const Var scale;
  const Term scaled = either(data, data * scale);
  const Term pattern = either(scaled / divisor, either(scaled * factor, data * (factor * scale)));
  return {centered ? kLayerNorm : kRmsNorm, Stage::kRecognize, pattern, [=](Match& m) -> Replacement {
            const bool inverse = m[factor] != nullptr;
            const auto deviation_as = [&](bool about_mean) -> std::optional<Deviation> {
              auto found = as_deviation(inverse ? m[factor] : m[divisor], inverse, about_mean);
              const bool fits =
                  found && (about_mean ? subtracted_mean(m[data]) == found->over : m[data] == found->over.of);
              return fits ? found : std::nullopt;
            };
            const std::optional<Deviation> deviation = deviation_as(centered);
            // A layer norm is also the RMS norm of its centred input.
            if (!deviation || (!centered && deviation_as(true))) return {};
            Edge* norm = emit_bare_norm(m, *deviation);
            if (norm == nullptr) return decline_norm();
            return m[scale] != nullptr ? m.emit("Mul", {norm, m[scale]}) : norm;
          }};
}

/// `operand` in the shape of the norm's own parameters, or null if it varies along any other axis or is not
/// constant.
Edge* as_parameter(Match& m, const Node& norm, Edge* operand) {
  const Type& data = norm.input(0)->type;
  const auto varies = [](const Edge* edge) { return edge != nullptr && !edge->constant; };
  if (!data.shape || norm.outputs.size() > 1 || norm.input(1)->type.element != operand->type.element ||
      varies(norm.input(1)) || varies(norm.input(2)))
    return nullptr;
  const int rank = data.rank();
  const int64_t axis = norm.attributes.integer("axis", -1);
  if (operand->type.rank() > rank || axis < -rank || axis >= rank) return nullptr;
  const int first = normalize_axis(axis, rank);
  const int end = norm.is("sardonyx.AxisNormalization") ? first + 1 : rank;
  Shape shape = operand->constant->shape();
  shape.insert(shape.begin(), rank - shape.size(), 1);
  for (int i = 0; i < rank; ++i) {
    if (shape[i] != 1 && (i < first || i >= end || (*data.shape)[i] != shape[i])) return nullptr;
  }
  const Dims row(data.shape->begin() + first, data.shape->begin() + end);
  if (norm.input(1)->type.shape != row || (norm.input(2) != nullptr && norm.input(2)->type.shape != row))
    return nullptr;
  const Shape part(shape.begin() + first, shape.begin() + end);
  Edge* parameter = m.reshape(operand, part);
  return to_dims(part) == row ? parameter : m.emit("Expand", {parameter, m.ints(to_numbers(row))});
}

Rule absorb_parameter(std::string_view name, std::string_view norms) {
  const Term norm = op(norms, Var());
  const Constant operand;
  return {name, Stage::kRecognize, either(norm * operand, norm + operand), [=](Match& m) -> Replacement {
            const Node& node = m.node(norm);
            const bool adds = m.root().is("Add");
            Edge* parameter =
                adds && node.is("RMSNormalization") ? nullptr : as_parameter(m, node, m[operand]);
            if (parameter == nullptr || (!adds && !is_moderate(m[operand]->value()))) return {};
            std::vector<Edge*> inputs{node.input(0),
                                      adds ? node.input(1) : m.emit("Mul", {node.input(1), parameter})};
            if (node.input(2) != nullptr) {
              inputs.push_back(m.emit(adds ? "Add" : "Mul", {node.input(2), parameter}));
            } else if (adds) {
              inputs.push_back(parameter);
            }
            return m.repeat(node, inputs);
          }};
}

/// Emits `op` if `shifted` is `x - max(x)`, and `total`, as seen through `spread`, the sum of `exp(shifted)`.
Replacement emit_softmax(Match& m, std::string_view op, Edge* shifted, Edge* total, const Edge* spread) {
  const std::optional<Statistic> sum = total != nullptr ? as_reduction(total, "ReduceSum") : std::nullopt;
  const Node* exponential = sum ? sum->of->made_by("Exp") : nullptr;
  if (exponential == nullptr || exponential->input(0) != shifted || !lines_up(spread, *sum)) return {};
  const Node& difference = *shifted->producer;
  const Statistic wanted{difference.input(0), sum->axes};
  if (as_reduction(without_floor(difference.input(1), -INFINITY), "ReduceMax") != wanted ||
      !lines_up(difference.input(1), wanted))
    return {};
  const std::vector<bool>& axes = sum->axes;
  if (std::count(axes.begin(), axes.end(), true) != 1) return Match::decline("it spans several axes");
  return m.emit(op, {wanted.of}, {{"axis", int64_t{std::find(axes.begin(), axes.end(), true) - axes.end()}}});
}

}  // namespace

SARDONYX_RULE(layer_norm, .needs = {kMeans, "Sqrt|Pow"},
              .emits = "LayerNormalization|Mul|sardonyx.AxisNormalization",
              .kept_with = "ReduceMean|ReduceSum") {
  return spelled_out_norm(true);
}
SARDONYX_RULE(rms_norm, .needs = {kMeans, "Sqrt|Pow"},
              .emits = "RMSNormalization|Mul|sardonyx.AxisNormalization",
              .kept_with = "ReduceMean|ReduceSum") {
  return spelled_out_norm(false);
}
SARDONYX_RULE(layer_norm_parameter, .needs = {kCenteredNorms, "Add|Mul"}, .emits = "Expand") {
  return absorb_parameter(kLayerNorm, kCenteredNorms);
}
SARDONYX_RULE(rms_norm_parameter, .needs = {"RMSNormalization", "Mul"}, .emits = "Expand") {
  return absorb_parameter(kRmsNorm, "RMSNormalization");
}

/// ONNX Runtime recognises only this half of a layer norm where a Cast or a Transpose is in its way.
SARDONYX_RULE(rms_norm_of_centered, .needs = {"RMSNormalization", kMeans, "Sub"},
              .emits = "LayerNormalization", .kept_with = "ReduceMean|ReduceSum") {
  const Term centered = Var() - Var();
  const Term transposed = op("Transpose", centered);
  return {
      kLayerNorm, Stage::kRecognize, op("RMSNormalization", either(centered, transposed)),
      [=](Match& m) -> Replacement {
        const Node& norm = m.root();
        const std::optional<Statistic> mean = subtracted_mean(m[centered]);
        if (!mean || !computes_in_float(mean->of) || norm.inputs[1]->type.element != mean->of->type.element)
          return {};
        Edge* x = mean->of;
        std::vector<bool> axes = mean->axes;
        if (m[transposed] != nullptr) {
          const Shape order =
              resolve_permutation(m.node(transposed).attributes.integers("perm"), axes.size());
          axes = transformed(order, [&](int64_t axis) -> bool { return axes[axis]; });
          x = m.transpose(x, order);
        }
        std::vector<bool> trailing(normalize_axis(norm.attributes.integer("axis", -1), axes.size()), false);
        trailing.resize(axes.size(), true);
        if (axes != trailing) return {};
        return m.emit("LayerNormalization", {x, norm.inputs[1]}, norm.attributes);
      }};
}

/// TensorFlow multiplies the norm out, as it does for batch normalisation.
SARDONYX_RULE(multiplied_out_layer_norm, .needs = {kMeans, "Sqrt|Pow"}, .emits = kCenteredNorms,
              .kept_with = "ReduceMean|ReduceSum") {
  const Var x;
  const Var mean;
  const Var factor;
  const Var scale;
  const Var bias;
  const Term weight = factor * scale;
  return {kLayerNorm, Stage::kRecognize, x * weight + (bias - mean * weight), [=](Match& m) -> Replacement {
            const std::optional<Deviation> deviation = as_deviation(m[factor], true, true);
            if (!deviation || deviation->over.of != m[x] || as_mean(m[mean]) != deviation->over ||
                !lines_up(m[mean], deviation->over))
              return {};
            Edge* norm = emit_bare_norm(m, *deviation);
            if (norm == nullptr) return decline_norm();
            return m.emit("Add", {m.emit("Mul", {norm, m[scale]}), m[bias]});
          }};
}

SARDONYX_RULE(softmax, .needs = {"Exp", "ReduceSum"}, .emits = "Softmax") {
  const Term shifted = shared(Var() - Var());
  const Term powers = shared(op("Exp", shifted));
  const Var total;
  const Var share;
  return {"SoftmaxFusion", Stage::kRecognize, either(powers / total, powers * share), [=](Match& m) {
            if (m[total] != nullptr) return emit_softmax(m, "Softmax", m[shifted], m[total], m[total]);
            return emit_softmax(m, "Softmax", m[shifted], inverse_of(m[share]), m[share]);
          }};
}

SARDONYX_RULE(log_softmax, .needs = {"Log", "ReduceSum"}, .emits = "LogSoftmax") {
  const Term shifted = shared(Var() - Var());
  const Var logarithm;
  return {"SoftmaxFusion", Stage::kRecognize, shifted - logarithm, [=](Match& m) {
            const Node* log = behind_views(m[logarithm])->made_by("Log");
            return emit_softmax(m, "LogSoftmax", m[shifted], log != nullptr ? log->input(0) : nullptr,
                                m[logarithm]);
          }};
}

/// As a pool, the reduction can stay inside a region of convolutions, in their layout.
SARDONYX_RULE(global_pool, .needs = {"ReduceMean|ReduceMax"}, .emits = "GlobalAveragePool|GlobalMaxPool") {
  return {"GlobalPoolFusion", Stage::kRecognize, op("ReduceMean|ReduceMax", Var(), Constant()),
          [](Match& m) -> Replacement {
            const Node& node = m.root();
            const bool averages = node.is("ReduceMean");
            const std::optional<Statistic> statistic =
                as_reduction(node.output(), averages ? "ReduceMean" : "ReduceMax");
            const Type& image = node.input(0)->type;
            if (!statistic || image.rank() < 4 || !is_float(image.element)) return {};
            Shape spatial;
            for (int axis = 0; axis < image.rank(); ++axis) {
              if (statistic->axes[axis] != (axis >= 2)) return {};
              if (axis >= 2) spatial.push_back(axis);
            }
            Edge* pooled = m.emit(averages ? "GlobalAveragePool" : "GlobalMaxPool", {node.input(0)});
            return node.attributes.flag("keepdims", true) ? pooled
                                                          : m.emit("Squeeze", {pooled, m.ints(spatial)});
          }};
}

}  // namespace sardonyx
