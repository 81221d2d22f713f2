// Operators that make window functions and mel filters.

#include <cmath>
#include <cstring>
#include <numbers>

#include "graph/op.h"

namespace sardonyx {
namespace {

ElementType output_type(const Attributes& attributes) {
  const ElementType type = attributes.element_type("output_datatype", ElementType::kFloat);
  require(kNumbers.contains(type) || is_half(type), "output_datatype must be a numeric type, but is {}",
          type);
  return type;
}

int64_t count_from(Inference& node, int input, int64_t least, std::string_view name) {
  node.require_type(input, kIndices);
  const int64_t count = node.integer(input);
  require(count >= least, "{} must be at least {}, but is {}", name, least, count);
  return count;
}

/// `a - b cos(t) + c cos(2 t)`, over one turn.
class CosineWindow {
 public:
  CosineWindow(const Attributes& attributes, double a, double b, double c)
      : type_(output_type(attributes)), periodic_(attributes.flag("periodic", true)), a_(a), b_(b), c_(c) {}

  void infer(Inference& node) const {
    node.output(0) = Type::tensor(type_, Dims(1));
    node.set_shape(0, {count_from(node, 0, 0, "size")});
  }

  void run(const Args& args) const {
    Tensor& y = args.output(0);
    const auto period = static_cast<double>(periodic_ ? y.size() : y.size() - 1);
    args.workspace().parallel_ranges(y.size(), 100, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const double t = 2 * std::numbers::pi * static_cast<double>(i) / period;
        store_real(a_ + (c_ * std::cos(2 * t) - b_ * std::cos(t)), y, i);
      }
    });
  }

 private:
  ElementType type_;
  bool periodic_;
  double a_;
  double b_;
  double c_;
};

struct HannWindow : CosineWindow {
  explicit HannWindow(const Attributes& attributes) : CosineWindow(attributes, 0.5, 0.5, 0) {}
};

struct HammingWindow : CosineWindow {
  explicit HammingWindow(const Attributes& attributes)
      : CosineWindow(attributes, attributes.real("alpha", 0.54F), attributes.real("beta", 0.46F), 0) {}
};

struct BlackmanWindow : CosineWindow {
  explicit BlackmanWindow(const Attributes& attributes) : CosineWindow(attributes, 0.42, 0.5, 0.08) {}
};

struct MelWeightMatrix {
  enum Input { kFilters, kDftLength, kSampleRate, kLowest, kHighest };

  ElementType type;
  explicit MelWeightMatrix(const Attributes& attributes) : type(output_type(attributes)) {}

  void infer(Inference& node) const {
    node.output(0) = Type::tensor(type, Dims(2));
    node.set_shape(0, {count_from(node, kDftLength, 0, "dft_length") / 2 + 1,
                       count_from(node, kFilters, 0, "num_mel_bins")});
    count_from(node, kSampleRate, 1, "sample_rate");
  }

  void run(const Args& args) const {
    Tensor& y = args.output(0);
    const int64_t filters = y.shape()[1];
    const auto number = [&](int i) { return to_double(args.input(i)); };
    // The mel scale's constant factor cancels.
    const double lowest = std::log1p(number(kLowest) / 700);
    const double step = (std::log1p(number(kHighest) / 700) - lowest) / static_cast<double>(filters + 2);
    const auto bin_of = [&](int64_t corner) {
      const double hertz =
          corner == 0 ? number(kLowest) : 700 * std::expm1(lowest + step * static_cast<double>(corner));
      const double bin = std::floor((number(kDftLength) + 1) * hertz / number(kSampleRate));
      require(step >= 0 && bin >= 0 && bin < static_cast<double>(y.shape()[0]),
              "the band from {} to {} Hz does not lie within the spectrum", number(kLowest),
              number(kHighest));
      return static_cast<int64_t>(bin);
    };
    std::memset(y.raw_data(), 0, y.byte_size());
    for (int64_t filter = 0; filter < filters; ++filter) {
      const int64_t peak = bin_of(filter + 1);
      store_real(1, y, peak * filters + filter);
      for (const int64_t foot : {bin_of(filter), bin_of(filter + 2)}) {
        for (int64_t bin = std::min(foot, peak) + 1; bin < std::max(foot, peak); ++bin) {
          store_real(static_cast<double>(bin - foot) / static_cast<double>(peak - foot), y,
                     bin * filters + filter);
        }
      }
    }
  }
};

}  // namespace

SARDONYX_OP(onnx, HannWindow, HannWindow, .traits = kTakesHalves);
SARDONYX_OP(onnx, HammingWindow, HammingWindow, .traits = kTakesHalves);
SARDONYX_OP(onnx, BlackmanWindow, BlackmanWindow, .traits = kTakesHalves);
SARDONYX_OP(onnx, MelWeightMatrix, MelWeightMatrix, .inputs = {5, 5}, .traits = kTakesHalves);

}  // namespace sardonyx
