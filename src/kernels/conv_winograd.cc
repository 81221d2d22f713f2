// Winograd convolution: tiles of the image are transformed, multiplied point by point with the transformed
// weights (a matrix product over the channels for each point), and transformed back.

#include "kernels/conv_winograd.h"

#include <algorithm>
#include <array>

#include "kernels/gemm/tile.h"
#include "kernels/winograd_transforms.h"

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
    return tile / axis.dilation * outputs * axis.dilation + tile % axis.dilation;
  }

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

  void pack(const float* weights, float* packed, Workspace& workspace) const {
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
    int64_t blocks = ceil_div(tiles(), block_tiles);
    const auto run_block = [&](int64_t block, Workspace& local) {
      const int64_t first = tiles() * block / blocks;
      convolve_tiles(first, tiles() * (block + 1) / blocks - first, x, packed, y, epilogue, local);
    };
    if (blocks >= workspace.threads()) {
      blocks = round_up(blocks, workspace.threads());
      return workspace.parallel_for(blocks, run_block);
    }
    for (int64_t block = 0; block < blocks; ++block) run_block(block, workspace);
  }

 private:
  // One cache line, which spreads the points of a tile over the cache's sets.
  static constexpr int64_t kSkew = 16;
  static constexpr size_t kMostPoints = 36;

  /// Calls `visit(i, offset)` for the pixels of a tile's input or output; the offset is -1 outside the image.
  template <class Visit>
  void for_each_pixel(int64_t tile, bool of_input, const Visit& visit) const {
    const auto size = of_input ? &WindowAxis::input : &WindowAxis::output;
    const auto count = of_input ? &TiledAxis::points : &TiledAxis::outputs;
    const int64_t image = tile / across_.tiles / down_.tiles;
    const int64_t top =
        down_.start_of(tile / across_.tiles % down_.tiles) - (of_input ? down_.axis.pad_before : 0);
    const int64_t left = across_.start_of(tile % across_.tiles) - (of_input ? across_.axis.pad_before : 0);
    for (int64_t i = 0; i < down_.*count; ++i) {
      const int64_t row = top + i * down_.axis.dilation;
      for (int64_t j = 0; j < across_.*count; ++j) {
        const int64_t column = left + j * across_.axis.dilation;
        const bool inside = row >= 0 && row < down_.axis.*size && column >= 0 && column < across_.axis.*size;
        visit(i * across_.*count + j,
              inside ? (image * down_.axis.*size + row) * across_.axis.*size + column : -1);
      }
    }
  }

  void convolve_tiles(int64_t first, int64_t count, const float* x, const float* packed, float* y,
                      const Epilogue& epilogue, Workspace& workspace) const {
    const ScratchScope scope(workspace);
    const int64_t channels = shape_.input_channels;
    const int64_t filters = shape_.output_channels;
    const int64_t input_stride = round_up(count * channels, 2 * kSkew) + kSkew;
    const int64_t product_stride = round_up(count * filters, 2 * kSkew) + kSkew;
    auto* inputs = workspace.scratch<float>(points() * input_stride);
    auto* products = workspace.scratch<float>(points() * product_stride);
    auto* zeros = workspace.scratch<float>(std::max(channels, filters));
    std::fill_n(zeros, std::max(channels, filters), 0.0F);

    workspace.parallel_ranges(count, points() * channels / 2, [&](int64_t begin, int64_t end) {
      std::array<const float*, kMostPoints> pixels;
      for (int64_t tile = begin; tile < end; ++tile) {
        for_each_pixel(first + tile, true, [&](int64_t i, int64_t pixel) {
          pixels[i] = pixel >= 0 ? x + pixel * channels : zeros;
        });
        transforms_.input(pixels.data(), channels, inputs + tile * channels, input_stride);
      }
    });
    workspace.parallel_ranges(
        points(), count * channels * filters / 16, [&](int64_t begin, int64_t end, Workspace& local) {
          for (int64_t point = begin; point < end; ++point) {
            gemm(count, inputs + point * input_stride, channels,
                 {packed + point * matrix_size(), channels, filters, channels * panel_width()},
                 products + point * product_stride, filters, {}, local);
          }
        });
    workspace.parallel_ranges(
        count, points() * filters / 2, [&](int64_t begin, int64_t end, Workspace& local) {
          auto* discarded = local.scratch<float>(filters);
          std::array<float*, kMostPoints> pixels;
          std::array<const float*, kMostPoints> residuals;
          for (int64_t tile = begin; tile < end; ++tile) {
            for_each_pixel(first + tile, false, [&](int64_t i, int64_t pixel) {
              pixels[i] = pixel >= 0 ? y + pixel * filters : discarded;
              residuals[i] =
                  pixel >= 0 && epilogue.residual != nullptr ? epilogue.residual + pixel * filters : zeros;
            });
            transforms_.output(products + tile * filters, product_stride, filters,
                               epilogue.bias != nullptr ? epilogue.bias : zeros, residuals.data(),
                               epilogue.activation, pixels.data());
          }
        });
  }

  const ConvShape& shape_;
  const WinogradTransforms& transforms_;
  TiledAxis down_;
  TiledAxis across_;
};

template <WinogradForm kForm>
constexpr ConvMethod kMethod{
    [](const ConvShape& shape) {
      const Winograd winograd(shape, kForm);
      return winograd.points() * winograd.matrix_size();
    },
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
