#include "kernels/conv/tapwise.h"

#include "kernels/gemm/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/tapwise.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

void add_to(float* sums, const float* terms, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(hn::Add(load(sums + i), load(terms + i)), sums + i);
  for (; i < count; ++i) sums[i] += terms[i];
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {
namespace {

/// The outputs along an axis for which one tap lies inside the image.
struct Reach {
  Reach(const WindowAxis& axis, int64_t tap) : shift(tap * axis.dilation - axis.pad_before) {
    const int64_t end =
        std::min(ceil_div(std::max<int64_t>(axis.input - shift, 0), axis.stride), axis.output);
    first = std::min(ceil_div(std::max<int64_t>(-shift, 0), axis.stride), end);
    count = end - first;
  }
  int64_t shift;
  int64_t first;
  int64_t count;
};

void add_tap(const ConvShape& shape, int64_t tap, const float* x, const PackedMatrix& weights, float* y,
             Workspace& workspace) {
  const WindowAxis down = shape.window.size() == 2 ? shape.window[0] : WindowAxis{};
  const WindowAxis& across = shape.window.back();
  const Reach rows(down, tap / across.kernel);
  const Reach columns(across, tap % across.kernel);
  const int64_t lines = shape.batch * rows.count;
  const int64_t length = columns.count * shape.output_channels;
  if (lines == 0 || length == 0) return;

  const auto locate = [&](int64_t first, int64_t count, const float** starts) {
    for (int64_t i = first; i < first + count; ++i) {
      const int64_t line = i / columns.count;
      const int64_t row =
          line / rows.count * down.input + (rows.first + line % rows.count) * down.stride + rows.shift;
      const int64_t column = (columns.first + i % columns.count) * across.stride + columns.shift;
      *starts++ = x + (row * across.input + column) * shape.input_channels;
    }
  };
  const ScratchScope scope(workspace);
  auto* products = workspace.scratch<float>(lines * length);
  constexpr int64_t kOneSegment[] = {0};
  gemm({lines * columns.count, locate, kOneSegment},
       weights.depth_range(tap * shape.input_channels, shape.input_channels), products, shape.output_channels,
       {}, workspace);
  workspace.parallel_ranges(lines, length / 4, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t row = line / rows.count * down.output + rows.first + line % rows.count;
      SARDONYX_DISPATCH(add_to)(y + (row * across.output + columns.first) * shape.output_channels,
                                products + line * length, length);
    }
  });
}

}  // namespace

bool tapwise_pays(const ConvShape& shape) {
  // Each tap makes a pass over its outputs, which takes this many channels to be small beside the product.
  constexpr int64_t kLeastChannels = 48;
  constexpr double kMostShareInside = 0.75;
  if (shape.groups != 1 || shape.window.size() > 2 || shape.input_channels < kLeastChannels ||
      shape.taps() == 1)
    return false;
  double share = 1;
  for (const WindowAxis& axis : shape.window) {
    int64_t inside = 0;
    for (int64_t tap = 0; tap < axis.kernel; ++tap) inside += Reach(axis, tap).count;
    share *= static_cast<double>(inside) / static_cast<double>(axis.kernel * axis.output);
  }
  return share <= kMostShareInside;
}

void convolve_tapwise(const ConvShape& shape, const float* x, const PackedMatrix& weights, float* y,
                      const Epilogue& epilogue, Workspace& workspace) {
  const int64_t filters = shape.output_channels;
  workspace.parallel_ranges(shape.output_pixels(), filters / 4, [&](int64_t begin, int64_t end) {
    for (int64_t offset = begin * filters; offset < end * filters; offset += filters) {
      if (epilogue.residual == nullptr) std::fill_n(y + offset, filters, 0.0F);
      if (epilogue.residual != nullptr && epilogue.residual != y)
        std::copy_n(epilogue.residual + offset, filters, y + offset);
      if (epilogue.bias != nullptr) SARDONYX_DISPATCH(add_to)(y + offset, epilogue.bias, filters);
    }
  });
  for (int64_t tap = 0; tap < shape.taps(); ++tap) add_tap(shape, tap, x, weights, y, workspace);
  workspace.parallel_ranges(shape.output_pixels(), filters / 2, [&](int64_t begin, int64_t end) {
    activate(epilogue.activation, y + begin * filters, y + begin * filters, (end - begin) * filters);
  });
}

}  // namespace sardonyx::kernels
#endif
