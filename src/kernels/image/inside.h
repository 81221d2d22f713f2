#pragma once

#include <algorithm>

#include "base/integers.h"

namespace sardonyx::kernels {

/// Of the positions `start + i * step` for `i` below `limit`, those that lie in `0..size`.
struct Inside {
  Inside(int64_t start, int64_t step, int64_t limit, int64_t size)
      : end(std::min(ceil_div(std::max<int64_t>(size - start, 0), step), limit)),
        first(std::min(ceil_div(std::max<int64_t>(-start, 0), step), end)) {}

  int64_t count() const { return end - first; }

  int64_t end;
  int64_t first;
};

}  // namespace sardonyx::kernels
