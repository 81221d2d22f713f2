#pragma once

#include "optimize/optimizer.h"

namespace sardonyx {

inline constexpr std::string_view kHalfLinear = "sardonyx.HalfLinear";

/// A reduced build may lack them, and then holds every weight as float.
bool has_half_products();

/// Whether the node is a product that packs a large matrix of floats, its input 1.
bool packs_float_matrix(const Node& node);

/// Makes a `kHalfLinear` of each product whose weights are halves, or are floats that halves hold exactly, as
/// those of a model that was trained or published in 16 bits are. The results keep their bits.
void use_half_products(Graph& graph, Optimizer& optimizer);

}  // namespace sardonyx
