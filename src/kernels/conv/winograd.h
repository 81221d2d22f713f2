#pragma once

#include <vector>

#include "kernels/conv/conv.h"

namespace sardonyx::kernels {

struct WinogradOption {
  const ConvMethod* method;
  /// Elements of a transformed tile; each takes one matrix product.
  int64_t points;
  int64_t tiles;
};

/// The forms of Winograd's minimal filtering that fit this convolution.
std::vector<WinogradOption> winograd_options(const ConvShape& shape);

}  // namespace sardonyx::kernels
