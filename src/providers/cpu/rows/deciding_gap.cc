#include "providers/cpu/rows/deciding_gap.h"

#include <algorithm>
#include <cmath>

#include "graph/rows/row_sets.h"
#include "tensor/values.h"

namespace sardonyx::rows {
namespace {

using row_sets::kCertainGap;

/// Whether one of the last few nodes before the value brings in a number that hides for certain.
bool has_huge_term(const Edge& value, int steps_left = 6) {
  if (const std::optional<double> number = value.scalar()) return std::abs(*number) > kCertainGap;
  return steps_left > 0 && value.producer != nullptr && value.type.element != ElementType::kInt64 &&
         std::ranges::any_of(value.producer->inputs, [&](const Edge* input) {
           return input != nullptr && has_huge_term(*input, steps_left - 1);
         });
}

/// Empty unless it is a constant of this many elements, or left out.
std::vector<double> vector_input(const Node& node, size_t input, int64_t size) {
  if (node.input(input) == nullptr) return std::vector<double>(size);
  const Tensor* constant = node.constant(input);
  return constant != nullptr && constant->size() == size ? to_doubles(aligned(node.inputs[input]->value()))
                                                         : std::vector<double>();
}

/// For each column of a Linear after a norm, the square of a bound on its magnitude; or nothing. Before its
/// scale, a normalised row has a length of at most the root of its size.
std::vector<double> squared_bounds(const Edge* value) {
  while (value->producer != nullptr && value->producer->op->has(kView)) value = value->producer->inputs[0];
  const Node* linear = value->made_by("sardonyx.Linear");
  if (linear == nullptr || linear->constant(1) == nullptr || linear->input(3) != nullptr ||
      linear->attributes.has("activation"))
    return {};
  const Node* norm = linear->inputs[0]->producer;
  if (norm == nullptr || !norm->is_any("LayerNormalization|RMSNormalization") ||
      linear->inputs[0] != norm->output() || norm->attributes.real("epsilon", 0) < 0)
    return {};
  const int64_t axis = norm->attributes.integer("axis", -1);
  if (axis != -1 && axis != norm->output()->type.rank() - 1) return {};

  const Tensor weights = aligned(linear->inputs[1]->value());
  const bool is_transposed = linear->attributes.flag("transB");
  const int64_t depth = weights.shape()[is_transposed ? 1 : 0];
  const int64_t columns = weights.shape()[is_transposed ? 0 : 1];
  const std::vector<double> scales = vector_input(*norm, 1, depth);
  const std::vector<double> shifts = vector_input(*norm, 2, depth);
  std::vector<double> centres = vector_input(*linear, 2, columns);
  if (scales.empty() || shifts.empty() || centres.empty()) return {};

  std::vector<double> squares(columns);
  const int64_t length = weights.shape()[1];
  const auto* bytes = static_cast<const std::byte*>(weights.raw_data());
  for (int64_t i = 0; i < weights.shape()[0]; ++i) {
    const std::vector<double> row =
        to_doubles(Tensor::borrow(weights.type(), {length}, bytes + i * length * size_of(weights.type())));
    for (int64_t j = 0; j < length; ++j) {
      const auto [feature, column] = is_transposed ? std::pair(j, i) : std::pair(i, j);
      const double scaled = scales[feature] * row[j];
      squares[column] += scaled * scaled;
      centres[column] += shifts[feature] * row[j];
    }
  }
  for (int64_t j = 0; j < columns; ++j) {
    const double bound = std::sqrt(static_cast<double>(depth) * squares[j]) + std::abs(centres[j]);
    squares[j] = bound * bound;
  }
  return squares;
}

/// On the length of any `depth` adjacent features. NaN if there is none.
double length_bound(const Edge* value, int64_t depth) {
  const std::vector<double> squares = squared_bounds(value);
  double largest = squares.empty() ? NAN : 0;
  for (size_t first = 0; first < squares.size(); ++first) {
    double sum = 0;
    for (int64_t i = 0; i < depth; ++i) sum += squares[(first + i) % squares.size()];
    if (std::isnan(sum)) return sum;
    largest = std::max(largest, sum);
  }
  return std::sqrt(largest);
}

}  // namespace

float deciding_gap(const Node& attention, const AttentionForm& form) {
  const auto is_certain = [&](const AttentionForm::Mask& mask) {
    const Edge& values = *attention.inputs[mask.input];
    return values.type.element == ElementType::kFloat ? !values.constant && has_huge_term(values)
                                                      : mask.fill < -kCertainGap;
  };
  if (form.depth == 0 || std::ranges::any_of(form.masks, is_certain)) return kCertainGap;
  const Edge* queries = attention.inputs[form.query.input];
  const Edge* keys = attention.inputs[form.keys.front().input];
  const double of_queries = length_bound(queries, form.depth);
  const double of_keys =
      keys == queries || std::isnan(of_queries) ? of_queries : length_bound(keys, form.depth);
  // One score may be as high as the bound and another as low. The rest allows for rounding, and for e^-104.
  const double gap = 2.01 * std::abs(form.scale) * of_queries * of_keys + 104;
  return gap < kCertainGap ? static_cast<float>(gap) : kCertainGap;
}

}  // namespace sardonyx::rows
