// Operators that rescale, fill in, select and join columns of features.

#include <algorithm>
#include <cmath>

#include "kernels/simd/plain_loops.h"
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
      const T* x = args.in<T>(0);
      for_each_row(args, [&](int64_t row, int64_t columns) {
        for (int64_t i = 0; i < columns; ++i) {
          const auto scaled = [&](auto value) {
            return static_cast<float>((value - offsets[i * offset_step]) * scales[i * scale_step]);
          };
          // Integers are scaled as floats, as in ONNX Runtime, unless that would round them.
          const T value = x[row + i];
          const bool is_float = std::is_same_v<T, float> ||
                                (std::is_integral_v<T> && value >= -(1 << 24) && value <= (1 << 24));
          y[row + i] = is_float ? scaled(static_cast<float>(value)) : scaled(static_cast<double>(value));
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
    const Tensor& input = args.input(0);
    const int64_t width = input.rank() == 0 ? 1 : input.shape().back();
    T* values = args.workspace().scratch<T>(width);
    for (int64_t i = 0; i < width; ++i)
      values[i] = static_cast<T>(with.values[with.values.size() > 1 ? i : 0]);
    const Parameter missing = with.missing;
    const bool replaces_nan = std::isnan(missing);
    for_each_row(args, [&](int64_t row, int64_t columns) {
      const T* x = input.data<T>() + row;
      T* y = args.out<T>(0) + row;
      const auto replace_where = [=](auto is_missing) {
        kernels::for_independent<8>(columns, [=](int64_t i) {
          // Both are loaded first, so that the choice needs no branch.
          const T value = x[i];
          const T replacement = values[i];
          y[i] = is_missing(value) ? replacement : value;
        });
      };
      if (std::is_floating_point_v<T> && replaces_nan)
        return replace_where([](T value) { return std::isnan(value); });
      replace_where([missing](T value) { return value == missing; });
    });
  }
};

struct Binarizer {
  float threshold;
  explicit Binarizer(const Attributes& attributes) : threshold(attributes.real("threshold", 0)) {}

  void infer(Inference& node) const { infer_per_column(node, {}); }
  void run(const Args& args) const {
    dispatch(kFeatureTypes, args.input(0).type(), [&]<class T>() {
      // A float attribute compares exactly with floats, and as a double with the others.
      using Real = std::conditional_t<std::is_same_v<T, float>, float, double>;
      const T* x = args.in<T>(0);
      T* y = args.out<T>(0);
      kernels::for_independent<8>(args.input(0).size(),
                                  [x, y, bar = static_cast<Real>(threshold)](int64_t i) {
                                    y[i] = static_cast<Real>(x[i]) > bar ? 1 : 0;
                                  });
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
    const auto [rows, columns] = feature_table(args.input(0));
    auto* norms = args.workspace().scratch<float>(rows);
    dispatch(kFeatureTypes, args.input(0).type(), [&]<class T>() {
      args.workspace().parallel_ranges(rows, 4 * columns, [&](int64_t begin, int64_t end) {
        const auto row = [x = args.in<T>(0), columns](int64_t i) {
          return std::span(x + i * columns, columns);
        };
        auto* y = args.out<float>(0);
        // Each norm is one long chain, and in a loop of their own they overlap.
        for (int64_t i = begin; i < end; ++i) norms[i] = norm_of<float>(row(i));
        for (int64_t i = begin; i < end; ++i) {
          std::isnormal(norms[i]) ? divide(row(i), norms[i], y + i * columns)
                                  : divide(row(i), norm_of<double>(row(i)), y + i * columns);
        }
      });
    });
  }

  template <class Real>
  static Real square(double value) {
    return static_cast<Real>(value * value);
  }

  /// A tree may split on the last bit of a result, so the steps are those of ONNX Runtime: float sums from
  /// left to right, and true divisions. Doubles serve a norm that is outside the range of float.
  template <class Real, class T>
  Real norm_of(std::span<const T> row) const {
    Real size = norm == Norm::kMax ? static_cast<Real>(std::ranges::max(row)) : 0;
    for (size_t i = 0; norm == Norm::kL1 && i < row.size(); ++i) size += std::abs(static_cast<Real>(row[i]));
    for (size_t i = 0; norm == Norm::kL2 && i < row.size(); ++i) size += square<Real>(row[i]);
    return size;
  }

  template <class Real, class T>
  void divide(std::span<const T> row, Real size, float* y) const {
    const T* x = row.data();
    if (norm == Norm::kL2 && size != 0) {
      kernels::for_independent<8>(std::ssize(row), [=](int64_t i) {
        y[i] =
            static_cast<float>(std::copysign(std::sqrt(square<Real>(x[i]) / size), static_cast<Real>(x[i])));
      });
    } else {
      const Real divisor = size != 0 ? size : 1;
      kernels::for_independent<8>(
          std::ssize(row), [=](int64_t i) { y[i] = static_cast<float>(static_cast<Real>(x[i]) / divisor); });
    }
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
