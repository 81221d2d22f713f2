// Linear and GatherColumns on weights that are held in 16 bits. Only the CPU's lowering makes them.

#include "graph/op.h"
#include "kernels/gemm/half_gemm.h"
#include "ops/matrix/linear.h"

namespace sardonyx {
namespace {

/// The input has the type `held_as`, or is floats of that type's values.
struct HalfWeights {
  static constexpr bool kAreHalves = true;
  bool transposed;
  ElementType held_as;
  kernels::PackedHalves packed;

  explicit HalfWeights(const Attributes& attributes)
      : transposed(attributes.flag("transB")), held_as(attributes.element_type("held_as")) {
    require(is_half(held_as), "held_as must be float16 or bfloat16");
  }

  kernels::HalfFormat format_of(const Tensor& matrix) const {
    require(matrix.type() == held_as || matrix.type() == ElementType::kFloat,
            "{} weights cannot be held as {}", matrix.type(), held_as);
    return {matrix.shape()[transposed ? 1 : 0], matrix.shape()[transposed ? 0 : 1],
            held_as == ElementType::kBfloat16};
  }

  kernels::PackedHalves pack(const Tensor& matrix, uint16_t* to, Workspace& workspace) const {
    return kernels::pack_halves(format_of(matrix), {matrix.raw_data(), matrix.type() != held_as, transposed},
                                to, workspace);
  }

  void prepare(Preparation& preparation, int i) {
    const Tensor* matrix = preparation.unaligned_constant(i);
    if (matrix == nullptr) return;
    const kernels::HalfFormat format = format_of(*matrix);
    packed = {format, preparation.packed<uint16_t>(
                          {{i}, "half panels", {transposed ? 1 : 0, static_cast<int64_t>(held_as)}},
                          kernels::packed_size(format.depth, format.columns),
                          [&](uint16_t* to, Workspace& workspace) { pack(*matrix, to, workspace); })};
  }

  kernels::PackedHalves of(const Args& args, int i) const {
    if (packed.data != nullptr) return packed;
    const kernels::HalfFormat format = format_of(args.input(i));
    return pack(args.input(i),
                args.workspace().scratch<uint16_t>(kernels::packed_size(format.depth, format.columns)),
                args.workspace());
  }
};

}  // namespace

SARDONYX_OP(sardonyx, HalfLinear, Linear<HalfWeights>, .inputs = {2, 4}, .traits = kTakesHalves,
            .overwritable_input = 3);
SARDONYX_OP(sardonyx, GatherHalfColumns, GatherColumns<HalfWeights>, .inputs = {2, 2},
            .traits = kTakesHalves);

}  // namespace sardonyx
