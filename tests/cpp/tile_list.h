#pragma once

#include <vector>

#include "kernels/gemm/tile.h"

namespace sardonyx::kernels {

/// Every row of the table that this build and machine can run.
std::vector<Tile> runnable_tiles(CpuFeatures features = machine_features());

}  // namespace sardonyx::kernels
