#pragma once

#include "optimize/optimizer.h"

namespace sardonyx {

/// Makes the main graph's products and attention compute only the rows that the requested outputs need. If
/// the settings allow it, hidden states that are outputs become zeros at padding first.
void skip_unused_rows(Graph& graph, Optimizer& optimizer);

}  // namespace sardonyx
