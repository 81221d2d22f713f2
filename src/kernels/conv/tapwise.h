#pragma once

// Convolution one tap at a time, each over only the outputs for which it lies inside the image. That skips
// the padding, which is most of the work under a wide dilation or on a very short signal.

#include "kernels/conv/conv.h"

namespace sardonyx::kernels {

/// The share of its products that are made, if this method pays; otherwise 1.
double share_of_taps_used(const ConvShape& shape);

/// The depth of `weights` runs over taps, then channels.
void convolve_tapwise(const ConvShape& shape, const float* x, const PackedMatrix& weights, float* y,
                      const Epilogue& epilogue, Workspace& workspace);

}  // namespace sardonyx::kernels
