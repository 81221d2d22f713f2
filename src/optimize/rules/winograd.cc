// Lets convolutions use Winograd's method, which takes fewer multiplications but is exact on nothing.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "optimize/rule.h"

namespace sardonyx {
namespace {

/// In a group. With fewer, the transforms cost more than they save.
constexpr int64_t kLeastChannels = 8;

/// Reads weights where they lie. On trained ones, each question is answered after a few of them.
class Filters {
 public:
  explicit Filters(const Tensor& weights)
      : bytes_(static_cast<const char*>(weights.raw_data())),
        size_(weights.size()),
        filter_size_(size_ / weights.shape()[0]),
        taps_(filter_size_ / weights.shape()[1]) {}

  int64_t taps() const { return taps_; }

  /// Whether one holds only whole numbers or short binary fractions, so that its sums can be exact.
  bool any_is_exact() const {
    constexpr float kFinestStep = 1.0F / 256;
    const auto is_exact = [](float w) { return std::trunc(w / kFinestStep) * kFinestStep == w; };
    for (int64_t end = filter_size_; end <= size_; end += filter_size_) {
      const int64_t first = skip_zeros(end - filter_size_, end);
      if (all_of(first, end, 1, is_exact) && !all_of(first, end, 1, is_zero)) return true;
    }
    return false;
  }

  /// Whether all of them leave out some pixel of the window, as causal ones do.
  bool are_masked() const {
    for (int64_t tap = 0; tap < taps_; ++tap) {
      if (all_of(tap, size_, taps_, is_zero)) return true;
    }
    return false;
  }

 private:
  static bool is_zero(float weight) { return weight == 0; }

  /// Passes over most of the zeros at the start, quickly: a pruned model has whole filters of them.
  int64_t skip_zeros(int64_t first, int64_t end) const {
    constexpr uint64_t kMagnitudes = 0x7FFF'FFFF'7FFF'FFFF;
    for (; first + 2 <= end; first += 2) {
      uint64_t pair = 0;
      std::memcpy(&pair, bytes_ + first * sizeof(float), sizeof pair);
      if ((pair & kMagnitudes) != 0) break;
    }
    return first;
  }

  bool all_of(int64_t first, int64_t end, int64_t step, bool (*test)(float)) const {
    for (int64_t i = first; i < end; i += step) {
      float weight = 0;
      std::memcpy(&weight, bytes_ + i * sizeof(float), sizeof(float));
      if (!test(weight)) return false;
    }
    return true;
  }

  const char* bytes_;
  int64_t size_;
  int64_t filter_size_;
  int64_t taps_;
};

}  // namespace

// The kernel's cost model has the last word.
SARDONYX_RULE(winograd_convolution, .needs = {kConvs}) {
  const Constant weights;
  const Term conv = op(kConvs, Var(), weights);
  return {
      "WinogradConvolution", Stage::kGather, conv, [=](Match& m) -> Replacement {
        const Node& node = m.root();
        const Tensor& values = *m[weights]->constant;
        const std::vector<int64_t>& strides = node.attributes.integers("strides");
        if (node.attributes.has("winograd")) return {};
        if (values.type() != ElementType::kFloat || values.size() == 0 || values.shape()[1] < kLeastChannels)
          return {};
        const Filters filters(values);
        if (filters.taps() == 1 || (!strides.empty() && std::ranges::count(strides, 1) == 0)) return {};
        if (filters.any_is_exact()) return Match::decline("sums of its weights can be exact");
        if (filters.are_masked()) return Match::decline("its weights mask a part of the window");
        return m.emit(short_name(*node.op), node.inputs,
                      Attributes(node.attributes).set("winograd", int64_t{1}));
      }};
}

}  // namespace sardonyx
