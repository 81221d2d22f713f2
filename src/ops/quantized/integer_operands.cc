#include "ops/quantized/integer_operands.h"

namespace sardonyx::integer_product {

void infer_types(Inference& node) {
  const bool scaled = node.has_input(kDataScale);
  const bool quantized = node.has_input(kResultScale);
  node.set_type(0, quantized ? node.type(kResultZeroPoint)
                   : scaled  ? node.type(kDataScale)
                             : ElementType::kInt32);
  node.require_type(kData, kByteCodes);
  node.require_type(kWeights, kByteCodes);
  node.require_same_type(kData, kDataZeroPoint);
  node.require_same_type(kWeights, kWeightZeroPoint);
  require(scaled == node.has_input(kWeightScale), "only one of the two factors has a {}", "scale");
  require(scaled || !(quantized || node.has_input(kBias) || node.has_input(kResidual)), "the factors need {}",
          "scales");
  require(!quantized || !node.has_input(kResidual), "a quantised result cannot have a {}", "residual");
  for (const int i : {kDataScale, kWeightScale, kResidual, kResultScale}) {
    if (node.has_input(i)) node.require_type(i, kScales);
  }
  if (node.has_input(kBias)) node.require_type(kBias, Types<float, int32_t>{});
  if (quantized) node.require_type(kResultZeroPoint, kByteCodes);
  require_single(node, kResultScale);
  require_single(node, kResultZeroPoint);
}

void check_addends(const Inference& node, const Dim& channels, const Dims& result) {
  if (node.has_input(kBias)) unify(node.shape(kBias, 1)[0], channels, "the sizes of the bias and the result");
  if (!node.has_input(kResidual)) return;
  require(may_be_equal(node.shape(kResidual), result), "the residual has the shape {}, but the result {}",
          node.shape(kResidual), result);
}

kernels::IntegerOutput output_at(const Args& args, void* result, int64_t stride, int64_t column,
                                 int64_t element, const kernels::Activation& activation) {
  using Kind = kernels::IntegerOutput::Kind;
  const ElementType type = args.output(0).type();
  const Kind kind = type == ElementType::kInt32   ? Kind::kSums
                    : type == ElementType::kFloat ? Kind::kFloats
                                                  : Kind::kCodes;
  kernels::IntegerOutput output{kind, static_cast<std::byte*>(result) + element * size_of(type), stride};
  output.epilogue.activation = activation;
  if (args.has_input(kBias) && args.input(kBias).type() == ElementType::kInt32) {
    output.integer_bias = args.in<int32_t>(kBias) + column;
  } else if (args.has_input(kBias)) {
    output.epilogue.bias = args.in<float>(kBias) + column;
  }
  if (args.has_input(kResidual)) output.epilogue.residual = args.in<float>(kResidual) + element;
  if (kind == Kind::kCodes) output.quantization = read_quantization(args, kResultScale, type);
  return output;
}

const uint8_t* unsigned_codes(const Args& args, int i) {
  const Tensor& codes = args.input(i);
  if (codes.type() == ElementType::kUint8) return bytes_of(codes);
  auto* raised = args.workspace().scratch<uint8_t>(codes.size());
  kernels::flip_sign_bits(bytes_of(codes), raised, codes.size());
  return raised;
}

const uint8_t* unsigned_zero_points(const Args& args) {
  static constexpr uint8_t kZeros[] = {0, 0x80};
  if (args.has_input(kDataZeroPoint)) return unsigned_codes(args, kDataZeroPoint);
  return kZeros + (args.input(kData).type() == ElementType::kInt8 ? 1 : 0);
}

ConstantWeights::ConstantWeights(Preparation& preparation, int axis)
    : codes(preparation.unaligned_constant(kWeights)),
      zero_points(preparation.has_input(kWeightZeroPoint) ? preparation.unaligned_constant(kWeightZeroPoint)
                                                          : nullptr) {
  usable = codes != nullptr && codes->size() > 0 && codes->rank() >= 2 && kByteCodes.contains(codes->type());
  if (usable && preparation.has_input(kWeightZeroPoint)) {
    usable = zero_points != nullptr && zero_points->type() == codes->type() &&
             (zero_points->size() == 1 || (zero_points->size() == codes->shape()[axis] &&
                                           zero_points->shape().back() == zero_points->size()));
  }
}

}  // namespace sardonyx::integer_product
