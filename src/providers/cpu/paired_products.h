#pragma once

#include "optimize/optimizer.h"

namespace sardonyx {

/// Makes a `sardonyx.PairedLinear` of each product or pointwise convolution with large float weights, where
/// this processor gains by it.
void use_paired_products(Graph& graph, Optimizer& optimizer);

}  // namespace sardonyx
