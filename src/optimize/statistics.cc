#include "optimize/statistics.h"

#include <cmath>

#include "tensor/shapes.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

Edge* power_of(Edge* edge, double exponent) {
  const std::optional<WithScalar> power = with_scalar(edge, "Pow");
  return power && power->scalar == exponent ? power->operand : nullptr;
}

Edge* operand_of(Edge* edge, std::string_view op) {
  const Node* node = behind_views(edge)->made_by(op);
  return node != nullptr ? node->input(0) : nullptr;
}

}  // namespace

Edge* behind_views(Edge* edge) {
  while (edge->producer != nullptr && (edge->producer->op->has(kView) || edge->producer->is("Expand"))) {
    edge = edge->producer->input(0);
  }
  return edge;
}

std::optional<Statistic> as_reduction(Edge* edge, std::string_view op) {
  const Node* node = behind_views(edge)->producer;
  if (node == nullptr) return {};
  const bool pools = (op == "ReduceMean" && node->is("GlobalAveragePool")) ||
                     (op == "ReduceMax" && node->is("GlobalMaxPool"));
  if (!pools && !node->is(op)) return {};
  const int rank = node->input(0)->type.rank();
  if (rank < (pools ? 3 : 1) || node->attributes.flag("channels_last")) return {};
  Statistic statistic{node->input(0), std::vector<bool>(rank, pools)};
  if (pools) {
    statistic.axes[0] = false;
    statistic.axes[1] = false;
    return statistic;
  }
  const Tensor* axes = node->constant(1);
  if (axes == nullptr || axes->size() == 0) return {};
  for (const int64_t axis : to_ints(*axes)) {
    if (axis < -rank || axis >= rank) return {};
    statistic.axes[normalize_axis(axis, rank)] = true;
  }
  return statistic;
}

std::optional<Statistic> as_mean(Edge* edge) {
  if (auto mean = as_reduction(edge, "ReduceMean")) return mean;
  const std::optional<WithScalar> product = with_scalar(edge, "Mul");
  const std::optional<WithScalar> scaled = product ? product : with_scalar(edge, "Div");
  std::optional<Statistic> sum = scaled ? as_reduction(scaled->operand, "ReduceSum") : std::nullopt;
  if (!sum) return {};
  double ratio = product ? scaled->scalar : 1 / scaled->scalar;
  for (size_t axis = 0; axis < sum->axes.size(); ++axis) {
    if (!sum->axes[axis]) continue;
    const Dim& size = (*sum->of->type.shape)[axis];
    if (!size.is_number()) return {};
    ratio *= static_cast<double>(size.number());
  }
  return std::abs(ratio - 1) < 1.5e-7 ? sum : std::nullopt;
}

bool lines_up(const Edge* edge, const Statistic& statistic) {
  const Dims& data = *statistic.of->type.shape;
  if (!edge->type.shape || edge->type.shape->size() > data.size()) return false;
  Dims shape = *edge->type.shape;
  if (const Node* expand = edge->made_by("Expand"); expand != nullptr && shape == data) {
    return lines_up(expand->input(0), statistic);
  }
  shape.insert(shape.begin(), data.size() - shape.size(), 1);
  for (size_t axis = 0; axis < data.size(); ++axis) {
    if (shape[axis] != (statistic.axes[axis] ? Dim(1) : data[axis])) return false;
  }
  return true;
}

std::optional<WithScalar> with_scalar(Edge* edge, std::string_view op) {
  const Node* node = behind_views(edge)->made_by(op);
  if (node == nullptr || node->inputs.size() != 2 || node->input(1) == nullptr) return {};
  if (const auto scalar = node->input(1)->scalar()) return WithScalar{node->input(0), *scalar};
  const auto scalar = node->input(0)->scalar();
  if (scalar && (op == "Add" || op == "Mul" || op == "Max")) return WithScalar{node->input(1), *scalar};
  return {};
}

Edge* square_of(Edge* edge) {
  const Node* product = behind_views(edge)->made_by("Mul");
  return product != nullptr && product->input(0) == product->input(1) ? product->input(0) : power_of(edge, 2);
}

Edge* root_of(Edge* edge) {
  Edge* operand = operand_of(edge, "Sqrt");
  return operand != nullptr ? operand : power_of(edge, 0.5);
}

Edge* inverse_of(Edge* edge) {
  const Node* quotient = behind_views(edge)->made_by("Div");
  return quotient != nullptr && quotient->input(0)->scalar() == 1 ? quotient->input(1)
                                                                  : operand_of(edge, "Reciprocal");
}

Edge* inverse_root_of(Edge* edge) {
  Edge* root = inverse_of(edge);
  return root != nullptr ? root_of(root) : power_of(edge, -0.5);
}

Edge* without_floor(Edge* edge, double floor) {
  if (const auto limited = with_scalar(edge, "Max"); limited && limited->scalar == floor)
    return limited->operand;
  const Node* clip = behind_views(edge)->made_by("Clip");
  if (clip != nullptr && clip->scalar(1, NAN) == floor && clip->scalar(2, HUGE_VAL) == HUGE_VAL)
    return clip->input(0);
  Edge* rectified = floor == 0 ? operand_of(edge, "Relu") : nullptr;
  return rectified != nullptr ? rectified : edge;
}

}  // namespace sardonyx
