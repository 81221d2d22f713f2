#pragma once

#include <algorithm>
#include <array>

#include "kernels/image/inside.h"
#include "kernels/image/window.h"

namespace sardonyx::kernels {

/// A window of up to three axes, filled up to three: through the slices, down the rows, and across them.
using Volume = std::array<WindowAxis, 3>;

inline bool fits_volume(const Window& window) { return window.size() <= std::tuple_size_v<Volume>; }

inline Volume as_volume(const Window& window) {
  Volume volume;
  std::ranges::copy_backward(window, volume.end());
  return volume;
}

/// The same without the axes of one pixel, so that a signal that stands upright has one long row too.
inline Volume squeezed(const Window& window) {
  Volume volume;
  size_t free = volume.size();
  for (size_t i = window.size(); i-- > 0;) {
    const WindowAxis& axis = window[i];
    if (axis.input != 1 || axis.output != 1 || axis.kernel != 1 || axis.pad_before != 0)
      volume[--free] = axis;
  }
  return volume;
}

}  // namespace sardonyx::kernels
