#pragma once

namespace sardonyx::integer_product {

/// The inputs of sardonyx.IntegerMatMul and sardonyx.IntegerConv, which all 8-bit products become.
/// MatMulInteger and ConvInteger have the first four.
///
/// The result is the int32 sums; with both scales, `activation(sums * scales + bias + residual)`; and with
/// the last two inputs, that quantised. An int32 bias is added to the sums instead.
enum Input {
  kData,
  kWeights,
  kDataZeroPoint,
  kWeightZeroPoint,
  kDataScale,
  kWeightScale,
  kBias,
  kResidual,
  kResultScale,
  kResultZeroPoint,
  kInputCount,
};

}  // namespace sardonyx::integer_product
