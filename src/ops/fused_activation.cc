#include "ops/fused_activation.h"

namespace sardonyx {

kernels::Activation fused_activation(const Attributes& attributes) {
  using Kind = kernels::Activation::Kind;
  if (attributes.text("activation", "") == "Relu") return kernels::Activation::relu();
  const Kind kind = attributes.choice("activation",
                                      {"Identity", "Clip", "LeakyRelu", "HardSigmoid", "HardSwish", "Sigmoid",
                                       "Tanh", "Swish", "Gelu", "FastGelu", "Mish"},
                                      Kind::kIdentity);
  const std::vector<float>& params = attributes.reals("activation_params");
  const bool takes_two = kind == Kind::kClip || kind == Kind::kHardSigmoid || kind == Kind::kHardSwish;
  const size_t count = takes_two ? 2 : kind == Kind::kLeakyRelu || kind == Kind::kSwish ? 1 : 0;
  require(params.size() >= count, "this activation takes {} activation_params, but has {}", count,
          params.size());
  return {kind, count > 0 ? params[0] : 0, count > 1 ? params[1] : 0};
}

}  // namespace sardonyx
