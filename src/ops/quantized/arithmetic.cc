// com.microsoft's sum and product of 8-bit tensors.

#include <algorithm>

#include "graph/op.h"
#include "kernels/vector/strided_copy.h"
#include "ops/quantized/codes.h"

namespace sardonyx {
namespace {

/// Each operand is followed by its scale and zero point; those of the result come last.
template <kernels::CodeOperation kOperation>
struct QuantizedArithmetic {
  static constexpr int kOperands[] = {0, 3};
  static constexpr int kResultScale = 6;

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
      kernels::combine_codes(kOperation, a + first, of_a, b + first, of_b,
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
