// Linear with fewer multiplications: see kernels/gemm/paired_gemm.h. Only the CPU's lowering makes it.

#include "graph/op.h"
#include "kernels/gemm/paired_gemm.h"
#include "ops/matrix/linear.h"

namespace sardonyx {
namespace {

struct PairedWeights {
  static constexpr bool kAreHalves = false;
  bool transposed;
  kernels::PairedMatrix packed;

  explicit PairedWeights(const Attributes& attributes) : transposed(attributes.flag("transB")) {}

  int64_t depth(const Tensor& matrix) const { return matrix.shape()[transposed ? 1 : 0]; }
  int64_t columns(const Tensor& matrix) const { return matrix.shape()[transposed ? 0 : 1]; }
  int64_t packed_size(const Tensor& matrix) const {
    return kernels::paired_size(depth(matrix), columns(matrix));
  }

  kernels::PairedMatrix pack(const Tensor& matrix, float* to, Workspace& workspace) const {
    const kernels::Matrix<float> stored{matrix.data<float>(), matrix.shape()[1]};
    return kernels::pack_paired(transposed ? stored.transposed() : stored, depth(matrix), columns(matrix), to,
                                workspace);
  }

  void prepare(Preparation& preparation, int i) {
    const Tensor* matrix = preparation.unaligned_constant(i);
    if (matrix == nullptr) return;
    const auto fill = [&](float* to, Workspace& workspace) { pack(*matrix, to, workspace); };
    packed = {
        preparation.packed<float>({{i}, "paired panels", {transposed ? 1 : 0}}, packed_size(*matrix), fill),
        depth(*matrix), columns(*matrix)};
  }

  kernels::PairedMatrix of(const Args& args, int i) const {
    if (packed.data != nullptr) return packed;
    return pack(args.input(i), args.workspace().scratch<float>(packed_size(args.input(i))), args.workspace());
  }
};

}  // namespace

SARDONYX_OP(sardonyx, PairedLinear, Linear<PairedWeights>, .inputs = {2, 4}, .overwritable_input = 3);

}  // namespace sardonyx
