#pragma once

#include <utility>
#include <vector>

#include "base/workspace.h"
#include "kernels/image/window.h"

namespace sardonyx::kernels {

/// Which inputs each output of a pool reads. A row runs along the last spatial axis.
struct PoolTaps {
  /// The part of one window, along one axis, that lies inside the input.
  struct Span {
    int64_t first;
    int64_t count;
    /// The size that an average divides by.
    float divisor;
  };

  PoolTaps(const Window& window, bool count_padding, const Workspace& workspace);

  WindowAxis last;
  /// Pixels in one image.
  int64_t input_size;
  int64_t output_size;
  /// For each output position in a row, a range of input positions `last.dilation` apart.
  std::vector<Span> columns;
  /// For each output row, a range of `row_starts`.
  std::vector<Span> rows;
  /// The first pixels of input rows. Overlapping windows share them, so a tall kernel takes no more room.
  std::vector<int64_t> row_starts;
  int64_t most_rows_in_window = 0;
};

enum class Pooling { kMax, kAverage };

/// Pools `images` images whose pixels have `channels` elements; with channels first, each plane is an image.
/// The maximum passes over NaN.
void pool(Pooling pooling, const PoolTaps& taps, int64_t images, int64_t channels, const float* x, float* y,
          Workspace& workspace);

}  // namespace sardonyx::kernels
