#pragma once

#include "optimize/optimizer.h"

namespace sardonyx {

/// Makes each Gather whose table is also a product's weights, in any of the model's graphs, read from what
/// that product packs. Exporters write such a table twice, once transposed, so the values are compared.
void share_tied_embeddings(Graph& graph, Optimizer& optimizer);

}  // namespace sardonyx
