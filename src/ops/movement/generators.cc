// Operators that make a large tensor from a few numbers.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "ops/kept_types.h"
#include "ops/movement/copies.h"

namespace sardonyx {
namespace {

struct ConstantOfShape {
  Tensor value;
  explicit ConstantOfShape(const Attributes& attributes)
      : value(attributes.has("value") ? attributes.tensor("value").clone() : zeros(ElementType::kFloat, {})) {
    require(value.size() == 1, "the value must have one element, but has the shape {}", value.shape());
  }

  void infer(Inference& node) const {
    node.set_type(0, value.type());
    const Dims shape = node.sizes(0);
    node.set_shape(0, shape);
    if (node.output(0).can_track_content())
      node.output(0).content = Dims(product(shape).number(), to_int(value));
  }
  BoxCopy bind(const Args& args) const { return BoxCopy::filling(args.output(0)); }
  void run(const BoxCopy& fill, const Args& args) const {
    fill.run(value.raw_data(), args.output(0).raw_data(), args.workspace());
  }
};

struct Range {
  static constexpr auto kTypes = kFloats + Types<int16_t, int32_t, int64_t>{};
  static constexpr int64_t kLongest = int64_t{1} << 62;

  static Dim integer_count(const Dim& start, const Dim& limit, int64_t delta) {
    require(delta != 0, "the range from {} to {} has a step of 0", start, limit);
    const Dim& low = delta > 0 ? start : limit;
    const Dim& high = delta > 0 ? limit : start;
    if (!low.is_number() || !high.is_number())
      return ceil_div(max(high - low, 0), max(delta, Dim(delta) * -1));
    if (high.number() <= low.number()) return 0;
    // The distance between two int64 values needs all 64 bits.
    const uint64_t distance = static_cast<uint64_t>(high.number()) - static_cast<uint64_t>(low.number());
    const uint64_t step = delta > 0 ? delta : 0 - static_cast<uint64_t>(delta);
    return static_cast<int64_t>(std::min<uint64_t>((distance - 1) / step + 1, kLongest));
  }

  static Dim real_count(double start, double limit, double delta) {
    const double count = std::ceil((limit - start) / delta);
    require(delta != 0 && count < kLongest, "the range from {} to {} in steps of {} has no end", start, limit,
            delta);
    return static_cast<int64_t>(std::max(count, 0.0));
  }

  void infer(Inference& node) const {
    node.set_shape(0, Dims(1));
    node.require_type(0, kTypes);
    for (int i = 0; i < 3; ++i) {
      node.require_same_type(0, i);
      require(!differ(product(node.shape(i)), 1), "input {} must be a single value, but has the shape {}", i,
              node.shape(i));
    }
    if (!is_integer(node.type(0))) {
      return node.set_shape(0, {real_count(node.doubles(0)[0], node.doubles(1)[0], node.doubles(2)[0])});
    }
    node.set_shape(0, {integer_count(node.dims(0)[0], node.dims(1)[0], node.dims(2)[0].number())});
  }

  void run(const Args& args) const {
    dispatch_kept(kTypes, args.input(0).type(), [&]<class T>() {
      using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
      const auto start = static_cast<Wide>(*args.in<T>(0));
      const auto delta = static_cast<Wide>(*args.in<T>(2));
      T* y = args.out<T>(0);
      const int64_t count = args.output(0).size();
      for (int64_t i = 0; i < count; ++i) y[i] = static_cast<T>(start + static_cast<Wide>(i) * delta);
    });
  }
};

struct EyeLike {
  ElementType type;
  int64_t diagonal;
  explicit EyeLike(const Attributes& attributes)
      : type(attributes.element_type("dtype", ElementType::kUndefined)),
        diagonal(attributes.integer("k", 0)) {}

  void infer(Inference& node) const {
    if (type != ElementType::kUndefined) node.set_type(0, type);
    node.set_shape(0, node.shape(0, 2));
  }
  void run(const Args& args) const {
    Tensor& y = args.output(0);
    const Tensor one = scalar_tensor(y.type(), 1);
    std::memset(y.raw_data(), 0, y.byte_size());
    const int64_t rows = y.shape()[0];
    const int64_t columns = y.shape()[1];
    const int64_t k = std::clamp(diagonal, -rows, columns);
    for (int64_t row = std::max<int64_t>(-k, 0); row < std::min(rows, columns - k); ++row) {
      copy_elements(y.type(), one.raw_data(), element_at(y, row * columns + row + k), 1);
    }
  }
};

struct OneHot {
  int64_t axis;
  explicit OneHot(const Attributes& attributes) : axis(attributes.integer("axis", -1)) {}

  void infer(Inference& node) const {
    node.set_type(0, node.type(2));
    node.require_type(0, kNumbers);
    node.require_type(1, kNumbers);
    Dims shape = node.shape(0);
    const int place = normalize_axis(axis, shape.size() + 1);
    shape.insert(shape.begin() + place, Dim::unknown());
    node.set_shape(0, shape);
    unify(product(node.shape(2)), 2, "the number of values and 2");
    unify(product(node.shape(1)), 1, "the number of depths and 1");
    shape[place] = node.dims(1)[0];
    require(!shape[place].is_negative(), "the depth {} is negative", shape[place]);
    node.set_shape(0, std::move(shape));
  }
  BoxCopy bind(const Args& args) const { return BoxCopy::filling(args.output(0)); }
  void run(const BoxCopy& fill, const Args& args) const {
    fill.run(args, 2);
    Tensor& y = args.output(0);
    const auto [outer, depth, inner] = view_around(y.shape(), axis);
    const void* on = element_at(args.input(2), 1);
    // Doubles hold every index in range exactly, and keep all the others out of range.
    const std::vector<double> indices = to_doubles(args.input(0));
    StopChecks checks(args.workspace());
    for (int64_t i = 0; i < outer * inner; ++i) {
      checks.count(50);
      const double index = std::trunc(indices[i]);
      if (!(index >= static_cast<double>(-depth) && index < static_cast<double>(depth))) continue;
      const int64_t hot = static_cast<int64_t>(index) + (index < 0 ? depth : 0);
      copy_elements(y.type(), on, element_at(y, (i / inner * depth + hot) * inner + i % inner), 1);
    }
  }
};

}  // namespace

SARDONYX_OP(onnx, ConstantOfShape, ConstantOfShape, .traits = kMovesData | kInflates);
SARDONYX_OP(onnx, Range, Range, .inputs = {3, 3}, .traits = kInflates);
SARDONYX_OP(onnx, EyeLike, EyeLike, .traits = kMovesData | kReadsShapeOnly | kInflates);
SARDONYX_OP(onnx, OneHot, OneHot, .inputs = {3, 3}, .traits = kMovesData | kInflates);

}  // namespace sardonyx
