#pragma once

#include <span>

#include "kernels/conv/conv.h"

namespace sardonyx::kernels {

/// One of several convolutions on two spatial axes, each of which feeds the next.
struct ChainLink {
  ConvShape shape;
  /// Its results must not depend on how the image is cut into rows.
  const ConvMethod* method;
  const float* weights;
  const float* bias;
  Activation activation;
};

/// Passes a few rows at a time through the whole chain, so that the images between its links never leave the
/// cache. The residual, which may be `y`, goes to the last link.
void convolve_chain(std::span<const ChainLink> links, const float* x, const float* residual, float* y,
                    Workspace& workspace);

inline constexpr size_t kLongestChain = 3;

}  // namespace sardonyx::kernels
