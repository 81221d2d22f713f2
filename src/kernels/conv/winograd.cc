// Winograd convolution: tiles of the image are transformed, multiplied point by point with the transformed
// weights (a matrix product over the channels for each point), and transformed back. Each group is a
// convolution of its own.
//
// That spreads the rounding errors of each pixel over its whole tile. So a tile in which some window holds
// only values far below the tile's largest is convolved directly instead.

#include "kernels/conv/winograd.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "kernels/conv/winograd_tiling.h"
#include "kernels/gemm/tile.h"

namespace sardonyx::kernels {
namespace {

class Winograd {
 public:
  /// The tensors of a convolution, or of one of its groups.
  struct Operands {
    const float* x;
    const float* packed;
    float* y;
    Epilogue epilogue;
  };

  [[gnu::noinline]] Winograd(const ConvShape& shape, WinogradForm form)
      : shape_(shape),
        transforms_(winograd_transforms(form)),
        tiling_(shape.window, transforms_),
        channels_(shape.group_inputs()),
        filters_(shape.group_outputs()),
        taps_(shape.taps()),
        points_(tiling_.points()),
        parts_(tiling_.parts()),
        tiles_(shape.batch * tiling_.tiles_in_image()),
        tap_size_(packed_size(channels_, filters_)),
        // They take up to half as much memory again, so large ones are instead worked out when a run needs
        // them.
        keeps_direct_weights_(shape.groups * taps_ * tap_size_ <= 256 << 10),
        group_size_((points_ * parts_ + (keeps_direct_weights_ ? taps_ : 0)) * tap_size_) {}

  bool fits() const { return tiling_.fits(); }
  WinogradOption option(const ConvMethod* method) const { return {method, points_, parts_, tiles_}; }
  int64_t size() const { return shape_.groups * group_size_; }

  [[gnu::noinline]] void pack(const float* weights, float* packed, Workspace& workspace) const {
    const int64_t width = panel_width();
    const int64_t panels = ceil_div(filters_, width);
    const int64_t depth = channels_ * taps_;
    const int64_t panel_size = parts_ * channels_ * width;
    const ConvShape of_group{1, channels_, filters_, 1, shape_.window};
    for (int64_t group = 0; group < shape_.groups && keeps_direct_weights_; ++group) {
      kDirectConv.pack(of_group, weights + group * filters_ * depth,
                       packed + group * group_size_ + points_ * matrix_size(), workspace);
    }
    workspace.parallel_for(shape_.groups * panels, [&](int64_t task, Workspace& local) {
      const int64_t group = task / panels;
      const int64_t panel = task % panels;
      auto* taps = local.scratch<float>(depth * width);
      pack_matrix({weights + (group * filters_ + panel * width) * depth, 1, depth}, depth,
                  std::min(width, filters_ - panel * width), taps);
      // Through a buffer, since the points' matrices lie a power of two apart and would evict each other.
      const int64_t stride = panel_size + kSkew;
      auto* transformed = local.scratch<float>(points_ * stride);
      transforms_.weights(parts_ > 1 ? by_parts(taps, width, local) : taps, parts_ * channels_, width,
                          transformed, stride);
      for (int64_t point = 0; point < points_; ++point) {
        std::copy_n(transformed + point * stride, panel_size,
                    packed + group * group_size_ + point * matrix_size() + panel * panel_size);
      }
    });
  }

  [[gnu::noinline]] void run(const Operands& all, Workspace& workspace) const {
    if (tiles_ == 0) return;
    const int64_t groups = shape_.groups;
    const int64_t blocks =
        block_count(ceil_div(tiles_, block_tiles()), ceil_div(workspace.threads(), groups));
    const ScratchScope scope(workspace);
    auto* is_uneven = workspace.scratch<bool>(groups * tiles_);
    const auto run_block = [&](int64_t task, Workspace& local) {
      const int64_t group = task / blocks;
      const int64_t first = tiles_ * (task % blocks) / blocks;
      convolve_tiles(first, tiles_ * (task % blocks + 1) / blocks - first, of_group(all, group),
                     is_uneven + group * tiles_, local);
    };
    if (groups * blocks == 1) {
      run_block(0, workspace);
    } else {
      workspace.parallel_for(groups * blocks, run_block);
    }
    for (int64_t group = 0; group < groups; ++group)
      convolve_uneven(is_uneven + group * tiles_, of_group(all, group), workspace);
  }

 private:
  // One cache line, which spreads the points of a tile over the cache's sets.
  static constexpr int64_t kSkew = 16;

  /// Of one point's weights.
  int64_t matrix_size() const { return parts_ * tap_size_; }
  /// What a tile has at each point, going in and coming out.
  int64_t point_floats() const { return parts_ * channels_ + filters_; }

  Operands of_group(const Operands& all, int64_t group) const {
    const FloatOutput output = FloatOutput{all.y, 0, all.epilogue}.at(0, group * filters_);
    return {all.x + group * channels_, all.packed + group * group_size_, output.c, output.epilogue};
  }

  /// From `[channel][tap][width]` to `[part][channel][the form's tap][width]`.
  const float* by_parts(const float* taps, int64_t width, Workspace& workspace) const {
    const int64_t channel_size = tiling_.taps_in_part() * width;
    auto* parts = workspace.scratch<float>(parts_ * channels_ * channel_size);
    std::fill_n(parts, parts_ * channels_ * channel_size, 0.0F);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const WinogradTiling::Place place = tiling_.place_of(tap);
      float* to = parts + place.part * channels_ * channel_size + place.tap * width;
      for (int64_t channel = 0; channel < channels_; ++channel)
        std::copy_n(taps + (channel * taps_ + tap) * width, width, to + channel * channel_size);
    }
    return parts;
  }

  /// A block's transformed tiles should stay in the level-2 cache, but each block reads all the weights
  /// again.
  int64_t block_tiles() const {
    constexpr int64_t kBlockFloats = 80 << 10;
    return std::max(kBlockFloats / (points_ * point_floats()), 5 * f32_tile().rows);
  }

  /// Either each thread gets whole blocks and reads all the weights, or the threads share each stage of one
  /// block and pass the transformed tiles to each other.
  int64_t block_count(int64_t blocks_for_cache, int64_t threads) const {
    const int64_t share = tiles_ / threads;
    const bool weights_are_less = matrix_size() <= 4 * share * point_floats();
    const bool has_blocks_for_all =
        blocks_for_cache >= threads || (share >= 2 * f32_tile().rows && weights_are_less);
    return has_blocks_for_all ? round_up(blocks_for_cache, threads) : 1;
  }

  /// Some channels of consecutive tiles.
  struct Share {
    int64_t begin;
    int64_t end;
    int64_t first_channel;
    int64_t channels;
  };

  /// Covers `count` tiles of `pixels`, whole ones if there are enough for the threads.
  static void share_tiles(int64_t count, int64_t channels, int64_t pixels, Workspace& workspace,
                          FunctionRef<void(const Share&, Workspace&)> visit) {
    constexpr int64_t kUnit = 32;
    const int64_t size = round_up(ceil_div(channels, ceil_div(workspace.threads(), count)), kUnit);
    workspace.parallel_ranges(
        ceil_div(channels, size) * count, pixels * size, [&](int64_t begin, int64_t end, Workspace& local) {
          for (int64_t slice = begin / count; slice * count < end; ++slice) {
            visit({std::max<int64_t>(begin - slice * count, 0), std::min(end - slice * count, count),
                   slice * size, std::min(size, channels - slice * size)},
                  local);
          }
        });
  }

  /// The transformed tiles of a block, at each point.
  struct Points {
    float* data;
    int64_t stride;
  };

  /// The share's tiles count from `first`, in `is_uneven` too.
  void transform_inputs(int64_t first, const Share& share, const float* x, const float* zeros, Points inputs,
                        bool* is_uneven) const {
    const int64_t count = parts_ * points_;
    const int64_t stride = shape_.input_channels;
    std::array<int64_t, kMostWinogradPixels> numbers;
    std::array<const float*, kMostWinogradPixels> pixels;
    std::array<uint64_t, kMostWinogradPixels> prominent;
    int64_t last_corner = -1;
    for (int64_t i = share.begin; i < share.end; ++i) {
      const WinogradTiling::Tile tile = tiling_.tile(first + i);
      const int64_t corner = tiling_.corner_if_inside(tile);
      if (corner >= 0 && last_corner >= 0) {
        const int64_t shift = (corner - last_corner) * stride;
        for (int64_t k = 0; k < count; ++k) pixels[k] += shift;
      } else {
        tiling_.list_points(tile, numbers.data());
        for (int64_t k = 0; k < count; ++k)
          pixels[k] = numbers[k] >= 0 ? x + numbers[k] * stride + share.first_channel : zeros;
      }
      last_corner = corner;
      if (share.first_channel == 0) {
        transforms_.prominent(pixels.data(), parts_, channels_, prominent.data());
        is_uneven[i] = tiling_.has_faint_window(tile, prominent.data());
      }
      for (int64_t part = 0; part < parts_; ++part) {
        transforms_.input(&pixels[part * points_], share.channels,
                          inputs.data + (i * parts_ + part) * channels_ + share.first_channel, inputs.stride);
      }
    }
  }

  void transform_outputs(int64_t first, const Share& share, const Operands& group, const float* zeros,
                         Points products, const bool* is_uneven, Workspace& workspace) const {
    const FloatOutput output =
        FloatOutput{group.y, shape_.output_channels, group.epilogue}.at(0, share.first_channel);
    const float* residual = output.epilogue.residual;
    const int64_t count = tiling_.outputs_in_tile();
    auto* discarded = workspace.scratch<float>(share.channels);
    std::array<int64_t, kMostWinogradPoints> numbers;
    std::array<float*, kMostWinogradPoints> pixels;
    std::array<const float*, kMostWinogradPoints> residuals;
    for (int64_t i = share.begin; i < share.end; ++i) {
      if (is_uneven[i]) continue;
      tiling_.list_outputs(tiling_.tile(first + i), numbers.data());
      for (int64_t k = 0; k < count; ++k) {
        pixels[k] = numbers[k] >= 0 ? output.c + numbers[k] * output.stride : discarded;
        residuals[k] = numbers[k] >= 0 && residual != nullptr ? residual + numbers[k] * output.stride : zeros;
      }
      transforms_.output(products.data + i * filters_ + share.first_channel, products.stride, share.channels,
                         output.epilogue.bias != nullptr ? output.epilogue.bias : zeros, residuals.data(),
                         output.epilogue.activation, pixels.data());
    }
  }

  /// Leaves out the tiles that it marks in `is_uneven`.
  void convolve_tiles(int64_t first, int64_t count, const Operands& group, bool* is_uneven,
                      Workspace& workspace) const {
    const ScratchScope scope(workspace);
    const int64_t depth = parts_ * channels_;
    const int64_t input_stride = round_up(count * depth, 2 * kSkew) + kSkew;
    const int64_t product_stride = round_up(count * filters_, 2 * kSkew) + kSkew;
    auto* inputs = workspace.scratch<float>(points_ * input_stride);
    auto* products = workspace.scratch<float>(points_ * product_stride);
    auto* zeros = workspace.scratch<float>(std::max(channels_, filters_));
    std::fill_n(zeros, std::max(channels_, filters_), 0.0F);

    share_tiles(count, channels_, parts_ * points_, workspace, [&](const Share& share, Workspace& /*local*/) {
      transform_inputs(first, share, group.x, zeros, {inputs, input_stride}, is_uneven + first);
    });
    const int64_t width = panel_width();
    const int64_t panels = ceil_div(filters_, width);
    workspace.parallel_ranges(
        points_ * panels, count * depth * width / 16, [&](int64_t begin, int64_t end, Workspace& local) {
          for (int64_t point = begin / panels; point * panels < end; ++point) {
            const int64_t column = std::max<int64_t>(begin - point * panels, 0) * width;
            const int64_t columns = std::min((end - point * panels) * width, filters_) - column;
            const PackedMatrix weights{group.packed + point * matrix_size(), depth, filters_, depth * width};
            gemm(count, inputs + point * input_stride, depth, weights.column_range(column, columns),
                 products + point * product_stride + column, filters_, {}, local);
          }
        });
    share_tiles(count, filters_, points_, workspace, [&](const Share& share, Workspace& local) {
      transform_outputs(first, share, group, zeros, {products, product_stride}, is_uneven + first, local);
    });
  }

  void convolve_uneven(const bool* is_uneven, Operands group, Workspace& workspace) const {
    const int64_t count = std::count(is_uneven, is_uneven + tiles_, true);
    if (count == 0) return;
    const ScratchScope scope(workspace);
    auto* uneven = workspace.scratch<int64_t>(count);
    for (int64_t tile = 0, found = 0; found < count; ++tile) {
      if (is_uneven[tile]) uneven[found++] = tile;
    }
    group.packed = direct_weights(group.packed, workspace);
    const int64_t tile_cost = tiling_.outputs_in_tile() * taps_ * tap_size_ / 16;
    workspace.parallel_ranges(count, tile_cost, [&](int64_t begin, int64_t end, Workspace& local) {
      for (const int64_t most = block_tiles(); begin < end; begin += most)
        convolve_directly({uneven + begin, static_cast<size_t>(std::min(most, end - begin))}, group, local);
    });
  }

  /// A group's weights as `kDirectConv` packs them.
  const float* direct_weights(const float* packed, Workspace& workspace) const {
    if (keeps_direct_weights_) return packed + points_ * matrix_size();
    const int64_t size = channels_ * panel_width();
    auto* weights = workspace.scratch<float>(taps_ * tap_size_);
    workspace.parallel_ranges(taps_ * tap_size_ / size, size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const WinogradTiling::Place place = tiling_.place_of(i % taps_);
        transforms_.tap(place.tap, packed + (i / taps_ * parts_ + place.part) * size, matrix_size(), size,
                        weights + i * size);
      }
    });
    return weights;
  }

  /// Copies of the tiles are a batch of small images.
  void convolve_directly(std::span<const int64_t> tiles, const Operands& group, Workspace& workspace) const {
    const ScratchScope scope(workspace);
    const ConvShape batch{std::ssize(tiles), channels_, filters_, 1, tiling_.window_of_tile()};
    const int64_t input_pixels = batch.input_pixels();
    const int64_t output_pixels = batch.output_pixels();
    auto* sources = workspace.scratch<int64_t>(input_pixels + output_pixels);
    int64_t* targets = sources + input_pixels;
    for (int64_t i = 0; i < batch.batch; ++i) {
      const WinogradTiling::Tile tile = tiling_.tile(tiles[i]);
      tiling_.list_inputs(tile, sources + i * (input_pixels / batch.batch));
      tiling_.list_outputs(tile, targets + i * tiling_.outputs_in_tile());
    }
    const auto gather = [](const int64_t* pixels, int64_t count, const float* image, int64_t stride,
                           int64_t size, float* to) {
      for (const int64_t pixel : std::span(pixels, static_cast<size_t>(count)))
        to = pixel >= 0 ? std::copy_n(image + pixel * stride, size, to) : std::fill_n(to, size, 0.0F);
    };
    auto* inputs = workspace.scratch<float>(input_pixels * channels_);
    auto* outputs = workspace.scratch<float>(output_pixels * filters_);
    gather(sources, input_pixels, group.x, shape_.input_channels, channels_, inputs);
    Epilogue epilogue = group.epilogue;
    if (epilogue.residual != nullptr) {
      gather(targets, output_pixels, std::exchange(epilogue.residual, outputs), shape_.output_channels,
             filters_, outputs);
    }
    kDirectConv.run(batch, inputs, group.packed, outputs, epilogue, workspace);
    for (int64_t i = 0; i < output_pixels; ++i) {
      if (targets[i] >= 0)
        std::copy_n(outputs + i * filters_, filters_, group.y + targets[i] * shape_.output_channels);
    }
  }

  const ConvShape& shape_;
  const WinogradTransforms& transforms_;
  WinogradTiling tiling_;
  /// Of one group.
  int64_t channels_;
  int64_t filters_;
  int64_t taps_;
  int64_t points_;
  int64_t parts_;
  int64_t tiles_;
  /// Of a group's packed weights for one tap.
  int64_t tap_size_;
  bool keeps_direct_weights_;
  int64_t group_size_;
};

template <WinogradForm kForm>
constexpr std::pair<WinogradForm, ConvMethod> method_of(std::string_view format) {
  return {kForm,
          {format, [](const ConvShape& shape) { return Winograd(shape, kForm).size(); },
           [](const ConvShape& shape, const float* weights, float* packed, Workspace& workspace) {
             Winograd(shape, kForm).pack(weights, packed, workspace);
           },
           [](const ConvShape& shape, const float* x, const float* packed, float* y, const Epilogue& epilogue,
              Workspace& workspace) { Winograd(shape, kForm).run({x, packed, y, epilogue}, workspace); }}};
}

/// Those along two axes come first.
constexpr std::array kMethods = {
    method_of<WinogradForm::k3x3To2x2>("Winograd F(2x2, 3x3)"),
    method_of<WinogradForm::k3x3To4x4>("Winograd F(4x4, 3x3)"),
    method_of<WinogradForm::k3To4>("Winograd F(4, 3)"),
    method_of<WinogradForm::k4To5>("Winograd F(5, 4)"),
    method_of<WinogradForm::k5To4>("Winograd F(4, 5)"),
};

}  // namespace

std::vector<WinogradOption> winograd_options(const ConvShape& shape) {
  std::vector<WinogradOption> options;
  if (shape.group_inputs() % vector_lanes() != 0 || shape.group_outputs() % vector_lanes() != 0)
    return options;
  for (const auto& [form, method] : kMethods) {
    // Where a form along two axes fits, none along one does better.
    if (form == WinogradForm::k3To4 && !options.empty()) break;
    if (const Winograd winograd(shape, form); winograd.fits()) options.push_back(winograd.option(&method));
  }
  return options;
}

}  // namespace sardonyx::kernels
