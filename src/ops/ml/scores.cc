#include "ops/ml/scores.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/vector/activation.h"
#include "kernels/vector/softmax.h"

namespace sardonyx::ml {
namespace {

/// The quantile function of the standard normal distribution.
double probit(double p) {
  if (!(p > 0 && p < 1)) return p == 0 ? -HUGE_VAL : p == 1 ? HUGE_VAL : NAN;
  // Abramowitz and Stegun's formula 26.2.22 is good to 3e-3, and each of Halley's steps cubes the error.
  const double tail = std::min(p, 1 - p);
  const double t = std::sqrt(-2 * std::log(tail));
  double x = (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t)) - t;
  for (int step = 0; step < 3; ++step) {
    const double density = std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    const double excess = (std::erfc(-x / std::numbers::sqrt2) / 2 - tail) / density;
    x -= excess / (1 + x * excess / 2);
  }
  return p == 0.5 ? 0 : p < 0.5 ? x : -x;
}

/// A softmax in which the scores that are zero take no part.
template <class T>
void softmax_of_nonzero(std::span<T> row) {
  const auto counts = [](T score) { return !(std::abs(score) <= T(1e-7)); };
  T largest = -std::numeric_limits<T>::infinity();
  for (const T score : row) largest = counts(score) ? std::max(largest, score) : largest;
  T sum = 0;
  for (T& score : row) sum += score = counts(score) ? std::exp(score - largest) : 0;
  for (T& score : row) score = sum != 0 ? score / sum : 0;
}

template <class T>
void transform_rows(Transform transform, T* scores, int64_t rows, int64_t columns, Workspace& workspace) {
  const std::span<T> all(scores, rows * columns);
  if (transform == Transform::kSoftmax) {
    kernels::softmax({rows, columns, 1}, false, scores, scores, workspace);
  } else if (transform == Transform::kSoftmaxZero) {
    for (int64_t row = 0; row < rows; ++row) softmax_of_nonzero(all.subspan(row * columns, columns));
  } else if (transform == Transform::kProbit) {
    for (T& score : all) score = static_cast<T>(probit(score));
  } else if constexpr (std::is_same_v<T, float>) {
    kernels::activate({kernels::Activation::Kind::kSigmoid}, scores, scores, rows * columns);
  } else {
    for (T& score : all) score = 1 / (1 + std::exp(-score));
  }
}

}  // namespace

Table<Dim> feature_table(const Inference& node) {
  node.require_type(0, kFeatureTypes);
  if (!node.input(0).shape) return {};
  const Dims& shape = node.shape(0);
  require(shape.size() == 1 || shape.size() == 2, "the features must have rank 1 or 2, but have the shape {}",
          shape);
  return {shape.size() == 1 ? Dim(1) : shape[0], shape.back()};
}

const float* as_floats(const Tensor& x, Workspace& workspace) {
  if (x.type() == ElementType::kFloat) return x.data<float>();
  auto* floats = workspace.scratch<float>(x.size());
  dispatch(kFeatureTypes, x.type(), [&]<class T>() {
    std::ranges::transform(x.values<T>(), floats, [](T value) { return static_cast<float>(value); });
  });
  return floats;
}

Tensor strings_or_integers(const Attributes& attributes, std::string_view strings,
                           std::string_view integers) {
  const std::vector<std::string>& texts = attributes.texts(strings);
  require(texts.empty() != attributes.integers(integers).empty(),
          "it needs exactly one of the attributes '{}' and '{}'", strings, integers);
  return texts.empty() ? ints_tensor(attributes.integers(integers)) : Tensor::of({std::ssize(texts)}, texts);
}

Transform post_transform(const Attributes& attributes) {
  return attributes.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"},
                           Transform::kNone);
}

void apply(Transform transform, Tensor& scores, Workspace& workspace) {
  if (transform == Transform::kNone) return;
  dispatch(kFloats, scores.type(), [&]<class T>() {
    transform_rows(transform, scores.data<T>(), scores.shape()[0], scores.shape()[1], workspace);
  });
}

Classes::Classes(const Attributes& attributes, std::string_view integer_labels)
    : labels_(strings_or_integers(attributes, "classlabels_strings", integer_labels)) {}

Table<Dim> Classes::infer(Inference& node, int64_t score_count) const {
  node.set_type(0, labels_.type());
  node.set_type(1, ElementType::kFloat);
  const Table<Dim> table = feature_table(node);
  node.set_shape(0, {table.rows});
  node.set_shape(1, {table.rows, score_count});
  return table;
}

void Classes::write_labels(const Args& args, const int64_t* indices) const {
  take(labels_, indices, args.output(0));
}

void Classes::write_best_labels(const Args& args) const {
  const int64_t rows = args.output(0).size();
  auto* best = args.workspace().scratch<int64_t>(rows);
  const float* scores = args.out<float>(1);
  for (int64_t row = 0; row < rows; ++row, scores += count()) {
    best[row] = std::max_element(scores, scores + count()) - scores;
  }
  write_labels(args, best);
}

void take(const Tensor& table, const int64_t* indices, Tensor& to) {
  dispatch_width(table.type(), [&]<class T>() {
    const auto* from = static_cast<const T*>(table.raw_data());
    auto* elements = static_cast<T*>(to.raw_data());
    for (int64_t i = 0, count = to.size(); i < count; ++i) elements[i] = from[indices[i]];
  });
}

}  // namespace sardonyx::ml
