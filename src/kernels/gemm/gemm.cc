// Cuts a matrix product into tasks for the threads, and each task into strips that fit the caches.

#include "kernels/gemm/gemm.h"

#include <algorithm>
#include <array>

#include "kernels/gemm/gemm_rows.h"
#include "kernels/gemm/gemm_tile.h"

namespace sardonyx::kernels {
namespace {

// In floats, for a level-2 cache of 512 KB or more.
constexpr int64_t kLargestPanel = 16 << 10;
constexpr int64_t kLargestRowBlock = 64 << 10;
// Weights up to this size stay in the cache by themselves, so few rows are taken at a time and results are
// written nearly in order.
constexpr int64_t kResidentWeights = 48 << 10;
constexpr int64_t kRowsBesideResidentWeights = 4 * kTileRows;
constexpr int64_t kMostBlockRows = 44 * kTileRows;

/// The start of part `i` when `count` items are cut into `parts` at multiples of `unit`.
int64_t cut(int64_t count, int64_t unit, int64_t parts, int64_t i) {
  return std::min(ceil_div(count, unit) * i / parts * unit, count);
}

class Product {
 public:
  Product(const GatheredRows& a, const PackedMatrix& b, float* c, int64_t c_stride, const Epilogue& epilogue)
      : a_(a),
        b_(b),
        c_(c),
        c_stride_(c_stride),
        epilogue_(epilogue),
        width_(panel_width()),
        segments_(std::ssize(a.segment_offsets)),
        segment_length_(b.depth / segments_) {
    // How the depth is cut decides the order of each sum, so it depends on the depth alone.
    const int64_t parts = ceil_div(b.depth * width_, kLargestPanel);
    depth_parts_ = std::max<int64_t>(segments_ > 1 ? std::min(parts, segments_) : parts, 1);
  }

  void run(Workspace& workspace) const {
    // With few rows the time goes into reading the weights, and with few columns into idle lanes.
    const double cycles = static_cast<double>(std::max<int64_t>(a_.count, 4)) *
                          static_cast<double>(std::max<int64_t>(b_.columns, 8)) *
                          static_cast<double>(b_.depth + 8) / 16;
    // With little depth it goes into writing the result, whose pages may be new.
    constexpr int64_t kMostResultsInTask = 1 << 20;
    const int64_t tasks = std::max(workspace.task_count(cycles), a_.count * b_.columns / kMostResultsInTask);
    if (tasks == 1) return run_part(0, a_.count, 0, b_.columns);

    // Each thread reads all of the side that is not cut, so that should be the smaller.
    constexpr int64_t kLeastRows = 4 * kTileRows;
    const int64_t column_unit = a_.count <= 2 ? std::max<int64_t>(64, 2 * width_) : width_;
    const int64_t most_row_parts = std::max<int64_t>(a_.count / kLeastRows, 1);
    const int64_t most_column_parts = ceil_div(b_.columns, column_unit);
    int64_t row_parts = std::min(tasks, most_row_parts);
    int64_t column_parts = std::min(tasks, most_column_parts);
    if (a_.count > b_.columns) {
      column_parts = std::min(tasks / row_parts, most_column_parts);
    } else {
      row_parts = std::min(tasks / column_parts, most_row_parts);
    }
    workspace.parallel_for(row_parts * column_parts, [&](int64_t task, Workspace&) {
      const int64_t i = task / column_parts;
      const int64_t j = task % column_parts;
      run_part(cut(a_.count, kTileRows, row_parts, i), cut(a_.count, kTileRows, row_parts, i + 1),
               cut(b_.columns, column_unit, column_parts, j),
               cut(b_.columns, column_unit, column_parts, j + 1));
    });
  }

 private:
  void run_part(int64_t first_row, int64_t end_row, int64_t first_column, int64_t end_column) const {
    const int64_t columns = end_column - first_column;
    const int64_t rows = end_row - first_row;
    // The segments of neighbouring rows overlap, so a block takes less room than its rows' lengths suggest.
    const int64_t row_footprint = std::max<int64_t>(std::min(b_.depth / depth_parts_, segment_length_), 1);
    const int64_t block_rows = columns * b_.depth <= kResidentWeights
                                   ? kRowsBesideResidentWeights
                                   : std::clamp(kLargestRowBlock / row_footprint / kTileRows * kTileRows,
                                                8 * kTileRows, kMostBlockRows);
    const int64_t blocks = ceil_div(rows, block_rows);
    const float* panels = b_.data + first_column / width_ * b_.panel_stride;
    const float* after_panels = panels + ceil_div(columns, width_) * b_.panel_stride;

    std::array<const float*, kMostBlockRows> row_starts;
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t row = first_row + cut(rows, kTileRows, blocks, block);
      const int64_t count = first_row + cut(rows, kTileRows, blocks, block + 1) - row;
      a_.locate(row, count, row_starts.data());
      const int64_t offset = row * c_stride_ + first_column;
      for (int64_t part = 0; part < depth_parts_; ++part) {
        const bool is_first = part == 0;
        const bool is_last = part + 1 == depth_parts_;
        const int64_t start = depth_start(part);
        const int64_t length = depth_start(part + 1) - start;
        const int64_t single_offset = a_.segment_offsets[0] + start;
        multiply_strip({
            .row_starts = row_starts.data(),
            .rows = count,
            .segment_offsets =
                segments_ == 1 ? &single_offset : &a_.segment_offsets[segments_ * part / depth_parts_],
            .segments =
                segments_ == 1 ? 1 : segments_ * (part + 1) / depth_parts_ - segments_ * part / depth_parts_,
            .segment_length = segments_ == 1 ? length : segment_length_,
            .b = panels + start * width_,
            .panel_stride = b_.panel_stride,
            .columns = columns,
            // Weights are packed in order of use, so what follows the last panel is wanted next.
            .next_b = !is_last             ? panels + (start + length) * width_
                      : block + 1 < blocks ? panels
                                           : after_panels,
            .c = c_ + offset,
            .c_stride = c_stride_,
            .bias = is_first && epilogue_.bias != nullptr ? epilogue_.bias + first_column : nullptr,
            // The residual may be the result itself, so it goes in before that is first written.
            .addend = !is_first                       ? c_ + offset
                      : epilogue_.residual != nullptr ? epilogue_.residual + offset
                                                      : nullptr,
            .activation = is_last ? epilogue_.activation : Activation{},
        });
      }
    }
  }

  int64_t depth_start(int64_t part) const {
    return segments_ == 1 ? cut(b_.depth, 16, depth_parts_, part)
                          : segments_ * part / depth_parts_ * segment_length_;
  }

  const GatheredRows& a_;
  const PackedMatrix& b_;
  float* c_;
  int64_t c_stride_;
  const Epilogue& epilogue_;
  int64_t width_;
  int64_t segments_;
  int64_t segment_length_;
  int64_t depth_parts_;
};

}  // namespace

void gemm(const GatheredRows& a, const PackedMatrix& b, float* c, int64_t c_stride, const Epilogue& epilogue,
          Workspace& workspace) {
  if (a.count > 0 && b.columns > 0) Product(a, b, c, c_stride, epilogue).run(workspace);
}

void gemm(int64_t rows, const float* a, int64_t a_stride, const PackedMatrix& b, float* c, int64_t c_stride,
          const Epilogue& epilogue, Workspace& workspace) {
  const auto locate = [&](int64_t first, int64_t count, const float** starts) {
    for (int64_t i = 0; i < count; ++i) starts[i] = a + (first + i) * a_stride;
  };
  constexpr int64_t kOneSegment[] = {0};
  gemm({rows, locate, kOneSegment}, b, c, c_stride, epilogue, workspace);
}

}  // namespace sardonyx::kernels
