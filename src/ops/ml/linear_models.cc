// Linear models, support vector machines, and the distances that nearest-neighbour models use.

#include <algorithm>
#include <cmath>

#include "kernels/gemm/gemm.h"
#include "kernels/vector/activation.h"
#include "kernels/vector/distances.h"
#include "ops/ml/scores.h"

namespace sardonyx {
namespace ml {
namespace {

/// Compares rows of features with stored vectors.
class Similarity {
 public:
  enum class Kind { kLinear, kPolynomial, kRadial, kSigmoid };

  /// Plain dot products.
  Similarity(const std::vector<float>& vectors, int64_t count) : Similarity(vectors, count, Kind::kLinear) {}

  static Similarity of_support_vectors(const Attributes& attributes, int64_t count) {
    const Kind kind = attributes.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}, Kind::kLinear);
    Similarity similarity(attributes.reals("support_vectors"), count, kind);
    const std::vector<float>& parameters = attributes.reals("kernel_params");
    if (parameters.empty()) return similarity;
    require(parameters.size() == 3, "the attribute 'kernel_params' must hold gamma, coef0 and degree");
    similarity.gamma_ = parameters[0];
    similarity.offset_ = parameters[1];
    similarity.degree_ = parameters[2];
    return similarity;
  }

  int64_t count() const { return count_; }

  void check(const Table<Dim>& table) const {
    require(!differ(table.columns, depth_), "the model takes {} features, but a row has {}", depth_,
            table.columns);
  }

  void infer_regression(Inference& node, int64_t targets) const {
    node.set_type(0, ElementType::kFloat);
    const Table<Dim> table = feature_table(node);
    node.set_shape(0, {table.rows, targets});
    check(table);
  }

  /// Writes `count` values for each row, `stride` apart if they are plain dot products.
  void compute(const float* x, int64_t rows, float* out, int64_t stride, Workspace& workspace) const {
    const std::span<float> values(out, rows * count_);
    if (kind_ == Kind::kRadial) {
      kernels::distances(kernels::Distance::kSquared, x, rows, {packed_.data<float>(), count_, depth_}, out,
                         workspace);
      return kernels::radial_basis(gamma_, out, rows * count_);
    }
    kernels::gemm(rows, x, depth_, matrix_, out, stride, {}, workspace);
    if (kind_ == Kind::kLinear) return;
    for (float& value : values) value = gamma_ * value + offset_;
    if (kind_ == Kind::kSigmoid)
      return kernels::activate({kernels::Activation::Kind::kTanh}, out, out, rows * count_);
    for (float& value : values) {
      value = degree_ == 2 ? value * value : degree_ == 3 ? value * value * value : std::pow(value, degree_);
    }
  }

  /// Calls `visit(row, values)` for each row of input 0, from several threads.
  void for_each_row(const Args& args, FunctionRef<void(int64_t, const float*, Workspace&)> visit) const {
    const float* x = as_floats(args.input(0), args.workspace());
    const int64_t rows = feature_table(args.input(0)).rows;
    // Blocks do not depend on the thread count, since a product's rounding may depend on its size.
    constexpr int64_t kBlock = 24;
    const int64_t cost = kBlock * count_ * (depth_ / 8 + 4);
    args.workspace().parallel_ranges(
        ceil_div(rows, kBlock), cost, [&](int64_t begin, int64_t end, Workspace& local) {
          for (int64_t first = begin * kBlock; first < std::min(end * kBlock, rows); first += kBlock) {
            const ScratchScope scope(local);
            const int64_t block = std::min(kBlock, rows - first);
            auto* values = local.scratch<float>(block * count_);
            compute(x + first * depth_, block, values, count_, local);
            for (int64_t row = 0; row < block; ++row) visit(first + row, values + row * count_, local);
          }
        });
  }

 private:
  Similarity(const std::vector<float>& vectors, int64_t count, Kind kind) : kind_(kind), count_(count) {
    require(count > 0 && !vectors.empty() && std::ssize(vectors) % count == 0,
            "{} coefficients do not make {} vectors of equal length", vectors.size(), count);
    depth_ = std::ssize(vectors) / count;
    if (kind == Kind::kRadial) {
      packed_ = Tensor(ElementType::kFloat, {kernels::PackedPoints<float>::size(count, depth_)});
      kernels::PackedPoints<float>::pack(vectors.data(), count, depth_, packed_.data<float>(), Workspace());
    } else {
      packed_ = Tensor(ElementType::kFloat, {kernels::packed_size(depth_, count)});
      matrix_ = kernels::pack_matrix({vectors.data(), 1, depth_}, depth_, count, packed_.data<float>());
    }
  }

  Kind kind_;
  int64_t count_;
  int64_t depth_ = 0;
  float gamma_ = 0;
  float offset_ = 0;
  float degree_ = 0;
  Tensor packed_;
  kernels::PackedMatrix matrix_;
};

/// In double precision, as the terms of a decision function largely cancel.
double dot(const float* a, const float* b, int64_t count) {
  double sums[4] = {};
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
#pragma GCC unroll 4
    for (int lane = 0; lane < 4; ++lane) sums[lane] += double{a[i + lane]} * b[i + lane];
  }
  for (; i < count; ++i) sums[0] += double{a[i]} * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// Fills the last columns of `scores`. `intercepts` has none, one for all, or one for each.
void linear_scores(const Similarity& weights, const std::vector<float>& intercepts, const Args& args,
                   Tensor& scores) {
  const int64_t rows = scores.shape()[0];
  const int64_t stride = scores.shape()[1];
  float* out = scores.data<float>() + stride - weights.count();
  weights.compute(as_floats(args.input(0), args.workspace()), rows, out, stride, args.workspace());
  const int64_t step = intercepts.size() > 1 ? 1 : 0;
  for (int64_t row = 0; row < rows && !intercepts.empty(); ++row) {
    for (int64_t i = 0; i < weights.count(); ++i) out[row * stride + i] += intercepts[i * step];
  }
}

struct LinearRegressor {
  Similarity weights;
  std::vector<float> intercepts;
  Transform transform;
  explicit LinearRegressor(const Attributes& attributes)
      : weights(attributes.reals("coefficients"), attributes.integer("targets", 1)),
        intercepts(attributes.reals("intercepts")),
        transform(post_transform(attributes)) {
    require(intercepts.size() <= 1 || std::ssize(intercepts) == weights.count(),
            "it has {} intercepts for {} targets", intercepts.size(), weights.count());
  }

  void infer(Inference& node) const { weights.infer_regression(node, weights.count()); }
  void run(const Args& args) const {
    linear_scores(weights, intercepts, args, args.output(0));
    apply(transform, args.output(0), args.workspace());
  }
};

struct LinearClassifier {
  Classes classes;
  std::vector<float> intercepts;
  Similarity weights;
  Transform transform;
  explicit LinearClassifier(const Attributes& attributes)
      : classes(attributes, "classlabels_ints"),
        intercepts(attributes.reals("intercepts")),
        weights(attributes.reals("coefficients"),
                intercepts.empty() ? classes.count() : std::ssize(intercepts)),
        transform(post_transform(attributes)) {
    require(weights.count() == classes.count() || (weights.count() == 1 && classes.count() == 2),
            "it has {} intercepts for {} classes", intercepts.size(), classes.count());
  }

  void infer(Inference& node) const { weights.check(classes.infer(node, classes.count())); }
  void run(const Args& args) const {
    Tensor& scores = args.output(1);
    linear_scores(weights, intercepts, args, scores);
    if (weights.count() < classes.count()) {
      auto* pairs = scores.data<float>();
      for (int64_t i = 0; i < scores.size(); i += 2) pairs[i] = -pairs[i + 1];
    }
    classes.write_best_labels(args);
    apply(transform, scores, args.workspace());
  }
};

struct SVMRegressor {
  /// Without support vectors, these become the only one, which has the coefficient 1.
  std::vector<float> coefficients;
  Similarity similarity;
  std::vector<float> rho;
  bool one_class;
  Transform transform;
  explicit SVMRegressor(const Attributes& attributes)
      : coefficients(attributes.reals("coefficients")),
        similarity(attributes.integer("n_supports", 0) == 0
                       ? Similarity(std::exchange(coefficients, {}), 1)
                       : Similarity::of_support_vectors(attributes, attributes.integer("n_supports"))),
        rho(attributes.reals("rho")),
        one_class(attributes.flag("one_class")),
        transform(post_transform(attributes)) {
    require(rho.size() == 1, "the attribute 'rho' must have one entry");
    if (attributes.integer("n_supports", 0) == 0) coefficients = {1};
    require(std::ssize(coefficients) == similarity.count(), "it has {} coefficients for {} support vectors",
            coefficients.size(), similarity.count());
  }

  void infer(Inference& node) const { similarity.infer_regression(node, 1); }
  void run(const Args& args) const {
    auto* scores = args.out<float>(0);
    similarity.for_each_row(args, [&](int64_t row, const float* values, Workspace&) {
      const double score = dot(coefficients.data(), values, similarity.count()) + rho[0];
      scores[row] = static_cast<float>(!one_class ? score : score > 0 ? 1 : -1);
    });
    apply(transform, args.output(0), args.workspace());
  }
};

/// Class probabilities from those of each pair, by the second method of Wu, Lin and Weng (2004). It stops
/// where libsvm does, well before it converges, so as to give what the trained model gave.
void couple_pairs(const double* beats, int64_t classes, float* probabilities, Workspace& workspace) {
  auto* q = workspace.scratch<double>(classes * classes);
  auto* p = workspace.scratch<double>(classes);
  auto* qp = workspace.scratch<double>(classes);
  for (int64_t i = 0; i < classes; ++i) {
    p[i] = 1.0 / static_cast<double>(classes);
    double diagonal = 0;
    for (int64_t j = 0; j < classes; ++j) {
      if (j == i) continue;
      const double loses = beats[j * classes + i];
      diagonal += loses * loses;
      q[i * classes + j] = -loses * beats[i * classes + j];
    }
    q[i * classes + i] = diagonal;
  }
  const double tolerance = 0.005 / static_cast<double>(classes);
  for (int round = 0; round < 100; ++round) {
    double pqp = 0;
    for (int64_t i = 0; i < classes; ++i) {
      qp[i] = 0;
      for (int64_t j = 0; j < classes; ++j) qp[i] += q[i * classes + j] * p[j];
      pqp += p[i] * qp[i];
    }
    if (std::none_of(qp, qp + classes, [&](double value) { return std::abs(value - pqp) >= tolerance; }))
      break;
    for (int64_t i = 0; i < classes; ++i) {
      const double step = (pqp - qp[i]) / q[i * classes + i];
      const double shrink = 1 / (1 + step);
      p[i] += step;
      pqp = (pqp + step * (step * q[i * classes + i] + 2 * qp[i])) * shrink * shrink;
      for (int64_t j = 0; j < classes; ++j) {
        qp[j] = (qp[j] + step * q[i * classes + j]) * shrink;
        p[j] *= shrink;
      }
    }
  }
  for (int64_t i = 0; i < classes; ++i) probabilities[i] = static_cast<float>(p[i]);
}

/// Each pair of classes has a decision function and a vote. Without support vectors it is a linear
/// classifier.
class SVMClassifier {
 public:
  explicit SVMClassifier(const Attributes& attributes)
      : classes_(attributes, "classlabels_ints"),
        starts_(class_starts(attributes.integers("vectors_per_class"))),
        coefficients_(attributes.reals("coefficients")),
        similarity_(is_linear() ? Similarity(coefficients_, classes_.count())
                                : Similarity::of_support_vectors(attributes, starts_.back())),
        rho_(attributes.reals("rho")),
        slopes_(attributes.reals("prob_a")),
        offsets_(attributes.reals("prob_b")),
        transform_(post_transform(attributes)) {
    if (is_linear()) {
      require(!rho_.empty(), "the attribute 'rho' is required");
      rho_.resize(1);
      return;
    }
    const int64_t classes = classes_.count();
    require(classes >= 2 && std::ssize(starts_) == classes + 1, "it has support vectors for {} of {} classes",
            starts_.size() - 1, classes);
    require(std::ssize(coefficients_) == (classes - 1) * starts_.back(),
            "it has {} coefficients for {} classes and {} support vectors", coefficients_.size(), classes,
            starts_.back());
    require(std::ssize(rho_) == pairs() && slopes_.size() == offsets_.size() &&
                (slopes_.empty() || slopes_.size() == rho_.size()),
            "'rho', and any 'prob_a' and 'prob_b', must have an entry for each of the {} pairs of classes",
            pairs());
  }

  void infer(Inference& node) const {
    const bool scores_pairs = !is_linear() && slopes_.empty() && classes_.count() > 2;
    similarity_.check(classes_.infer(node, scores_pairs ? pairs() : classes_.count()));
  }

  void run(const Args& args) const {
    Tensor& scores = args.output(1);
    if (is_linear()) {
      linear_scores(similarity_, rho_, args, scores);
      classes_.write_best_labels(args);
    } else {
      auto* winners = args.workspace().scratch<int64_t>(scores.shape()[0]);
      similarity_.for_each_row(args, [&](int64_t row, const float* values, Workspace& local) {
        winners[row] = vote(values, scores.data<float>() + row * scores.shape()[1], local);
      });
      classes_.write_labels(args, winners);
    }
    apply(transform_, scores, args.workspace());
  }

 private:
  static std::vector<int64_t> class_starts(const std::vector<int64_t>& counts) {
    std::vector<int64_t> starts{0};
    for (const int64_t count : counts) {
      require(count >= 0, "a class cannot have {} support vectors", count);
      starts.push_back(checked_add(starts.back(), count));
    }
    return starts;
  }

  bool is_linear() const { return starts_.back() == 0; }
  int64_t pairs() const { return classes_.count() * (classes_.count() - 1) / 2; }

  /// What the support vectors of class `own` add to its decision against `other`.
  double support(const float* values, int64_t own, int64_t other) const {
    const float* row = coefficients_.data() + (other > own ? other - 1 : other) * starts_.back();
    return dot(row + starts_[own], values + starts_[own], starts_[own + 1] - starts_[own]);
  }

  /// Writes one row's scores, and returns the class with the most votes.
  int64_t vote(const float* values, float* scores, Workspace& workspace) const {
    const ScratchScope scope(workspace);
    const int64_t classes = classes_.count();
    auto* votes = workspace.scratch<int64_t>(classes);
    auto* beats = workspace.scratch<double>(slopes_.empty() ? 0 : classes * classes);
    std::fill_n(votes, classes, 0);
    for (int64_t i = 0, pair = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j, ++pair) {
        const double decision = support(values, i, j) + support(values, j, i) + rho_[pair];
        ++votes[decision > 0 ? i : j];
        if (slopes_.empty()) {
          scores[pair] = static_cast<float>(decision);
          continue;
        }
        const double probability = 1 / (1 + std::exp(decision * slopes_[pair] + offsets_[pair]));
        beats[i * classes + j] = std::clamp(probability, 1e-7, 1 - 1e-7);
        beats[j * classes + i] = 1 - beats[i * classes + j];
      }
    }
    if (!slopes_.empty()) {
      couple_pairs(beats, classes, scores, workspace);
    } else if (classes == 2) {
      scores[1] = scores[0];
      scores[0] = -scores[1];
    }
    return std::max_element(votes, votes + classes) - votes;
  }

  Classes classes_;
  /// Where each class's support vectors begin, and then their number.
  std::vector<int64_t> starts_;
  std::vector<float> coefficients_;
  Similarity similarity_;
  std::vector<float> rho_;
  std::vector<float> slopes_;
  std::vector<float> offsets_;
  Transform transform_;
};

struct CDist {
  kernels::Distance kind;
  const void* packed = nullptr;
  explicit CDist(const Attributes& attributes)
      : kind(attributes.choice("metric", {"sqeuclidean", "euclidean"}, kernels::Distance::kSquared)) {}

  void infer(Inference& node) const {
    node.require_type(0, kFloats);
    node.require_same_type(0, 1);
    unify(node.shape(0, 2)[1], node.shape(1, 2)[1], "the numbers of coordinates");
    node.set_shape(0, {node.shape(0)[0], node.shape(1)[0]});
  }

  void prepare(Preparation& preparation) {
    const Tensor* others = preparation.unaligned_constant(1);
    if (others == nullptr || others->rank() != 2) return;
    dispatch(kFloats, others->type(), [&]<class T>() {
      packed = preparation.packed<T>(
          {{1}, "points"}, packed_size<T>(*others),
          [&](T* to, Workspace& workspace) { pack(*preparation.constant(1), to, workspace); });
    });
  }

  void run(const Args& args) const {
    const Tensor& others = args.input(1);
    dispatch(kFloats, others.type(), [&]<class T>() {
      const T* data = packed != nullptr ? static_cast<const T*>(packed)
                                        : pack(others, args.workspace().scratch<T>(packed_size<T>(others)),
                                               args.workspace());
      kernels::distances(kind, args.in<T>(0), args.input(0).shape()[0],
                         {data, others.shape()[0], others.shape()[1]}, args.out<T>(0), args.workspace());
    });
  }

  double flops(const Args& args) const {
    return 3 * static_cast<double>(args.output(0).size()) * static_cast<double>(args.input(0).shape()[1]);
  }

  template <class T>
  static int64_t packed_size(const Tensor& points) {
    return kernels::PackedPoints<T>::size(points.shape()[0], points.shape()[1]);
  }
  template <class T>
  static const T* pack(const Tensor& points, T* to, const Workspace& workspace) {
    return kernels::PackedPoints<T>::pack(points.data<T>(), points.shape()[0], points.shape()[1], to,
                                          workspace)
        .data;
  }
};

}  // namespace
}  // namespace ml

SARDONYX_OP(ml, LinearRegressor, ml::LinearRegressor);
SARDONYX_OP(ml, LinearClassifier, ml::LinearClassifier, .outputs = {2, 2});
SARDONYX_OP(ml, SVMRegressor, ml::SVMRegressor);
SARDONYX_OP(ml, SVMClassifier, ml::SVMClassifier, .outputs = {2, 2});
SARDONYX_OP(microsoft, CDist, ml::CDist, .inputs = {2, 2});

}  // namespace sardonyx
