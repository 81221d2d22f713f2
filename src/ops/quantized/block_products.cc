// com.microsoft's MatMulNBits, and what rewrites make of several of them.

#include "base/stop_checks.h"
#include "graph/op.h"
#include "ops/fused_activation.h"
#include "ops/quantized/block_matrix.h"
#include "ops/quantized/codes.h"

namespace sardonyx {
namespace {

double product_flops(const Args& args, int64_t columns) {
  return 2 * static_cast<double>(args.input(0).size()) * static_cast<double>(columns);
}

/// sardonyx.FusedMatMulNBits adds a residual and an activation.
class MatMulNBits {
 public:
  enum Input { kA, kCodes, kBlockScales, kZeroPoints, kBlockOfRow, kBias, kResidual };

  explicit MatMulNBits(const Attributes& attributes)
      : matrix_(attributes, attributes.integer("N"), kCodes),
        may_round_(attributes.integer("accuracy_level", 0) == 4),
        activation_(fused_activation(attributes)) {
    require(!attributes.flag("weight_prepacked"), "weights that are prepacked for {} are not supported",
            "CUDA");
  }

  void infer(Inference& node) const {
    if (node.has_input(kResidual)) node.require_type(kResidual, kScales);
    if (node.has_input(kBlockOfRow)) node.require_type(kBlockOfRow, Types<int32_t>{});
    matrix_.infer_product(node, kBias, 0);
    const Dims& shape = *node.output(0).shape;
    require(!node.has_input(kResidual) || may_be_equal(node.shape(kResidual), shape),
            "the residual must have the shape {}", shape);
    const int64_t depth = product(node.shape(kCodes)).number() == 0 ? 0 : matrix_.format().depth;
    require(!node.has_input(kBlockOfRow) || product(node.shape(kBlockOfRow)).number() >= depth,
            "g_idx must have {} elements", depth);
  }

  void prepare(Preparation& preparation) {
    if (!preparation.has_input(kBlockOfRow)) matrix_.prepare(preparation);
  }

  void run(const Args& args) const {
    const kernels::BlockFormat& format = matrix_.format();
    const int64_t rows = args.output(0).size() / format.columns;
    const kernels::Epilogue epilogue{args.optional_in<float>(kBias), args.optional_in<float>(kResidual),
                                     activation_};
    if (args.has_input(kBlockOfRow) && args.input(kCodes).size() > 0) {
      return kernels::gemm(rows, args.in<float>(kA), format.depth, dequantize_scattered(args),
                           args.out<float>(0), format.columns, epilogue, args.workspace());
    }
    kernels::int4_gemm(rows, args.in<float>(kA), matrix_.packed(args), args.out<float>(0), epilogue,
                       may_round_, args.workspace());
  }

  double flops(const Args& args) const { return product_flops(args, matrix_.format().columns); }

 private:
  /// For the deprecated g_idx, which names the block of each row.
  kernels::PackedMatrix dequantize_scattered(const Args& args) const {
    const kernels::BlockWeights weights = matrix_.unpacked(args);
    const kernels::BlockFormat& format = matrix_.format();
    const int64_t blocks = format.blocks();
    const auto* block_of_row = args.in<int32_t>(kBlockOfRow);
    Workspace& workspace = args.workspace();
    auto* values = workspace.scratch<float>(format.depth * format.columns);
    StopChecks checks(workspace);
    for (int64_t k = 0; k < format.depth; ++k) {
      checks.count(30 * format.columns);
      require(block_of_row[k] >= 0 && block_of_row[k] < blocks, "g_idx holds {}, but there are {} blocks",
              block_of_row[k], int64_t{blocks});
      for (int64_t column = 0; column < format.columns; ++column) {
        const int64_t block = column * blocks + block_of_row[k];
        const float zero_point = weights.zero_points != nullptr ? weights.zero_points[block]
                                                                : static_cast<float>(1 << (format.bits - 1));
        const int code = code_at(weights.codes, column * blocks * format.block_size + k, format.bits);
        values[k * format.columns + column] = (static_cast<float>(code) - zero_point) * weights.scales[block];
      }
    }
    return kernels::pack_matrix({values, format.columns}, format.depth, format.columns,
                                workspace.scratch<float>(kernels::packed_size(format.depth, format.columns)),
                                workspace);
  }

  BlockMatrix matrix_;
  bool may_round_;
  kernels::Activation activation_;
};

/// Products of input 0, which is rounded to int8 once. Each has its `N`, four inputs (codes, scales, zero
/// points and bias) and an output. With an `activation` there are two and one output: the first is the
/// second's gate.
class JointMatMulNBits {
 public:
  explicit JointMatMulNBits(const Attributes& attributes)
      : is_gated_(attributes.has("activation")), activation_(fused_activation(attributes)) {
    const std::vector<int64_t>& columns = attributes.integers("N");
    require(!is_gated_ || (columns.size() == 2 && columns[0] == columns[1]),
            "with an activation, N must hold one size twice, but is {}", columns);
    for (int i = 0; i < std::ssize(columns); ++i) matrices_.emplace_back(attributes, columns[i], codes_of(i));
  }

  void infer(Inference& node) const {
    require(node.output_count() == count() - first_stored(), "it must have {} outputs",
            count() - first_stored());
    for (int i = 0; i < count(); ++i) {
      matrices_[i].infer_product(node, bias_of(i), is_gated_ ? 0 : i);
      require(product(node.shape(codes_of(i))).number() > 0, "input {} must not be empty", codes_of(i));
    }
  }

  void prepare(Preparation& preparation) {
    for (BlockMatrix& matrix : matrices_) matrix.prepare(preparation);
  }

  void run(const Args& args) const {
    const std::span projections(args.workspace().scratch<kernels::Projection>(args.output_count()),
                                args.output_count());
    for (int i = first_stored(); i < count(); ++i) {
      const int output = i - first_stored();
      projections[output] = {
          matrices_[i].packed(args),
          {args.out<float>(output), matrices_[i].format().columns, {args.optional_in<float>(bias_of(i))}}};
    }
    if (is_gated_) {
      projections[0].gate = matrices_[0].packed(args);
      projections[0].gate_epilogue = {args.optional_in<float>(bias_of(0)), nullptr, activation_};
    }
    kernels::project_rounded(args.input(0).size() / matrices_[0].format().depth, args.in<float>(0),
                             projections, args.workspace());
  }

  double flops(const Args& args) const {
    double sum = 0;
    for (const BlockMatrix& matrix : matrices_) sum += product_flops(args, matrix.format().columns);
    return sum;
  }

 private:
  static int codes_of(int product) { return 1 + 4 * product; }
  static int bias_of(int product) { return codes_of(product) + 3; }
  int count() const { return static_cast<int>(matrices_.size()); }
  int first_stored() const { return is_gated_ ? 1 : 0; }

  bool is_gated_;
  kernels::Activation activation_;
  std::vector<BlockMatrix> matrices_;
};

}  // namespace

SARDONYX_OP(microsoft, MatMulNBits, MatMulNBits, .inputs = {3, 6});
SARDONYX_OP(sardonyx, FusedMatMulNBits, MatMulNBits, .inputs = {3, 7});
SARDONYX_OP(sardonyx, JointMatMulNBits, JointMatMulNBits, .inputs = {3, kVariadic},
            .outputs = {1, kVariadic});

}  // namespace sardonyx
