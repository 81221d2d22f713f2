// com.microsoft's sum and product of 8-bit tensors.

#include <algorithm>
#include <array>
#include <numeric>

#include "graph/op.h"
#include "kernels/vector/strided_copy.h"
#include "ops/quantized/codes.h"

namespace sardonyx {
namespace {

/// Whether the quicker sum gives the same code for every pair of codes, as it does for most scales.
bool adds_directly(const kernels::Quantization& of_a, const kernels::Quantization& of_b,
                   const kernels::Quantization& of_y) {
  using enum kernels::CodeOperation;
  std::array<uint8_t, 256> a{}, b{}, exact{}, direct{};
  std::iota(b.begin(), b.end(), uint8_t{0});
  return std::ranges::all_of(b, [&](uint8_t code) {
    a.fill(code);
    kernels::combine_codes(kAdd, a.data(), of_a, b.data(), of_b, exact.data(), of_y, std::ssize(b));
    kernels::combine_codes(kAddDirectly, a.data(), of_a, b.data(), of_b, direct.data(), of_y, std::ssize(b));
    return exact == direct;
  });
}

/// Each operand is followed by its scale and zero point; those of the result come last.
template <kernels::CodeOperation kOperation>
struct QuantizedArithmetic {
  static constexpr int kOperands[] = {0, 3};
  static constexpr int kResultScale = 6;

  kernels::CodeOperation operation = kOperation;

  void infer(Inference& node) const {
    node.require_type(0, kByteCodes);
    node.require_same_type(0, kOperands[1]);
    for (const int scale : {1, 4, kResultScale}) {
      node.require_type(scale, kScales);
      node.require_same_type(0, scale + 1);
      require_single(node, scale);
      require_single(node, scale + 1);
    }
    node.set_shape(0, broadcast(node.shape(kOperands[0]), node.shape(kOperands[1])));
  }

  void prepare(Preparation& preparation) {
    if (kOperation != kernels::CodeOperation::kAdd) return;
    const ElementType type = preparation.input(0).element;
    std::vector<kernels::Quantization> of;
    for (const int i : {1, 4, kResultScale}) {
      const Tensor* scale = preparation.constant(i);
      const Tensor* zero_point = preparation.has_input(i + 1) ? preparation.constant(i + 1) : nullptr;
      if (scale == nullptr || scale->type() != ElementType::kFloat ||
          (preparation.has_input(i + 1) && zero_point == nullptr))
        return;
      of.push_back(read_quantization(*scale, zero_point, type));
    }
    if (kByteCodes.contains(type) && adds_directly(of[0], of[1], of[2]))
      operation = kernels::CodeOperation::kAddDirectly;
  }

  struct Plan {
    kernels::StridedCopy broadcasts[2];
  };

  Plan bind(const Args& args) const {
    const Tensor& y = args.output(0);
    Plan plan;
    for (int i = 0; i < 2; ++i) {
      const Tensor& x = args.input(kOperands[i]);
      if (x.size() == y.size()) continue;
      plan.broadcasts[i] = {1, y.shape(), broadcast_strides(x.shape(), y.shape()), strides_of(y.shape())};
    }
    return plan;
  }

  void run(const Plan& plan, const Args& args) const {
    constexpr int64_t kChunk = 1024;
    Tensor& y = args.output(0);
    const auto codes = [&](int i) -> const uint8_t* {
      const Tensor& x = args.input(kOperands[i]);
      if (x.size() == y.size()) return bytes_of(x);
      auto* whole = args.workspace().scratch<uint8_t>(y.size());
      plan.broadcasts[i].run(x.raw_data(), whole, args.workspace());
      return whole;
    };
    const uint8_t* a = codes(0);
    const uint8_t* b = codes(1);
    const auto of_a = read_quantization(args, kOperands[0] + 1, y.type());
    const auto of_b = read_quantization(args, kOperands[1] + 1, y.type());
    const auto of_y = read_quantization(args, kResultScale, y.type());
    args.workspace().parallel_ranges(ceil_div(y.size(), kChunk), kChunk / 2, [&](int64_t begin, int64_t end) {
      const int64_t first = begin * kChunk;
      kernels::combine_codes(operation, a + first, of_a, b + first, of_b,
                             static_cast<uint8_t*>(y.raw_data()) + first, of_y,
                             std::min(end * kChunk, y.size()) - first);
    });
  }
};

using QLinearAdd = QuantizedArithmetic<kernels::CodeOperation::kAdd>;
using QLinearMul = QuantizedArithmetic<kernels::CodeOperation::kMultiply>;

}  // namespace

SARDONYX_OP(microsoft, QLinearAdd, QLinearAdd, .inputs = {2, 8}, .overwritable_input = 0);
SARDONYX_OP(microsoft, QLinearMul, QLinearMul, .inputs = {2, 8}, .overwritable_input = 0);

}  // namespace sardonyx
