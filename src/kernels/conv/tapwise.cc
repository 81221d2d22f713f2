#include "kernels/conv/tapwise.h"

#include "kernels/conv/volume.h"
#include "kernels/vector/elementwise.h"

namespace sardonyx::kernels {
namespace {

void add_to(float* sums, const float* terms, int64_t count) {
  float_loop<FloatFunction::kAdd>()({{Operand{sums}, Operand{terms}}, sums, count});
}

/// The outputs along an axis for which one tap lies inside the image.
struct Reach {
  Reach(const WindowAxis& whole, int64_t tap)
      : axis(whole),
        shift(tap * axis.dilation - axis.pad_before),
        outputs(shift, axis.stride, axis.output, axis.input) {}

  /// Extends the index of a pixel, in the input or the output, by this axis's `i`th position.
  int64_t input_at(int64_t outer, int64_t i) const {
    return outer * axis.input + (outputs.first + i) * axis.stride + shift;
  }
  int64_t output_at(int64_t outer, int64_t i) const { return outer * axis.output + outputs.first + i; }

  const WindowAxis& axis;
  int64_t shift;
  Inside outputs;
};

void add_tap(const ConvShape& shape, int64_t tap, const float* x, const PackedMatrix& weights, float* y,
             Workspace& workspace) {
  const Volume window = as_volume(shape.window);
  const Reach slices(window[0], tap / window[2].kernel / window[1].kernel);
  const Reach rows(window[1], tap / window[2].kernel % window[1].kernel);
  const Reach columns(window[2], tap % window[2].kernel);
  const int64_t depth = slices.outputs.count();
  const int64_t height = rows.outputs.count();
  const int64_t width = columns.outputs.count();
  const int64_t lines = shape.batch * depth * height;
  const int64_t length = width * shape.output_channels;
  if (lines == 0 || length == 0) return;

  const auto locate = [&](int64_t first, int64_t count, const float** starts) {
    for (int64_t i = first; i < first + count;) {
      const int64_t line = i / width;
      const int64_t row =
          rows.input_at(slices.input_at(line / height / depth, line / height % depth), line % height);
      for (int64_t column = i % width; column < width && i < first + count; ++column, ++i)
        *starts++ = x + columns.input_at(row, column) * shape.input_channels;
    }
  };
  const ScratchScope scope(workspace);
  auto* products = workspace.scratch<float>(lines * length);
  constexpr int64_t kOneSegment[] = {0};
  gemm({lines * width, locate, kOneSegment},
       weights.depth_range(tap * shape.input_channels, shape.input_channels), products, shape.output_channels,
       {}, workspace);
  workspace.parallel_ranges(lines, length / 4, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t row =
          rows.output_at(slices.output_at(line / height / depth, line / height % depth), line % height);
      add_to(y + columns.output_at(row, 0) * shape.output_channels, products + line * length, length);
    }
  });
}

}  // namespace

double share_of_taps_used(const ConvShape& shape) {
  // Each tap makes a pass over its outputs, which takes this many channels to be small beside the product.
  constexpr int64_t kLeastChannels = 48;
  constexpr double kMostShareInside = 0.75;
  if (shape.groups != 1 || !fits_volume(shape.window) || shape.input_channels < kLeastChannels ||
      shape.taps() == 1)
    return 1;
  double share = 1;
  for (const WindowAxis& axis : shape.window) {
    int64_t inside = 0;
    for (int64_t tap = 0; tap < axis.kernel; ++tap) inside += Reach(axis, tap).outputs.count();
    share *= static_cast<double>(inside) / static_cast<double>(axis.kernel * axis.output);
  }
  return share <= kMostShareInside ? share : 1;
}

void convolve_tapwise(const ConvShape& shape, const float* x, const PackedMatrix& weights, float* y,
                      const Epilogue& epilogue, Workspace& workspace) {
  const int64_t filters = shape.output_channels;
  workspace.parallel_ranges(shape.output_pixels(), filters / 4, [&](int64_t begin, int64_t end) {
    for (int64_t offset = begin * filters; offset < end * filters; offset += filters) {
      if (epilogue.residual == nullptr) std::fill_n(y + offset, filters, 0.0F);
      if (epilogue.residual != nullptr && epilogue.residual != y)
        std::copy_n(epilogue.residual + offset, filters, y + offset);
      if (epilogue.bias != nullptr) add_to(y + offset, epilogue.bias, filters);
    }
  });
  for (int64_t tap = 0; tap < shape.taps(); ++tap) add_tap(shape, tap, x, weights, y, workspace);
  workspace.parallel_ranges(shape.output_pixels(), filters / 2, [&](int64_t begin, int64_t end) {
    activate(epilogue.activation, y + begin * filters, y + begin * filters, (end - begin) * filters);
  });
}

}  // namespace sardonyx::kernels
