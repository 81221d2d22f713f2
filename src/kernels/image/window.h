#pragma once

#include <vector>

#include "base/integers.h"

namespace sardonyx::kernels {

/// How a window slides along one axis: output `o` reads inputs `o * stride - pad_before + k * dilation`.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  /// The distance that the window spans.
  int64_t extent() const { return (kernel - 1) * dilation + 1; }
};

/// One entry for each spatial axis.
using Window = std::vector<WindowAxis>;

inline int64_t product_of(const Window& window, int64_t WindowAxis::* size) {
  int64_t product = 1;
  for (const WindowAxis& axis : window) product *= axis.*size;
  return product;
}

}  // namespace sardonyx::kernels
