#pragma once

// One step of a recurrent cell with the usual activations, for one sequence. `input` and `recurrent` are the
// projections of the input and of the hidden state: `size` floats for each gate, in ONNX's order.

#include "base/integers.h"

namespace sardonyx::kernels {

void lstm_step(const float* input, const float* recurrent, float* cell, float* hidden, int64_t size);

/// `out = reset gate * hidden`, for a GRU that resets before it projects. Reads the first two gates only.
void gru_reset(const float* input, const float* recurrent, const float* hidden, float* out, int64_t size);

/// `resets` applies the reset gate to the last gate of `recurrent`.
void gru_step(const float* input, const float* recurrent, bool resets, float* hidden, int64_t size);

}  // namespace sardonyx::kernels
