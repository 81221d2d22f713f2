#include "kernels/conv/chain.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/conv/band.h"

namespace sardonyx::kernels {
namespace {

// In floats: what the rows in flight may take of a level-2 cache.
constexpr int64_t kRowsInFlight = 48 << 10;
// Fewer pixels than this at a time would not repay reading a link's weights.
constexpr int64_t kLeastPixels = 48;

int64_t input_row_size(const ChainLink& link) {
  return link.shape.window[1].input * link.shape.input_channels;
}
int64_t output_row_size(const ChainLink& link) {
  return link.shape.window[1].output * link.shape.output_channels;
}

/// The most input rows that this many output rows read.
int64_t rows_read(const ChainLink& link, int64_t outputs) {
  const WindowAxis& axis = link.shape.window[0];
  return std::min((outputs - 1) * axis.stride + axis.extent(), axis.input);
}

/// Floats in flight while `rows` rows of the result are made.
int64_t footprint(std::span<const ChainLink> links, int64_t rows) {
  int64_t floats = 0;
  for (size_t i = links.size(); i-- > 1;) {
    rows = rows_read(links[i], rows);
    floats += rows * input_row_size(links[i]);
  }
  return floats;
}

/// Makes the result's rows from top to bottom. Between two links lies a buffer with the rows now needed, of
/// which those that the next band needs too are kept.
class Pipeline {
 public:
  Pipeline(std::span<const ChainLink> links, int64_t band_rows, Workspace& workspace)
      : links_(links), workspace_(workspace) {
    for (size_t i = links.size(); i-- > 0;) {
      shapes_[i] = links[i].shape;
      shapes_[i].batch = 1;
      if (i == 0) break;
      band_rows = rows_read(links[i], band_rows);
      buffers_[i].data = workspace.scratch<float>(band_rows * input_row_size(links[i]));
    }
  }

  void start_image(const float* x) {
    x_ = x;
    for (Buffer& buffer : buffers_) buffer.first = buffer.end = 0;
  }

  /// Writes rows `first..end` of link `i`'s result to `y`.
  void make_rows(size_t i, int64_t first, int64_t end, const float* residual, float* y) {
    const ChainLink& link = links_[i];
    const Band band(link.shape.window[0], first, end);
    const float* input = i == 0 ? x_ + band.first_input * input_row_size(link)
                                : fill_buffer(i, band.first_input, band.first_input + band.axis.input);
    shapes_[i].window[0] = band.axis;
    link.method->run(shapes_[i], input, link.weights, y, {link.bias, residual, link.activation}, workspace_);
  }

 private:
  struct Buffer {
    float* data = nullptr;
    int64_t first = 0;
    int64_t end = 0;
  };

  const float* fill_buffer(size_t i, int64_t first, int64_t end) {
    Buffer& buffer = buffers_[i];
    const int64_t row_size = input_row_size(links_[i]);
    const int64_t kept = std::max<int64_t>(buffer.end - first, 0);
    if (kept > 0)
      std::memmove(buffer.data, buffer.data + (first - buffer.first) * row_size,
                   kept * row_size * sizeof(float));
    if (first + kept < end) make_rows(i - 1, first + kept, end, nullptr, buffer.data + kept * row_size);
    buffer.first = first;
    buffer.end = end;
    return buffer.data;
  }

  std::span<const ChainLink> links_;
  Workspace& workspace_;
  const float* x_ = nullptr;
  std::array<ConvShape, kLongestChain> shapes_;
  /// The input of each link but the first.
  std::array<Buffer, kLongestChain> buffers_;
};

/// Makes the first link's whole result, which the rest of the chain then reads.
void convolve_first_alone(std::span<const ChainLink> links, const float* x, const float* residual, float* y,
                          Workspace& workspace) {
  const ScratchScope scope(workspace);
  const ChainLink& link = links[0];
  const bool is_last = links.size() == 1;
  const int64_t pixels = link.shape.output_pixels();
  float* result =
      is_last ? y : workspace.scratch<float>(checked_multiply(pixels, link.shape.output_channels));
  if (pixels > 0) {
    link.method->run(link.shape, x, link.weights, result,
                     {link.bias, is_last ? residual : nullptr, link.activation}, workspace);
  }
  if (!is_last) convolve_chain(links.subspan(1), result, residual, y, workspace);
}

}  // namespace

void convolve_chain(std::span<const ChainLink> links, const float* x, const float* residual, float* y,
                    Workspace& workspace) {
  const auto is_empty = [](const ChainLink& link) {
    return link.shape.input_pixels() == 0 || link.shape.output_pixels() == 0;
  };
  if (links.size() == 1 || std::ranges::any_of(links, is_empty))
    return convolve_first_alone(links, x, residual, y, workspace);
  const ConvShape& last = links.back().shape;
  const int64_t height = last.window[0].output;
  const int64_t rows = last.batch * height;
  // The rows that two bands share are moved, and those that two tasks share are made twice.
  int64_t overlap = 0;
  for (const ChainLink& link : links.subspan(1))
    overlap += std::max<int64_t>(link.shape.window[0].extent() - link.shape.window[0].stride, 0);
  int64_t band_rows = std::max(ceil_div(kLeastPixels, last.window[1].output), overlap);
  // So tasks are as few as keep the threads busy. Where even those are too thin, the chain is cut before the
  // link that overlaps, and what follows stays joined down to a row for each task.
  const int64_t wanted_tasks = std::max<int64_t>(workspace.threads(), rows * footprint(links, 1) >> 24);
  const int64_t task_rows = ceil_div(rows, wanted_tasks);
  const bool is_too_thin = task_rows < (wanted_tasks == 1 ? band_rows : std::max(band_rows, 3 * overlap));
  const bool leaves_threads_idle = 5 * rows < 4 * task_rows * workspace.threads();
  if (is_too_thin || leaves_threads_idle) return convolve_first_alone(links, x, residual, y, workspace);
  const int64_t tasks = ceil_div(rows, task_rows);
  while (band_rows < height && footprint(links, band_rows + 1) <= kRowsInFlight) ++band_rows;

  const int64_t image_size = links[0].shape.window[0].input * input_row_size(links[0]);
  const int64_t row_size = output_row_size(links.back());
  workspace.parallel_for(tasks, [&](int64_t task, Workspace& local) {
    Pipeline pipeline(links, band_rows, local);
    const int64_t end = rows * (task + 1) / tasks;
    for (int64_t row = rows * task / tasks; row < end;) {
      pipeline.start_image(x + row / height * image_size);
      const int64_t image_start = row / height * height;
      const int64_t image_end = std::min(image_start + height, end);
      for (int64_t bands = ceil_div(image_end - row, band_rows); bands > 0; --bands) {
        const int64_t count = ceil_div(image_end - row, bands);
        pipeline.make_rows(links.size() - 1, row - image_start, row - image_start + count,
                           residual != nullptr ? residual + row * row_size : nullptr, y + row * row_size);
        row += count;
      }
    }
  });
}

}  // namespace sardonyx::kernels
