#pragma once

#include <algorithm>

#include "base/workspace.h"

namespace sardonyx::kernels {

/// An array of `outer x length x inner`, to be worked on along its middle axis. With an `inner` of 1 its
/// slices are rows; otherwise they are columns.
struct Slices {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

/// Neighbouring columns, few enough that a kernel can keep a float for each on its stack.
struct ColumnBlock {
  static constexpr int64_t kMostColumns = 512;

  /// Of the first element in the array.
  int64_t offset;
  /// Of the first column in an array of `outer x inner`.
  int64_t slice;
  int64_t columns;
  /// The thread's own.
  const Workspace& workspace;
};

/// Shares all columns among the threads. `element_cost` is roughly in cycles.
inline void for_column_blocks(const Slices& slices, double element_cost, Workspace& workspace,
                              FunctionRef<void(const ColumnBlock&)> body) {
  // Long columns come in narrower blocks, which stay in the cache from one pass to the next.
  int64_t width = slices.length > 64 ? ColumnBlock::kMostColumns / 4 : ColumnBlock::kMostColumns;
  const int64_t threads = std::min<int64_t>(
      workspace.threads(),
      workspace.task_count(element_cost * static_cast<double>(slices.outer * slices.length * slices.inner)));
  while (width > 32 && slices.outer * ceil_div(slices.inner, width) < threads) width /= 2;
  const int64_t blocks = ceil_div(slices.inner, width);
  const double cost =
      element_cost * static_cast<double>(slices.length * std::clamp<int64_t>(slices.inner, 8, width));
  workspace.parallel_ranges(
      slices.outer * blocks, static_cast<int64_t>(cost) + 20,
      [&](int64_t begin, int64_t end, Workspace& local) {
        for (int64_t item = begin; item < end; ++item) {
          const int64_t outer = item / blocks;
          const int64_t first = item % blocks * width;
          body({outer * slices.length * slices.inner + first, outer * slices.inner + first,
                std::min(width, slices.inner - first), local});
        }
      });
}

}  // namespace sardonyx::kernels
