// Operators that draw random numbers. With a seed, every session gives the same series of results.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <numbers>
#include <random>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "kernels/vector/elementwise.h"
#include "tensor/narrow_floats.h"

namespace sardonyx {
namespace {

/// SplitMix64's output function.
uint64_t scrambled(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

/// The numbers of one run. Each is a function of its position, so threads can draw them in any order.
class Draws {
 public:
  explicit Draws(uint64_t seed) : key_(scrambled(seed)) {}

  uint64_t bits(int64_t position) const {
    return scrambled(key_ + static_cast<uint64_t>(position + 1) * 0x9E3779B97F4A7C15);
  }
  /// From 0 to just below 1.
  template <class T>
  T uniform(int64_t position) const {
    constexpr int kDigits = std::numeric_limits<T>::digits;
    return static_cast<T>(static_cast<int64_t>(bits(position) >> (64 - kDigits))) / (int64_t{1} << kDigits);
  }

 private:
  uint64_t key_;
};

/// Gives each run of a node a seed of its own.
class Seeds {
 public:
  explicit Seeds(std::optional<uint64_t> first)
      : fixed_(first), next_(first ? *first : std::random_device()()) {}
  explicit Seeds(const Attributes& attributes)
      : Seeds(attributes.has("seed")
                  ? std::optional<uint64_t>(std::bit_cast<uint32_t>(attributes.real("seed")))
                  : std::nullopt) {}

  uint64_t next() const {
    // An odd step this large keeps the series of nearby seeds apart.
    const uint64_t seed = next_.fetch_add(0xD1B54A32D192ED03, std::memory_order_relaxed);
    // The clock tells apart the processes that were forked from one.
    return fixed_ ? seed : seed ^ scrambled(std::chrono::steady_clock::now().time_since_epoch().count());
  }

 private:
  bool fixed_;
  mutable std::atomic<uint64_t> next_;
};

/// Sets each element of a tensor of any real type or bool to `value(position)`.
void fill(Tensor& output, Workspace& workspace, FunctionRef<double(int64_t)> value) {
  constexpr int64_t kCost = 30;
  const ElementType type = output.type();
  workspace.parallel_ranges(output.size(), kCost, [&](int64_t begin, int64_t end) {
    if ((kNumbers + kBools).contains(type)) {
      return dispatch(kNumbers + kBools, type, [&]<class T>() {
        T* elements = output.data<T>();
        for (int64_t i = begin; i < end; ++i) elements[i] = static_cast<T>(value(i));
      });
    }
    for (int64_t i = begin; i < end; ++i) {
      const uint16_t bits = encode_narrow_float(type, value(i), !is_half(type));
      if (is_half(type)) {
        static_cast<uint16_t*>(output.raw_data())[i] = bits;
      } else {
        static_cast<uint8_t*>(output.raw_data())[i] = static_cast<uint8_t>(bits);
      }
    }
  });
}

/// Element `i` of a tensor of any float type.
double real_at(const Tensor& tensor, int64_t i) {
  const ElementType type = tensor.type();
  if (type == ElementType::kFloat) return tensor.data<float>()[i];
  if (type == ElementType::kDouble) return tensor.data<double>()[i];
  return decode_narrow_float(type, is_half(type) ? static_cast<const uint16_t*>(tensor.raw_data())[i]
                                                 : static_cast<const uint8_t*>(tensor.raw_data())[i]);
}

/// Fills a tensor whose shape is an attribute, or that of an input.
struct Generator {
  Seeds seeds;
  ElementType type;
  Shape shape;
  explicit Generator(const Attributes& attributes)
      : seeds(attributes),
        type(attributes.element_type("dtype", ElementType::kUndefined)),
        shape(attributes.integers("shape")) {
    element_count(shape);
  }

  void infer(Inference& node) const {
    const ElementType fallback = node.has_input(0) ? node.type(0) : ElementType::kFloat;
    const ElementType result = type == ElementType::kUndefined ? fallback : type;
    node.set_type(0, result);
    require(kFloats.contains(result) || is_half(result) || result == ElementType::kUndefined,
            "random numbers cannot have the type {}", result);
    node.set_shape(0, node.has_input(0) ? node.shape(0) : to_dims(shape));
  }
};

struct RandomUniform : Generator {
  double low;
  double high;
  explicit RandomUniform(const Attributes& attributes)
      : Generator(attributes), low(attributes.real("low", 0)), high(attributes.real("high", 1)) {}

  void run(const Args& args) const {
    const Draws draws(seeds.next());
    const bool wide = args.output(0).type() == ElementType::kDouble;
    // Rounding to float must not reach the upper limit.
    const double last = wide || high <= low
                            ? std::max(low, high)
                            : std::nextafter(static_cast<float>(high), static_cast<float>(low));
    fill(args.output(0), args.workspace(),
         [&](int64_t i) { return std::min(low + (high - low) * draws.uniform<double>(i), last); });
  }
};

struct RandomNormal : Generator {
  float mean;
  float scale;
  explicit RandomNormal(const Attributes& attributes)
      : Generator(attributes), mean(attributes.real("mean", 0)), scale(attributes.real("scale", 1)) {}

  // By Box and Muller's transform.
  void run(const Args& args) const {
    const Draws draws(seeds.next());
    Tensor& output = args.output(0);
    if (output.type() == ElementType::kFloat) {
      constexpr int64_t kCost = 10;
      args.workspace().parallel_ranges(output.size(), kCost, [&](int64_t begin, int64_t end) {
        for (int64_t first = begin; first < end; first += kBatch) {
          draw_floats(draws, first, std::min(kBatch, end - first), output.data<float>() + first);
        }
      });
      return;
    }
    fill(output, args.workspace(), [&](int64_t i) {
      const double radius = std::sqrt(-2 * std::log(1 - draws.uniform<double>(2 * i)));
      return mean + scale * radius * std::sin(2 * std::numbers::pi * draws.uniform<double>(2 * i + 1));
    });
  }

  static constexpr int64_t kBatch = 512;

  void draw_floats(const Draws& draws, int64_t first, int64_t count, float* out) const {
    using enum kernels::FloatFunction;
    float angles[kBatch];
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t bits = draws.bits(first + i);
      out[i] = static_cast<float>(static_cast<int64_t>(bits >> 24) + 1) * 0x1p-40F;
      angles[i] =
          static_cast<float>(static_cast<int32_t>(bits & 0xFFFFFF)) * (0x1p-23F * std::numbers::pi_v<float>);
    }
    const auto in_place = [&](kernels::ElementLoop loop, float* data, kernels::Operand b = {},
                              kernels::Operand c = {}) { loop({{{{data}, b, c}}, data, count}); };
    const float minus_two = -2;
    in_place(kernels::float_loop<kLog>(), out);
    in_place(kernels::float_loop<kMul>(), out, {&minus_two, true});
    in_place(kernels::float_loop<kSqrt>(), out);
    in_place(kernels::float_loop<kSin>(), angles);
    in_place(kernels::float_loop<kMul>(), out, {angles});
    in_place(kernels::float_loop<kMulThenAdd>(), out, {&scale, true}, {&mean, true});
  }
};

struct Bernoulli {
  Seeds seeds;
  ElementType type;
  explicit Bernoulli(const Attributes& attributes)
      : seeds(attributes), type(attributes.element_type("dtype", ElementType::kUndefined)) {
    require((kNumbers + kBools).contains(type) || is_half(type) || type == ElementType::kUndefined,
            "outcomes cannot have the type {}", type);
  }

  void infer(Inference& node) const {
    if (type != ElementType::kUndefined) node.set_type(0, type);
    node.require_type(0, kFloats);
    node.set_shape(0, node.shape(0));
  }

  void run(const Args& args) const {
    const Draws draws(seeds.next());
    const Tensor& chances = args.input(0);
    fill(args.output(0), args.workspace(),
         [&](int64_t i) { return draws.uniform<double>(i) < real_at(chances, i) ? 1 : 0; });
  }
};

struct Multinomial {
  Seeds seeds;
  ElementType type;
  int64_t sample_count;
  explicit Multinomial(const Attributes& attributes)
      : seeds(attributes),
        type(attributes.element_type("dtype", ElementType::kInt32)),
        sample_count(attributes.integer("sample_size", 1)) {
    require(kIndices.contains(type), "samples cannot have the type {}", type);
    require(sample_count >= 0, "sample_size must not be negative, but is {}", sample_count);
  }

  void infer(Inference& node) const {
    node.set_type(0, type);
    node.require_type(0, kFloats);
    node.set_shape(0, {node.shape(0, 2)[0], sample_count});
  }

  void run(const Args& args) const {
    const Draws draws(seeds.next());
    const Tensor& logits = args.input(0);
    const int64_t classes = logits.shape()[1];
    args.workspace().parallel_for(logits.shape()[0], [&](int64_t row, Workspace& local) {
      auto* sums = local.scratch<double>(classes);
      double largest = -std::numeric_limits<double>::infinity();
      local.serial_ranges(classes, 10, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) largest = std::max(largest, real_at(logits, row * classes + i));
      });
      double total = 0;
      local.serial_ranges(classes, 30, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          sums[i] = total += std::exp(real_at(logits, row * classes + i) - largest);
      });
      require(total >= 1, "row {} gives no class a finite probability", row);
      StopChecks checks(local);
      dispatch(kIndices, type, [&]<class T>() {
        for (int64_t i = row * sample_count; i < (row + 1) * sample_count; ++i) {
          checks.count(200);
          const double point = draws.uniform<double>(i) * total;
          args.out<T>(0)[i] = static_cast<T>(std::upper_bound(sums, sums + classes - 1, point) - sums);
        }
      });
    });
  }
};

struct Dropout {
  Seeds seeds;
  explicit Dropout(const Attributes& attributes)
      : seeds(attributes.has("seed") ? std::optional<uint64_t>(attributes.integer("seed")) : std::nullopt) {}

  void infer(Inference& node) const {
    node.set_type(1, ElementType::kBool);
    if (!is_float(node.type(0))) node.require_type(0, kFloats);
    if (node.has_input(2)) node.require_type(2, kBools);
    for (const int i : {0, 1}) node.set_shape(i, node.shape(0));
  }

  void run(const Args& args) const {
    const Tensor& input = args.input(0);
    Tensor& output = args.output(0);
    const bool training = args.has_input(2) && to_int(args.input(2)) != 0;
    const double ratio = !training ? 0 : args.has_input(1) ? to_double(args.input(1)) : 0.5;
    require(ratio >= 0 && ratio < 1, "the ratio must be at least 0 and below 1, but is {}", ratio);
    bool* kept = args.optional_out<bool>(1);
    if (ratio == 0) {
      copy_elements(input.type(), input.raw_data(), output.raw_data(), input.size());
      if (kept != nullptr) std::fill_n(kept, input.size(), true);
      return;
    }
    if (kept == nullptr) kept = args.workspace().scratch<bool>(input.size());
    // NumPy's generator, so that a seed gives the mask of the standard's examples.
    std::mt19937 twister(static_cast<uint32_t>(seeds.next()));
    args.workspace().serial_ranges(input.size(), 60, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const auto high = static_cast<double>(twister() >> 5);
        kept[i] = (high * 0x1p26 + static_cast<double>(twister() >> 6)) * 0x1p-53 >= ratio;
      }
    });
    fill(output, args.workspace(),
         [&](int64_t i) { return real_at(input, i) * (kept[i] ? 1 / (1 - ratio) : 0); });
  }
};

constexpr unsigned kDraws = kRandom | kTakesHalves;

}  // namespace

SARDONYX_OP(onnx, RandomUniform, RandomUniform, .inputs = {0, 0}, .traits = kDraws);
SARDONYX_OP(onnx, RandomUniformLike, RandomUniform, .traits = kDraws);
SARDONYX_OP(onnx, RandomNormal, RandomNormal, .inputs = {0, 0}, .traits = kDraws);
SARDONYX_OP(onnx, RandomNormalLike, RandomNormal, .traits = kDraws);
SARDONYX_OP(onnx, Bernoulli, Bernoulli, .traits = kDraws);
SARDONYX_OP(onnx, Multinomial, Multinomial, .traits = kDraws);
SARDONYX_OP(onnx, Dropout, Dropout, .inputs = {1, 3}, .outputs = {1, 2}, .traits = kDraws);

}  // namespace sardonyx
