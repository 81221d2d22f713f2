// Weights that are quantised in blocks. Their codes stay packed on the device.

#include "ops/quantized/block_matrix.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/products.h"

namespace sardonyx::vulkan {
namespace {

std::optional<DeviceTensor> zero_points_in(const Step& step, int input) {
  return step.args().has_input(input) ? std::optional(step.packed_input(input)) : std::nullopt;
}

namespace matmul {

enum Input { kRows, kCodes, kScales, kZeroPoints, kBlockOfRow, kBias };

/// Of input 0 with the codes, scales and zero points from input `first` on. The rows stay floats at every
/// `accuracy_level`.
void multiply_blocks(const Step& step, int first, const Shape& shape, const Epilogue& epilogue) {
  const DeviceTensor codes = step.packed_input(first);
  // Empty weights stand for a projection that is left out.
  const int64_t depth = codes.size() == 0 ? 0 : step.attributes().integer("K");
  const Blocks blocks{step.attributes().integer("block_size"), read_bits(step.attributes()),
                      step.input(first + 1), zero_points_in(step, first + 2)};
  multiply(step,
           {.sizes = {1, product(shape, 0, shape.size() - 1), shape.back(), depth},
            .left = step.input(kRows),
            .right = codes,
            .transposes_right = true,
            .blocks = blocks},
           epilogue);
}

void record(const Step& step) {
  const Shape shape = step.output().shape;
  multiply_blocks(step, kCodes, shape, Epilogue(step, shape, shape.size() - 1, kBias));
}

/// Each product has four inputs, the last its bias. With an activation, the first is the gate of the second.
void record_joint(const Step& step) {
  const bool is_gated = step.attributes().has("activation");
  std::vector<DeviceTensor> results;
  for (int i = 0; i < std::ssize(step.attributes().integers("N")); ++i) {
    const DeviceTensor y =
        is_gated ? step.temporary(ElementType::kFloat, step.output().shape) : step.output(i);
    const int first = 1 + 4 * i;
    multiply_blocks(
        step, first, y.shape,
        Epilogue(step, y, step.optional_input(first + 3), i == 0 ? activation_of(step) : kNoActivation));
    results.push_back(y);
  }
  if (is_gated) apply(step, {code::kMul}, {results[0], results[1]}, step.output());
}

Objection object(const Node& node) {
  if (node.input(kBlockOfRow) != nullptr) return "its shader does not take g_idx";
  return std::nullopt;
}

}  // namespace matmul

namespace gather {

enum Input { kTable, kIndices, kScales, kZeroPoints };

void record(const Step& step) {
  const Attributes& attributes = step.attributes();
  const DeviceTensor table = step.packed_input(kTable);
  const DeviceTensor indices = step.input(kIndices);
  const DeviceTensor scales = step.input(kScales);
  const DeviceTensor y = step.output();
  const bool holds_bytes = table.type == ElementType::kUint8;
  const int bits = holds_bytes ? read_bits(attributes) : 4;
  const int64_t codes_per_element = holds_bytes ? 8 / bits : 1;
  Shape shape = table.shape;
  shape.back() *= codes_per_element;
  const Words::Word every_position_fits(element_count(shape));
  const AxisView gathered = view_around(shape, attributes.integer("gather_axis", 0));
  const AxisView quantized = view_around(shape, attributes.integer("quantize_axis", 1));
  const std::optional<DeviceTensor> zero_points = zero_points_in(step, kZeroPoints);
  step.dispatch({shaders::gather_codes,
                 {},
                 {y.size(), indices.size(), gathered.length, gathered.inner, quantized.length,
                  quantized.inner, attributes.integer("block_size", 128), scales.shape.back(),
                  round_up(scales.shape.back(), codes_per_element), zero_points.has_value(),
                  holds_bytes ? 1 << (bits - 1) : 0, table.type == ElementType::kInt4, bits,
                  8 / codes_per_element, indices.type},
                 {table.buffer, indices.buffer, scales.buffer, zero_points.value_or(table).buffer},
                 {y.buffer},
                 groups_for(y.size())});
}

Objection object(const Node& node) {
  const ElementType type = node.inputs[kTable]->type.element;
  if (is_float(type)) return format("its shader does not read a table of {}", type);
  return std::nullopt;
}

}  // namespace gather

constexpr Operator kOperators[] = {
    {.name = "microsoft.GatherBlockQuantized",
     .record = gather::record,
     .object = gather::object,
     .reads_nibbles = true},
    {"microsoft.MatMulNBits", matmul::record, matmul::object},
    {"sardonyx.JointMatMulNBits", matmul::record_joint},
    {"sardonyx.FusedMatMulNBits", matmul::record, matmul::object},
};

}  // namespace

std::span<const Operator> block_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
