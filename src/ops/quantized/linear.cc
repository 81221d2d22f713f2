// Operators that quantise and dequantise tensors.

#include <algorithm>
#include <cmath>

#include "graph/op.h"
#include "kernels/vector/convert.h"
#include "ops/quantized/codes.h"
#include "tensor/narrow_floats.h"

namespace sardonyx {
namespace {

using enum ElementType;

// Elements that are converted at a time where they pass through a buffer.
constexpr int64_t kChunk = 1024;

bool is_code(ElementType type) {
  return is_integer_code(type) || (is_float(type) && bits_of(type) <= 8 && type != kFloat8E8M0);
}

bool is_scale(ElementType type) { return type == kFloat || is_half(type) || type == kFloat8E8M0; }

void require_kind(ElementType type, bool allowed, std::string_view what) {
  require(allowed || type == kUndefined, "{} cannot have the type {}", what, type);
}

/// A run of elements, and where its scales and zero points are.
struct Run {
  int64_t first;
  int64_t count;
  kernels::Scaling scaling;
};

/// Which elements of input 0 share a scale (input 1) and a zero point (input 2).
class Granularity {
 public:
  explicit Granularity(const Attributes& attributes)
      : axis_(attributes.integer("axis", 1)), block_size_(attributes.integer("block_size", 0)) {
    require(block_size_ >= 0, "block_size must not be negative, but is {}", block_size_);
  }

  void infer(Inference& node) const {
    const Dims& shape = node.shape(0);
    node.set_shape(0, shape);
    const Dims& scale = node.shape(1);
    if (node.has_input(2)) {
      const Dims& zero_point = node.shape(2);
      require(
          to_numbers(zero_point) == to_numbers(scale) || (product(zero_point) == 1 && product(scale) == 1),
          "the zero point has the shape {}, but the scale {}", zero_point, scale);
    }
    if (product(scale).number() == 1) return;
    const int axis = normalize_axis(axis_, shape.size());
    Dims expected{shape[axis]};
    if (block_size_ > 0) {
      expected = shape;
      expected[axis] = ceil_div(shape[axis].number(), block_size_);
    }
    require(may_be_equal(scale, expected),
            "the scale must have one element or the shape {}, but has the shape {}", expected, scale);
  }

  /// Covers the input with runs of at most `longest` elements.
  void for_each_run(const Args& args, int64_t longest, int64_t cost,
                    FunctionRef<void(const Run&)> body) const {
    const Tensor& x = args.input(0);
    const int64_t scale_count = args.input(1).size();
    const float* scales = parameter(args, 1);
    const float* zero_points = parameter(args, 2);
    const AxisView view = scale_count == 1 ? AxisView{1, 1, x.size()} : view_around(x.shape(), axis_);
    const bool blocked = block_size_ > 0 && scale_count != 1;
    const int64_t blocks = blocked ? ceil_div(view.length, block_size_) : 0;
    const auto run_at = [&](int64_t first) -> Run {
      const int64_t inner = first % view.inner;
      const int64_t along = first / view.inner % view.length;
      const auto run = [&](int64_t count, int64_t at, bool varies) {
        return Run{first, count, {scales + at, zero_points + at, varies}};
      };
      if (!blocked)
        return view.inner > 1 ? run(view.inner - inner, along, false) : run(view.length - along, along, true);
      const int64_t block = first / view.inner / view.length * blocks + along / block_size_;
      if (view.inner > 1) return run(view.inner - inner, block * view.inner + inner, true);
      return run(std::min(block_size_ - along % block_size_, view.length - along), block, false);
    };
    args.workspace().parallel_ranges(ceil_div(x.size(), kChunk), kChunk / 2 * cost,
                                     [&](int64_t begin, int64_t end) {
                                       const int64_t last = std::min(end * kChunk, x.size());
                                       for (int64_t first = begin * kChunk; first < last;) {
                                         Run run = run_at(first);
                                         run.count = std::min({run.count, last - first, longest});
                                         body(run);
                                         first += run.count;
                                       }
                                     });
  }

 private:
  static const float* parameter(const Args& args, int i) {
    if (args.has_input(i) && args.input(i).type() == kFloat) return args.in<float>(i);
    const int64_t count = args.input(1).size();
    auto* floats = args.workspace().scratch<float>(count);
    if (args.has_input(i)) {
      read_floats(args.input(i), 0, count, floats);
    } else {
      std::fill_n(floats, count, 0.0F);
    }
    return floats;
  }

  int64_t axis_;
  int64_t block_size_;
};

struct QuantizeLinear {
  Granularity granularity;
  ElementType output_type;
  ElementType precision;
  bool saturate;
  explicit QuantizeLinear(const Attributes& attributes)
      : granularity(attributes),
        output_type(attributes.element_type("output_dtype", kUndefined)),
        precision(attributes.element_type("precision", kUndefined)),
        saturate(attributes.flag("saturate", true)) {
    require_kind(precision, precision == kFloat || precision == kDouble || is_half(precision), "precision");
  }

  void infer(Inference& node) const {
    const ElementType type = node.has_input(2)           ? node.type(2)
                             : output_type == kUndefined ? kUint8
                                                         : output_type;
    node.set_type(0, type);
    require(output_type == kUndefined || type == kUndefined || output_type == type,
            "output_dtype is {}, but the zero point is {}", output_type, type);
    require_kind(type, is_code(type), "the output");
    node.require_type(0, Types<float, int32_t>{});
    require_kind(node.type(1), is_scale(node.type(1)) || node.type(1) == kInt32, "the scale");
    granularity.infer(node);
  }

  void run(const Args& args) const {
    const Tensor& x = args.input(0);
    Tensor& y = args.output(0);
    if (x.type() != kFloat || !is_integer_code(y.type()) ||
        (precision != kUndefined && precision != kFloat)) {
      return granularity.for_each_run(args, kChunk, 40, [&](const Run& run) { quantize_singly(x, run, y); });
    }
    granularity.for_each_run(args, x.size(), 1, [&](const Run& run) {
      kernels::quantize(x.data<float>() + run.first,
                        static_cast<uint8_t*>(y.raw_data()) + run.first * size_of(y.type()), run.count,
                        code_type(y.type()), run.scaling);
    });
  }

  void quantize_singly(const Tensor& x, const Run& run, Tensor& y) const {
    const ElementType type = y.type();
    const bool in_double = precision == kDouble || (precision == kUndefined && x.type() == kInt32);
    const auto rounded = [&](double value) -> double {
      if (is_half(precision)) return decode_narrow_float(precision, encode_narrow_float(precision, value));
      return in_double ? value : static_cast<float>(value);
    };
    for (int64_t i = 0, at = run.first; i < run.count; ++i, ++at) {
      const int64_t own = run.scaling.varies ? i : 0;
      const double value =
          x.type() == kFloat ? double{x.data<float>()[at]} : static_cast<double>(x.data<int32_t>()[at]);
      const double steps = rounded(rounded(value) / rounded(run.scaling.scales[own]));
      const float zero_point = run.scaling.zero_points[own];
      uint8_t* code = static_cast<uint8_t*>(y.raw_data()) + at * size_of(type);
      if (is_integer_code(type)) {
        constexpr float kOne = 1;
        const auto whole = static_cast<float>(std::nearbyint(steps));
        kernels::quantize(&whole, code, 1, code_type(type), {&kOne, &zero_point});
      } else {
        *code = static_cast<uint8_t>(
            encode_narrow_float(type, zero_point == 0 ? steps : steps + zero_point, saturate));
      }
    }
  }
};

struct DequantizeLinear {
  Granularity granularity;
  ElementType output_type;
  explicit DequantizeLinear(const Attributes& attributes)
      : granularity(attributes), output_type(attributes.element_type("output_dtype", kUndefined)) {
    require_kind(output_type, output_type == kFloat || is_half(output_type), "the output");
  }

  void infer(Inference& node) const {
    const ElementType scale = node.type(1);
    node.set_type(0, output_type != kUndefined ? output_type : scale == kFloat8E8M0 ? kFloat : scale);
    require_kind(node.type(0), is_code(node.type(0)) || node.type(0) == kInt32, "the input");
    require_kind(scale, is_scale(scale), "the scale");
    node.require_same_type(0, 2);
    granularity.infer(node);
  }

  void run(const Args& args) const {
    const Tensor& x = args.input(0);
    Tensor& y = args.output(0);
    if (y.type() == kFloat) {
      return granularity.for_each_run(
          args, x.size(), 1, [&](const Run& run) { dequantize(x, run, y.data<float>() + run.first); });
    }
    granularity.for_each_run(args, kChunk, 2, [&](const Run& run) {
      float values[kChunk];
      dequantize(x, run, values);
      (y.type() == kFloat16 ? kernels::float_to_float16 : kernels::float_to_bfloat16)(
          values, static_cast<uint16_t*>(y.raw_data()) + run.first, run.count);
    });
  }

  static void dequantize(const Tensor& x, const Run& run, float* y) {
    if (is_integer_code(x.type())) {
      return kernels::dequantize(bytes_of(x) + run.first * size_of(x.type()), y, run.count,
                                 code_type(x.type()), run.scaling);
    }
    if (x.type() == kInt32)
      return kernels::dequantize_words(x.data<int32_t>() + run.first, y, run.count, run.scaling);
    read_floats(x, run.first, run.count, y);
    for (int64_t i = 0; i < run.count; ++i) {
      const int64_t own = run.scaling.varies ? i : 0;
      y[i] = (y[i] - run.scaling.zero_points[own]) * run.scaling.scales[own];
    }
  }
};

/// Calls `body(first, count)` for parts of `size` elements.
void for_each_part(const Args& args, int64_t size, FunctionRef<void(int64_t, int64_t)> body) {
  args.workspace().parallel_ranges(ceil_div(size, kChunk), kChunk / 2, [&](int64_t begin, int64_t end) {
    body(begin * kChunk, std::min(end * kChunk, size) - begin * kChunk);
  });
}

struct DynamicQuantizeLinear {
  void infer(Inference& node) const {
    node.output(0) = Type::tensor(kUint8, node.input(0).shape);
    node.output(1) = Type::tensor(node.type(0), Dims{});
    node.output(2) = Type::tensor(kUint8, Dims{});
    node.require_type(0, kScales);
  }

  void run(const Args& args) const {
    constexpr int64_t kPart = 16 * kChunk;
    const float* x = args.in<float>(0);
    const int64_t size = args.input(0).size();
    const int64_t parts = ceil_div(size, kPart);
    auto* ranges = args.workspace().scratch<kernels::ValueRange>(parts);
    args.workspace().parallel_ranges(parts, kPart / 4, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        ranges[i] = kernels::range_with_zero(x + i * kPart, std::min(kPart, size - i * kPart));
    });
    kernels::ValueRange range;
    for (const kernels::ValueRange& part : std::span(ranges, parts)) {
      range = {std::min(range.lowest, part.lowest), std::max(range.highest, part.highest)};
    }
    const float scale = range.highest == range.lowest ? 1 : (range.highest - range.lowest) / 255;
    const float unrounded = -range.lowest / scale;
    const float zero_point = unrounded > 0 ? std::nearbyint(std::min(unrounded, 255.0F)) : 0;
    if (args.wants_output(1)) *args.out<float>(1) = scale;
    if (args.wants_output(2)) *args.out<uint8_t>(2) = static_cast<uint8_t>(zero_point);
    for_each_part(args, size, [&](int64_t first, int64_t count) {
      kernels::quantize(x + first, args.out<uint8_t>(0) + first, count, {}, {&scale, &zero_point});
    });
  }
};

/// QuantizeLinear and then DequantizeLinear, with one constant scale and zero point.
struct QuantizeDequantize {
  kernels::Quantization quantization;
  explicit QuantizeDequantize(const Attributes& attributes) {
    const ElementType type = attributes.element_type("type");
    require_kind(type, is_integer_code(type), "the codes");
    quantization = {code_type(type), attributes.real("scale"), attributes.real("zero_point")};
  }

  void infer(Inference& node) const {
    node.require_type(0, kScales);
    node.set_shape(0, node.shape(0));
  }

  void run(const Args& args) const {
    for_each_part(args, args.input(0).size(), [&](int64_t first, int64_t count) {
      kernels::quantize_and_dequantize(args.in<float>(0) + first, args.out<float>(0) + first, count,
                                       quantization);
    });
  }
};

}  // namespace

SARDONYX_OP(onnx, QuantizeLinear, QuantizeLinear, .inputs = {2, 3});
SARDONYX_OP(onnx, DequantizeLinear, DequantizeLinear, .inputs = {2, 3}, .traits = kInflates);
SARDONYX_OP(onnx, DynamicQuantizeLinear, DynamicQuantizeLinear, .outputs = {1, 3});
SARDONYX_OP(sardonyx, QuantizeDequantize, QuantizeDequantize, .traits = kElementwise);

}  // namespace sardonyx
