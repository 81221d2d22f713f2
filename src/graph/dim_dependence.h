#pragma once

#include "graph/dim.h"

namespace sardonyx {

/// Whether `symbol` occurs in `size` at any depth. False if it is a number, or anything else but a symbol.
bool depends_on(const Dim& size, const Dim& symbol);

}  // namespace sardonyx
