#pragma once

#include "graph/attributes.h"
#include "kernels/vector/activation.h"

namespace sardonyx {

/// Reads what a fusion left in `activation` (an operator's name) and `activation_params`, as in
/// com.microsoft's FusedConv. optimize/rules/epilogues.cc writes them.
kernels::Activation fused_activation(const Attributes& attributes);

}  // namespace sardonyx
