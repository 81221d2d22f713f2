// Winograd convolution: tiles of the image are transformed, multiplied point by point with the transformed
// weights (a matrix product over the channels for each point), and transformed back.
//
// That spreads the rounding errors of each pixel over its whole tile. So a tile in which some window holds
// only values far below the tile's largest is convolved directly instead.

#include "kernels/conv/winograd.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "kernels/conv/winograd_transforms.h"
#include "kernels/gemm/tile.h"

namespace sardonyx::kernels {
namespace {

/// How tiles cover one axis. With a dilation, a tile's outputs lie that far apart, and tiles interleave.
struct TiledAxis {
  TiledAxis(const WindowAxis& window, int64_t transform_points)
      : axis(window),
        points(window.kernel == 1 ? 1 : transform_points),
        outputs(points - window.kernel + 1),
        tiles(ceil_div(window.output, outputs * window.dilation) * window.dilation) {}

  int64_t start_of(int64_t tile) const {
    if (axis.dilation == 1) return tile * outputs;
    return tile / axis.dilation * outputs * axis.dilation + tile % axis.dilation;
  }

  /// A tile's input or output, in an image of `size`.
  struct Pixels {
    int64_t first;
    int64_t step;
    int64_t count;
    int64_t size;
  };
  Pixels pixels_of(int64_t tile, bool of_input) const {
    return of_input ? Pixels{start_of(tile) - axis.pad_before, axis.dilation, points, axis.input}
                    : Pixels{start_of(tile), axis.dilation, outputs, axis.output};
  }

  int64_t outputs_inside(int64_t tile) const {
    return std::min(ceil_div(std::max<int64_t>(axis.output - start_of(tile), 0), axis.dilation), outputs);
  }
  WindowAxis of_one_tile() const { return {.input = points, .output = outputs, .kernel = axis.kernel}; }

  WindowAxis axis;
  int64_t points;
  int64_t outputs;
  int64_t tiles;
};

class Winograd {
 public:
  Winograd(const ConvShape& shape, WinogradForm form)
      : shape_(shape),
        transforms_(winograd_transforms(form)),
        down_(shape.window.size() == 2 ? shape.window[0] : WindowAxis{}, transforms_.axis_points),
        across_(shape.window.back(), transforms_.axis_points) {}

  int64_t points() const { return down_.points * across_.points; }
  int64_t tiles() const { return shape_.batch * down_.tiles * across_.tiles; }
  int64_t matrix_size() const { return packed_size(shape_.input_channels, shape_.output_channels); }
  int64_t size() const { return (points() + (keeps_direct_weights() ? shape_.taps() : 0)) * matrix_size(); }

  void pack(const float* weights, float* packed, Workspace& workspace) const {
    if (keeps_direct_weights())
      kDirectConv.pack(shape_, weights, packed + points() * matrix_size(), workspace);
    const int64_t width = panel_width();
    const int64_t channels = shape_.input_channels;
    const int64_t depth = channels * shape_.taps();
    workspace.parallel_for(ceil_div(shape_.output_channels, width), [&](int64_t panel, Workspace& local) {
      auto* taps = local.scratch<float>(depth * width);
      pack_matrix({weights + panel * width * depth, 1, depth}, depth,
                  std::min(width, shape_.output_channels - panel * width), taps);
      // Through a buffer, since the points' matrices lie a power of two apart and would evict each other.
      const int64_t stride = channels * width + kSkew;
      auto* transformed = local.scratch<float>(points() * stride);
      transforms_.weights(taps, channels, width, transformed, stride);
      for (int64_t point = 0; point < points(); ++point) {
        std::copy_n(transformed + point * stride, channels * width,
                    packed + point * matrix_size() + panel * channels * width);
      }
    });
  }

  void run(const float* x, const float* packed, float* y, const Epilogue& epilogue,
           Workspace& workspace) const {
    // A block's transformed tiles should stay in the level-2 cache, but each block reads all the weights
    // again.
    constexpr int64_t kBlockFloats = 80 << 10;
    const int64_t least_tiles = 5 * f32_tile().rows;
    const int64_t block_tiles =
        std::max(kBlockFloats / (points() * (shape_.input_channels + shape_.output_channels)), least_tiles);
    if (tiles() == 0) return;
    const int64_t blocks = block_count(ceil_div(tiles(), block_tiles), workspace.threads());
    const ScratchScope scope(workspace);
    auto* is_uneven = workspace.scratch<bool>(tiles());
    const auto run_block = [&](int64_t block, Workspace& local) {
      const int64_t first = tiles() * block / blocks;
      convolve_tiles(first, tiles() * (block + 1) / blocks - first, x, packed, y, epilogue, is_uneven, local);
    };
    if (blocks == 1) {
      run_block(0, workspace);
    } else {
      workspace.parallel_for(blocks, run_block);
    }

    const int64_t count = std::count(is_uneven, is_uneven + tiles(), true);
    if (count == 0) return;
    auto* uneven = workspace.scratch<int64_t>(count);
    for (int64_t tile = 0, found = 0; found < count; ++tile) {
      if (is_uneven[tile]) uneven[found++] = tile;
    }
    const float* weights = direct_weights(packed, workspace);
    const int64_t tile_cost = down_.outputs * across_.outputs * shape_.taps() * matrix_size() / 16;
    workspace.parallel_ranges(count, tile_cost, [&](int64_t begin, int64_t end, Workspace& local) {
      for (; begin < end; begin += block_tiles) {
        const std::span block(uneven + begin, static_cast<size_t>(std::min(block_tiles, end - begin)));
        convolve_directly(block, x, weights, y, epilogue, local);
      }
    });
  }

 private:
  // One cache line, which spreads the points of a tile over the cache's sets.
  static constexpr int64_t kSkew = 16;

  /// Either each thread gets whole blocks and reads all the weights, or the threads share each stage of one
  /// block and pass the transformed tiles to each other.
  int64_t block_count(int64_t blocks_for_cache, int64_t threads) const {
    const int64_t share = tiles() / threads;
    const bool weights_are_less =
        matrix_size() <= 4 * share * (shape_.input_channels + shape_.output_channels);
    const bool has_blocks_for_all =
        blocks_for_cache >= threads || (share >= 2 * f32_tile().rows && weights_are_less);
    return has_blocks_for_all ? round_up(blocks_for_cache, threads) : 1;
  }

  /// Calls `visit(tile, first_channel, channels, spare)` to cover `count` tiles, whole ones if there are
  /// enough for the threads. `spare` is room for a pixel.
  template <class Visit>
  void share_tiles(int64_t count, int64_t channels, Workspace& workspace, const Visit& visit) const {
    constexpr int64_t kUnit = 32;
    const int64_t size = round_up(ceil_div(channels, ceil_div(workspace.threads(), count)), kUnit);
    const int64_t slices = ceil_div(channels, size);
    workspace.parallel_ranges(count * slices, points() * size,
                              [&](int64_t begin, int64_t end, Workspace& local) {
                                auto* spare = local.scratch<float>(size);
                                for (int64_t i = begin; i < end; ++i) {
                                  const int64_t first = i % slices * size;
                                  visit(i / slices, first, std::min(size, channels - first), spare);
                                }
                              });
  }

  /// Calls `visit(i, offset)` for the pixels of a tile's input or output; the offset is -1 outside the image.
  template <class Visit>
  void for_each_pixel(int64_t tile, bool of_input, const Visit& visit) const {
    // Copies stay in registers, whatever `visit` writes.
    const TiledAxis::Pixels rows = down_.pixels_of(tile / across_.tiles % down_.tiles, of_input);
    const TiledAxis::Pixels columns = across_.pixels_of(tile % across_.tiles, of_input);
    const int64_t first_row = tile / across_.tiles / down_.tiles * rows.size;
    for (int64_t i = 0, row = rows.first; i < rows.count; ++i, row += rows.step) {
      const int64_t width = row >= 0 && row < rows.size ? columns.size : 0;
      const int64_t line = (first_row + row) * columns.size;
      for (int64_t j = 0, column = columns.first; j < columns.count; ++j, column += columns.step)
        visit(i * columns.count + j, column >= 0 && column < width ? line + column : -1);
    }
  }

  /// Whether the window of one of the tile's outputs holds none of the `prominent` pixels.
  bool has_faint_window(int64_t tile, uint64_t prominent) const {
    if (prominent + 1 == uint64_t{1} << points()) return false;
    uint64_t covered = 0;  // Windows, by their first pixels.
    for (int64_t i = 0; i < down_.axis.kernel; ++i) {
      for (int64_t j = 0; j < across_.axis.kernel; ++j) covered |= prominent >> (i * across_.points + j);
    }
    uint64_t wanted = 0;
    const uint64_t row = (uint64_t{1} << across_.outputs_inside(tile % across_.tiles)) - 1;
    for (int64_t i = down_.outputs_inside(tile / across_.tiles % down_.tiles); i > 0; --i)
      wanted = wanted << across_.points | row;
    return (wanted & ~covered) != 0;
  }

  /// They take up to half as much memory again, so large ones are instead worked out when a run needs them.
  bool keeps_direct_weights() const {
    constexpr int64_t kMostKept = 256 << 10;
    return shape_.taps() * matrix_size() <= kMostKept;
  }

  /// The weights as `kDirectConv` packs them.
  const float* direct_weights(const float* packed, Workspace& workspace) const {
    if (keeps_direct_weights()) return packed + points() * matrix_size();
    const int64_t taps = shape_.taps();
    const int64_t size = shape_.input_channels * panel_width();
    auto* weights = workspace.scratch<float>(taps * matrix_size());
    workspace.parallel_ranges(taps * matrix_size() / size, size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        transforms_.tap(i % taps, packed + i / taps * size, matrix_size(), size, weights + i * size);
    });
    return weights;
  }

  /// Copies of the tiles are a batch of small images, without padding or dilation.
  void convolve_directly(std::span<const int64_t> tiles, const float* x, const float* weights, float* y,
                         Epilogue epilogue, Workspace& workspace) const {
    const ScratchScope scope(workspace);
    const int64_t channels = shape_.input_channels;
    const int64_t filters = shape_.output_channels;
    const ConvShape batch{
        std::ssize(tiles), channels, filters, 1, {down_.of_one_tile(), across_.of_one_tile()}};
    auto* inputs = workspace.scratch<float>(batch.input_pixels() * channels);
    auto* outputs = workspace.scratch<float>(batch.output_pixels() * filters);
    const auto gather = [&](bool of_input, const float* image, int64_t depth, float* to) {
      for (const int64_t tile : tiles) {
        for_each_pixel(tile, of_input, [&](int64_t /*i*/, int64_t pixel) {
          to = pixel >= 0 ? std::copy_n(image + pixel * depth, depth, to) : std::fill_n(to, depth, 0.0F);
        });
      }
    };
    gather(true, x, channels, inputs);
    if (epilogue.residual != nullptr)
      gather(false, std::exchange(epilogue.residual, outputs), filters, outputs);
    kDirectConv.run(batch, inputs, weights, outputs, epilogue, workspace);
    for (const int64_t tile : tiles) {
      for_each_pixel(tile, false, [&](int64_t /*i*/, int64_t pixel) {
        if (pixel >= 0) std::copy_n(outputs, filters, y + pixel * filters);
        outputs += filters;
      });
    }
  }

  /// Leaves out the tiles that it marks in `is_uneven`.
  void convolve_tiles(int64_t first, int64_t count, const float* x, const float* packed, float* y,
                      const Epilogue& epilogue, bool* is_uneven, Workspace& workspace) const {
    const ScratchScope scope(workspace);
    const int64_t channels = shape_.input_channels;
    const int64_t filters = shape_.output_channels;
    const int64_t input_stride = round_up(count * channels, 2 * kSkew) + kSkew;
    const int64_t product_stride = round_up(count * filters, 2 * kSkew) + kSkew;
    auto* inputs = workspace.scratch<float>(points() * input_stride);
    auto* products = workspace.scratch<float>(points() * product_stride);
    auto* zeros = workspace.scratch<float>(std::max(channels, filters));
    std::fill_n(zeros, std::max(channels, filters), 0.0F);

    share_tiles(count, channels, workspace, [&](int64_t tile, int64_t channel, int64_t size, float*) {
      std::array<const float*, kMostWinogradPoints> pixels;
      for_each_pixel(first + tile, true, [&](int64_t i, int64_t pixel) {
        pixels[i] = pixel >= 0 ? x + pixel * channels + channel : zeros;
      });
      if (channel == 0)
        is_uneven[first + tile] =
            has_faint_window(first + tile, transforms_.prominent(pixels.data(), channels));
      transforms_.input(pixels.data(), size, inputs + tile * channels + channel, input_stride);
    });
    const int64_t width = panel_width();
    const int64_t panels = ceil_div(filters, width);
    workspace.parallel_ranges(
        points() * panels, count * channels * width / 16, [&](int64_t begin, int64_t end, Workspace& local) {
          for (int64_t point = begin / panels; point * panels < end; ++point) {
            const int64_t column = std::max<int64_t>(begin - point * panels, 0) * width;
            const int64_t columns = std::min((end - point * panels) * width, filters) - column;
            const PackedMatrix weights{packed + point * matrix_size(), channels, filters, channels * width};
            gemm(count, inputs + point * input_stride, channels, weights.column_range(column, columns),
                 products + point * product_stride + column, filters, {}, local);
          }
        });
    share_tiles(count, filters, workspace, [&](int64_t tile, int64_t filter, int64_t size, float* discarded) {
      if (is_uneven[first + tile]) return;
      std::array<float*, kMostWinogradPoints> pixels;
      std::array<const float*, kMostWinogradPoints> residuals;
      for_each_pixel(first + tile, false, [&](int64_t i, int64_t pixel) {
        const int64_t offset = pixel * filters + filter;
        pixels[i] = pixel >= 0 ? y + offset : discarded;
        residuals[i] = pixel >= 0 && epilogue.residual != nullptr ? epilogue.residual + offset : zeros;
      });
      transforms_.output(products + tile * filters + filter, product_stride, size,
                         epilogue.bias != nullptr ? epilogue.bias + filter : zeros, residuals.data(),
                         epilogue.activation, pixels.data());
    });
  }

  const ConvShape& shape_;
  const WinogradTransforms& transforms_;
  TiledAxis down_;
  TiledAxis across_;
};

template <WinogradForm kForm>
constexpr ConvMethod kMethod{
    [](const ConvShape& shape) { return Winograd(shape, kForm).size(); },
    [](const ConvShape& shape, const float* weights, float* packed, Workspace& workspace) {
      Winograd(shape, kForm).pack(weights, packed, workspace);
    },
    [](const ConvShape& shape, const float* x, const float* packed, float* y, const Epilogue& epilogue,
       Workspace& workspace) { Winograd(shape, kForm).run(x, packed, y, epilogue, workspace); }};

template <WinogradForm kForm>
WinogradOption option(const ConvShape& shape) {
  const Winograd winograd(shape, kForm);
  return {&kMethod<kForm>, winograd.points(), winograd.tiles()};
}

}  // namespace

std::vector<WinogradOption> winograd_options(const ConvShape& shape) {
  constexpr int64_t kWidestDilation = 8;
  const int64_t lanes = winograd_transforms(WinogradForm::k3x3To4x4).lanes;
  const auto fits = [](const WindowAxis& axis) {
    return axis.stride == 1 && axis.dilation <= kWidestDilation;
  };
  if (shape.groups != 1 || shape.window.size() > 2 || !std::ranges::all_of(shape.window, fits) ||
      shape.input_channels % lanes != 0 || shape.output_channels % lanes != 0 || shape.input_channels == 0) {
    return {};
  }
  const int64_t taps = shape.taps();
  const int64_t longest = std::max(shape.window.front().kernel, shape.window.back().kernel);
  if (taps == 9 && longest == 3)
    return {option<WinogradForm::k3x3To2x2>(shape), option<WinogradForm::k3x3To4x4>(shape)};
  if (taps == 3) return {option<WinogradForm::k3To4>(shape)};
  if (taps == 5) return {option<WinogradForm::k5To4>(shape)};
  if (taps == 7) return {option<WinogradForm::k7To2>(shape)};
  return {};
}

}  // namespace sardonyx::kernels
