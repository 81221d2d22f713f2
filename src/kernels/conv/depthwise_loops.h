#pragma once

// The inner loops of depthwise.cc.

#include "base/integers.h"

namespace sardonyx::kernels {

/// With up to seven weights and one input, the sums of this many outputs fill 16 registers.
inline constexpr int kDepthwisePixels = 8;

struct DepthwiseBlock {
  /// A run is this many adjacent taps, and neighbouring outputs lie `run_stride` of its inputs apart.
  int64_t run_taps;
  int64_t run_stride;
  /// For each run of taps, the input pixels that the block's outputs see through it.
  const float* const* inputs;
  /// For each run, where its weights lie among those of a sweep.
  const int64_t* run_weights;
  int64_t runs;
  /// `[vector][sweep][tap][lane]`.
  const float* weights;
  int64_t sweeps;
  int64_t sweep_size;
  /// The lane that each lane's sum comes from between sweeps.
  const int32_t* rotation;
  int64_t pixels;
  /// Floats from one of those outputs to the next.
  int64_t pixel_stride;
  const float* bias;
  const float* residual;
  float* y;
  float low;
  float high;
};

/// Makes a block's channels `channel..end`.
using DepthwiseLoop = void (*)(const DepthwiseBlock&, int64_t channel, int64_t end);

struct DepthwiseLoops {
  int64_t lanes;
  /// For whole vectors. Null if there is none for such runs, but there is for single taps.
  DepthwiseLoop (*for_runs)(int64_t taps, int64_t stride);
  /// For less than a vector, and any runs.
  DepthwiseLoop rest;
  /// Copies a vector from `channel` on, of each of `count` pixels.
  void (*gather)(const float* const* pixels, int64_t count, int64_t channel, float* to);
};

const DepthwiseLoops& depthwise_loops();

}  // namespace sardonyx::kernels
