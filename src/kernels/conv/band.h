#pragma once

#include <algorithm>

#include "kernels/image/window.h"

namespace sardonyx::kernels {

/// The outputs `first..end` of an axis, as an axis of their own whose input starts at `first_input`.
struct Band {
  Band(const WindowAxis& whole, int64_t first, int64_t end) : axis(whole) {
    const int64_t top = first * whole.stride - whole.pad_before;
    first_input = std::clamp<int64_t>(top, 0, whole.input);
    axis.input =
        std::clamp(top + (end - first - 1) * whole.stride + whole.extent(), first_input, whole.input) -
        first_input;
    axis.output = end - first;
    axis.pad_before = first_input - top;
  }

  WindowAxis axis;
  int64_t first_input;
};

}  // namespace sardonyx::kernels
