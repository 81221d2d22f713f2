// Stands in for this folder in a reduced build without attention.

#include "providers/cpu/rows/skipping.h"

namespace sardonyx {

void skip_unused_rows(Graph& /*graph*/, Optimizer& /*optimizer*/) {}

}  // namespace sardonyx
