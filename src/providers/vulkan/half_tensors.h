#pragma once

#include "providers/provider.h"

namespace sardonyx::vulkan {

/// Makes the provider's nodes compute in float. With `half_storage`, the weights of products and
/// GroupQueryAttention's caches stay halves, which their shaders read where they lie. Other weights are
/// widened once, here.
void lower_halves(Graph& graph, const Provider& provider, Optimizer& optimizer, bool half_storage);

}  // namespace sardonyx::vulkan
