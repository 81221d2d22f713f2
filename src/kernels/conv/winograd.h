#pragma once

#include <vector>

#include "kernels/conv/conv.h"

namespace sardonyx::kernels {

struct WinogradOption {
  const ConvMethod* method;
  /// Elements of a transformed tile; each takes one matrix product.
  int64_t points;
  /// The pieces that the kernel is cut into. Each adds its channels to the products' depth.
  int64_t parts;
  int64_t tiles;
};

/// The forms of Winograd's minimal filtering that fit a convolution with channels and up to three spatial
/// axes.
std::vector<WinogradOption> winograd_options(const ConvShape& shape);

}  // namespace sardonyx::kernels
