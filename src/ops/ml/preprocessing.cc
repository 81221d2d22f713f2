// Operators that rescale, fill in, select and join columns of features.

#include <algorithm>
#include <cmath>

#include "ops/ml/scores.h"

namespace sardonyx {
namespace ml {
namespace {

/// Input 0 keeps its shape. Each list of parameters has one for every column, or at most one for all.
void infer_per_column(Inference& node, std::initializer_list<size_t> parameter_counts) {
  node.require_type(0, kFeatureTypes);
  const Dims& shape = node.shape(0);
  node.set_shape(0, shape);
  const Dim columns = shape.empty() ? Dim(1) : shape.back();
  for (const size_t count : parameter_counts) {
    require(count <= 1 || !differ(columns, static_cast<int64_t>(count)),
            "it has {} parameters for {} columns", count, columns);
  }
}

/// Calls `body(offset, columns)` for each row of input 0, from several threads.
template <class Body>
void for_each_row(const Args& args, const Body& body) {
  const Tensor& x = args.input(0);
  const int64_t columns = x.rank() == 0 ? 1 : x.shape().back();
  args.workspace().parallel_ranges(x.size() / columns, columns * 2, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row * columns, columns);
  });
}

struct Scaler {
  std::vector<float> offsets;
  std::vector<float> scales;
  explicit Scaler(const Attributes& attributes)
      : offsets(attributes.reals("offset")), scales(attributes.reals("scale")) {
    if (offsets.empty()) offsets = {0};
    if (scales.empty()) scales = {1};
  }

  void infer(Inference& node) const {
    node.set_type(0, ElementType::kFloat);
    infer_per_column(node, {offsets.size(), scales.size()});
  }
  void run(const Args& args) const {
    const int64_t offset_step = offsets.size() > 1 ? 1 : 0;
    const int64_t scale_step = scales.size() > 1 ? 1 : 0;
    auto* y = args.out<float>(0);
    dispatch(kFeatureTypes, args.input(0).type(), [&]<class T>() {
      using Real = std::conditional_t<std::is_same_v<T, float>, float, double>;
      const T* x = args.in<T>(0);
      for_each_row(args, [&](int64_t row, int64_t columns) {
        for (int64_t i = 0; i < columns; ++i) {
          y[row + i] = static_cast<float>((static_cast<Real>(x[row + i]) - offsets[i * offset_step]) *
                                          scales[i * scale_step]);
        }
      });
    });
  }
};

struct Imputer {
  template <class T>
  struct Replacements {
    T missing;
    std::vector<T> values;
  };
  Replacements<float> floats;
  Replacements<int64_t> integers;
  explicit Imputer(const Attributes& attributes)
      : floats{attributes.real("replaced_value_float", 0), attributes.reals("imputed_value_floats")},
        integers{attributes.integer("replaced_value_int64", 0), attributes.integers("imputed_value_int64s")} {
  }

  void infer(Inference& node) const {
    if (node.type(0) == ElementType::kUndefined) return;
    const size_t count = is_float(node.type(0)) ? floats.values.size() : integers.values.size();
    require(count > 0, "it has no imputed values for {} elements", node.type(0));
    infer_per_column(node, {count});
  }
  void run(const Args& args) const {
    dispatch(kFeatureTypes, args.input(0).type(), [&]<class T>() {
      if constexpr (std::is_floating_point_v<T>) {
        replace<T>(floats, args);
      } else {
        replace<T>(integers, args);
      }
    });
  }

  template <class T, class Parameter>
  static void replace(const Replacements<Parameter>& with, const Args& args) {
    const int64_t step = with.values.size() > 1 ? 1 : 0;
    const bool replaces_nan = std::isnan(with.missing);
    const T* x = args.in<T>(0);
    T* y = args.out<T>(0);
    for_each_row(args, [&](int64_t row, int64_t columns) {
      for (int64_t i = 0; i < columns; ++i) {
        const T value = x[row + i];
        const bool is_missing = replaces_nan ? std::isnan(value) : value == with.missing;
        y[row + i] = is_missing ? static_cast<T>(with.values[i * step]) : value;
      }
    });
  }
};

struct Binarizer {
  double threshold;
  explicit Binarizer(const Attributes& attributes) : threshold(attributes.real("threshold", 0)) {}

  void infer(Inference& node) const { infer_per_column(node, {}); }
  void run(const Args& args) const {
    dispatch(kFeatureTypes, args.input(0).type(), [&]<class T>() {
      std::ranges::transform(args.input(0).values<T>(), args.out<T>(0),
                             [&](T value) { return static_cast<T>(static_cast<double>(value) > threshold); });
    });
  }
};

struct Normalizer {
  enum class Norm { kMax, kL1, kL2 };
  Norm norm;
  explicit Normalizer(const Attributes& attributes)
      : norm(attributes.choice("norm", {"MAX", "L1", "L2"}, Norm::kMax)) {}

  void infer(Inference& node) const {
    node.set_type(0, ElementType::kFloat);
    feature_table(node);
    node.set_shape(0, node.shape(0));
  }
  void run(const Args& args) const {
    const float* x = as_floats(args.input(0), args.workspace());
    auto* y = args.out<float>(0);
    for_each_row(args, [&](int64_t row, int64_t columns) {
      const double size = norm_of({x + row, static_cast<size_t>(columns)});
      const double factor = size != 0 ? 1 / size : 1;
      for (int64_t i = 0; i < columns; ++i) y[row + i] = static_cast<float>(x[row + i] * factor);
    });
  }

  double norm_of(std::span<const float> row) const {
    if (norm == Norm::kMax) return std::ranges::max(row);
    const auto term = [&](double value) { return norm == Norm::kL1 ? std::abs(value) : value * value; };
    double even = 0;
    double odd = row.size() % 2 != 0 ? term(row.back()) : 0;
    for (size_t i = 0; i + 1 < row.size(); i += 2) {
      even += term(row[i]);
      odd += term(row[i + 1]);
    }
    return norm == Norm::kL1 ? even + odd : std::sqrt(even + odd);
  }
};

struct ArrayFeatureExtractor {
  void infer(Inference& node) const {
    node.require_type(1, Types<int64_t>{});
    Dims shape = node.shape(0);
    require(!shape.empty(), "the input cannot be a scalar");
    if (shape.size() == 1) shape.insert(shape.begin(), 1);
    shape.back() = product(node.shape(1));
    node.set_shape(0, std::move(shape));
  }
  void run(const Args& args) const {
    const Tensor& x = args.input(0);
    const int64_t columns = x.shape().back();
    const std::span indices = args.input(1).values<int64_t>();
    for (const int64_t index : indices) {
      require(index >= 0 && index < columns, "the index {} is outside the {} columns", index, columns);
    }
    dispatch_width(x.type(), [&]<class T>() {
      const auto* from = static_cast<const T*>(x.raw_data());
      auto* to = static_cast<T*>(args.output(0).raw_data());
      for (int64_t row = 0; row < x.size(); row += columns) {
        for (const int64_t index : indices) *to++ = from[row + index];
      }
    });
  }
};

/// Joins its inputs' rows, each cut or padded with zeros to its declared width.
struct FeatureVectorizer {
  std::vector<int64_t> widths;
  int64_t total_width = 0;
  explicit FeatureVectorizer(const Attributes& attributes) : widths(attributes.integers("inputdimensions")) {
    for (const int64_t width : widths) {
      require(width >= 0, "an input cannot have {} columns", width);
      total_width = checked_add(total_width, width);
    }
  }

  void infer(Inference& node) const {
    node.set_type(0, ElementType::kFloat);
    require(node.input_count() == std::ssize(widths), "it has {} inputs, but dimensions for {}",
            node.input_count(), widths.size());
    Dim rows;
    for (int i = 0; i < node.input_count(); ++i) {
      node.require_type(i, kFeatureTypes);
      rows = unify(rows, node.rank(i) <= 1 ? Dim(1) : node.shape(i)[0], "the numbers of rows");
    }
    node.set_shape(0, {rows, total_width});
  }
  void run(const Args& args) const {
    const int64_t rows = args.output(0).shape()[0];
    auto* to = args.out<float>(0);
    std::fill_n(to, args.output(0).size(), 0.0F);
    for (int i = 0; i < args.input_count(); to += widths[i++]) {
      const float* from = as_floats(args.input(i), args.workspace());
      const int64_t columns = args.input(i).size() / rows;
      for (int64_t row = 0; row < rows; ++row) {
        std::copy_n(from + row * columns, std::min(columns, widths[i]), to + row * total_width);
      }
    }
  }
};

}  // namespace
}  // namespace ml

SARDONYX_OP(ml, Scaler, ml::Scaler);
SARDONYX_OP(ml, Imputer, ml::Imputer);
SARDONYX_OP(ml, Binarizer, ml::Binarizer);
SARDONYX_OP(ml, Normalizer, ml::Normalizer);
SARDONYX_OP(ml, ArrayFeatureExtractor, ml::ArrayFeatureExtractor, .inputs = {2, 2}, .traits = kMovesData);
SARDONYX_OP(ml, FeatureVectorizer, ml::FeatureVectorizer, .inputs = {1, kVariadic});

}  // namespace sardonyx
