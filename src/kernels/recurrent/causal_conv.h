#pragma once

// A depthwise convolution along time, whose state is the inputs that the next tokens will still see.

#include <span>

#include "kernels/recurrent/token_run.h"

namespace sardonyx::kernels {

struct CausalConv {
  int64_t channels;
  int64_t taps;
  int64_t dilation;
  /// `channels x taps`, the oldest tap first.
  const float* weights;
  /// One for each channel, or null.
  const float* bias;
  Activation activation;
  /// Whether each run is `tokens x channels`, and not the transpose; and the same for its state.
  bool tokens_are_rows;
  bool state_has_rows;

  int64_t history() const { return (taps - 1) * dilation; }
};

void convolve_causally(const CausalConv& conv, std::span<const TokenRun> runs, const float* x, float* y,
                       Workspace& workspace);

}  // namespace sardonyx::kernels
