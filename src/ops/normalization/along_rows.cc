// Operators that normalise each row, or each slice along an axis.

#include <cmath>

#include "graph/op.h"
#include "kernels/vector/normalize.h"
#include "kernels/vector/softmax.h"
#include "ops/kept_types.h"
#include "ops/real_elements.h"
#include "ops/reduction/slicing.h"

namespace sardonyx {
namespace {

template <bool kLogarithm>
struct Softmax : SoftmaxLike {
  using SoftmaxLike::SoftmaxLike;

  void run(const Args& args) const {
    dispatch_kept(kFloats, args.input(0).type(), [&]<class T>() {
      kernels::softmax(slices(args.input(0).shape()), kLogarithm, args.in<T>(0), args.out<T>(0),
                       args.workspace());
    });
  }
};

/// How a scale or bias lines up with the rows of the input.
struct RowParameter {
  RowParameter() = default;
  RowParameter(const Shape& shape, const Shape& input, int axis) : strides(broadcast_strides(shape, input)) {
    for (int i = 0; i < std::ssize(input); ++i) {
      if (i < axis) varies = varies || strides[i] != 0;
      if (i >= axis) uniform = uniform && strides[i] == 0;
      if (i >= axis) dense = dense && (strides[i] != 0 || input[i] == 1);
    }
  }

  /// The numbers for the row that starts at element `first` of the input.
  template <class T>
  const T* row(const T* data, const Shape& input, int64_t first, int64_t length, Workspace& workspace) const {
    if (data == nullptr) return nullptr;
    if (dense) return varies ? data + offset_of(first, input, strides) : data;
    T* spread = workspace.scratch<T>(length);
    if (uniform) {
      std::fill_n(spread, length, data[offset_of(first, input, strides)]);
    } else {
      for (int64_t i = 0; i < length; ++i) spread[i] = data[offset_of(first + i, input, strides)];
    }
    return spread;
  }

  Shape strides;
  /// From row to row.
  bool varies = false;
  /// It has a number of its own for each element of a row.
  bool dense = true;
  /// It has one number for a whole row.
  bool uniform = true;
};

class RowNormalization {
 public:
  struct Plan {
    kernels::Slices rows;
    RowParameter scale;
    RowParameter bias;
  };

  RowNormalization(const Attributes& attributes, bool centered)
      : centered_(centered),
        axis_(attributes.integer("axis", -1)),
        epsilon_(attributes.real("epsilon", 1e-5F)),
        stash_type_(attributes.element_type("stash_type", ElementType::kFloat)) {
    require(is_float(stash_type_) && bits_of(stash_type_) >= 16, "stash_type must be a float type, but is {}",
            stash_type_);
  }

  void infer(Inference& node) const {
    if (!centered_) node.set_type(0, node.type(1));
    node.set_type(1, stash_type_);
    node.set_type(2, stash_type_);
    for (int i = 0; i < node.input_count(); ++i) {
      if (node.has_input(i)) node.require_type(i, kFloats);
    }
    const Dims& shape = node.shape(0);
    node.set_shape(0, shape);
    Dims statistics = shape;
    std::fill(statistics.begin() + normalize_axis(axis_, shape.size()), statistics.end(), Dim(1));
    node.set_shape(1, statistics);
    node.set_shape(2, statistics);
  }

  Plan bind(const Args& args) const {
    const Shape& shape = args.input(0).shape();
    const int axis = normalize_axis(axis_, shape.size());
    Plan plan{rows_from(shape, axis), {}, {}};
    const auto line_up = [&](const Tensor& parameter) {
      // Older exporters flatten the parameters of a row that has several axes.
      const bool flat = parameter.rank() == 1 && parameter.size() == plan.rows.length;
      return flat ? RowParameter() : RowParameter(parameter.shape(), shape, axis);
    };
    plan.scale = line_up(args.input(1));
    if (args.has_input(2)) plan.bias = line_up(args.input(2));
    return plan;
  }

  void run(const Plan& plan, const Args& args) const {
    const int64_t rows = plan.rows.outer;
    const bool statistics = args.wants_output(1) || args.wants_output(2);
    auto* moments = statistics ? args.workspace().scratch<kernels::Moments>(rows) : nullptr;
    if (plan.rows.length > 0) {
      dispatch_kept(kFloats, args.output(0).type(), [&]<class T>() { normalize<T>(plan, args, moments); });
    } else if (statistics) {
      std::fill_n(moments, rows, kernels::Moments{NAN, NAN});
    }
    for (int64_t row = 0; statistics && row < rows; ++row) {
      if (args.wants_output(1)) store_real(moments[row].mean, args.output(1), row);
      if (args.wants_output(2))
        store_real(1 / std::sqrt(moments[row].variance + epsilon_), args.output(2), row);
    }
  }

 private:
  template <class T>
  void normalize(const Plan& plan, const Args& args, kernels::Moments* moments) const {
    Workspace& workspace = args.workspace();
    const Shape& shape = args.input(0).shape();
    const int64_t length = plan.rows.length;
    const T* x = reals_as<T>(args.input(0), workspace);
    const T* scale = reals_as<T>(args.input(1), workspace);
    const T* bias = args.has_input(2) ? reals_as<T>(args.input(2), workspace) : nullptr;
    T* y = args.out<T>(0);
    workspace.parallel_ranges(
        plan.rows.outer, length * 2 / 3 + 30, [&](int64_t begin, int64_t end, Workspace& local) {
          const int64_t step = plan.scale.varies || plan.bias.varies ? 1 : end - begin;
          for (int64_t row = begin; row < end; row += step) {
            const ScratchScope scope(local);
            const int64_t first = row * length;
            const kernels::Normalization<T> how{centered_, epsilon_,
                                                plan.scale.row(scale, shape, first, length, local),
                                                plan.bias.row(bias, shape, first, length, local)};
            kernels::normalize_rows(how, x + first, y + first, step, length,
                                    moments != nullptr ? moments + row : nullptr);
          }
        });
  }

  bool centered_;
  int64_t axis_;
  float epsilon_;
  ElementType stash_type_;
};

template <bool kCentered>
struct Rows : RowNormalization {
  explicit Rows(const Attributes& attributes) : RowNormalization(attributes, kCentered) {}
};

/// Layer or RMS normalisation of floats along any one axis. The scale and the optional bias are vectors of
/// its length.
struct AxisNormalization {
  int64_t axis;
  float epsilon;
  bool centered;

  explicit AxisNormalization(const Attributes& attributes)
      : axis(attributes.integer("axis")),
        epsilon(attributes.real("epsilon")),
        centered(attributes.flag("centered", true)) {}

  void infer(Inference& node) const {
    node.require_type(0, Types<float>{});
    const Dims& shape = node.shape(0);
    node.set_shape(0, shape);
    const int index = normalize_axis(axis, shape.size());
    for (const int i : {1, 2}) {
      if (!node.has_input(i)) continue;
      node.require_type(i, Types<float>{});
      unify(node.shape(i, 1)[0], shape[index], "the lengths of a parameter and its axis");
    }
  }

  void run(const Args& args) const {
    const kernels::Slices slices = slices_along(args.input(0).shape(), axis);
    const kernels::Normalization<float> how{centered, epsilon, args.in<float>(1), args.optional_in<float>(2)};
    const float* x = args.in<float>(0);
    float* y = args.out<float>(0);
    if (slices.inner > 1) return kernels::normalize_columns(how, false, slices, x, y, args.workspace());
    args.workspace().parallel_ranges(slices.outer, slices.length + 30, [&](int64_t begin, int64_t end) {
      kernels::normalize_rows(how, x + begin * slices.length, y + begin * slices.length, end - begin,
                              slices.length, nullptr);
    });
  }
};

}  // namespace

SARDONYX_OP(onnx, Softmax, Softmax<false>, .overwritable_input = 0);
SARDONYX_OP(onnx, LogSoftmax, Softmax<true>, .overwritable_input = 0);
SARDONYX_OP(onnx, LayerNormalization, Rows<true>, .inputs = {2, 3}, .outputs = {1, 3},
            .overwritable_input = 0);
// The further outputs, as in LayerNormalization, serve the operators that expand to this one.
SARDONYX_OP(onnx, RMSNormalization, Rows<false>, .inputs = {2, 2}, .outputs = {1, 3},
            .overwritable_input = 0);
SARDONYX_OP(sardonyx, AxisNormalization, AxisNormalization, .inputs = {2, 3}, .overwritable_input = 0);

}  // namespace sardonyx
