#include "kernels/image/byte_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/image/byte_pool.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/vector/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

// Signed codes are raised by 128, by flipping their sign bits, so that one loop serves both types.

using ByteTag = hn::ScalableTag<uint8_t>;
constexpr int64_t kByteLanes = hn::MaxLanes(ByteTag{});

uint8_t sign_bit(const BytePooling& how) { return static_cast<uint8_t>(how.input.type.lowest()); }

/// `columns` pixels, `step` bytes apart, in each row that starts at a pixel of `starts`.
struct Patch {
  const uint8_t* x;
  const int64_t* starts;
  int64_t rows;
  int64_t channels;
  int64_t columns;
  int64_t step;

  template <class Body>
  HWY_INLINE void for_each_pixel(const Body& body) const {
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* pixel = x + starts[row] * channels;
      for (int64_t column = 0; column < columns; ++column, pixel += step) body(pixel);
    }
  }
};

/// The patch has at least a vector of channels, and the last vector overlaps the one before it.
template <class Tag>
HWY_INLINE void find_maxima(Tag tag, const Patch patch, uint8_t sign, uint8_t* y) {
  constexpr int64_t kStep = hn::MaxLanes(Tag{});
  const auto signs = hn::Set(tag, sign);
  for (int64_t next = 0; next < patch.channels; next += kStep) {
    const int64_t i = std::min(next, patch.channels - kStep);
    auto best = hn::Zero(tag);
    patch.for_each_pixel([&](const uint8_t* pixel) SARDONYX_INLINE_LAMBDA {
      best = hn::Max(best, hn::Xor(hn::LoadU(tag, pixel + i), signs));
    });
    hn::StoreU(hn::Xor(best, signs), tag, y + i);
  }
}

HWY_NOINLINE void pool_patch(const BytePooling& how, const Patch patch, float divisor, uint8_t* y) {
  const uint8_t sign = sign_bit(how);
  if (how.pooling == Pooling::kMax) {
    if (patch.channels >= kByteLanes) return find_maxima(ByteTag{}, patch, sign, y);
    if (patch.channels >= 16) return find_maxima(hn::CappedTag<uint8_t, 16>{}, patch, sign, y);
    return find_maxima(hn::CappedTag<uint8_t, 1>{}, patch, sign, y);
  }
  const Words signs = hn::Set(kWords, sign);
  const int64_t zero = static_cast<int64_t>(how.input.zero_point) + sign;
  const Words start = hn::Set(kWords, static_cast<int32_t>(-zero * patch.rows * patch.columns));
  const Floats ratio = splat(how.input.scale / how.output.scale);
  ByteEncoder(how.output).write(y, patch.channels, [&](int64_t i, int64_t lanes) SARDONYX_INLINE_LAMBDA {
    Words sum = start;
    patch.for_each_pixel([&](const uint8_t* pixel) SARDONYX_INLINE_LAMBDA {
      sum = hn::Add(sum, hn::Xor(load_codes(pixel + i, lanes), signs));
    });
    return hn::Mul(hn::Div(hn::ConvertTo(kF32, sum), splat(divisor)), ratio);
  });
}

}  // namespace

void pool_byte_pixels(const BytePooling& how, const PoolTaps& taps, int64_t channels, const uint8_t* x,
                      uint8_t* y, int64_t begin, int64_t end) {
  const WindowAxis& axis = taps.last;
  for (int64_t pixel = begin; pixel < end;) {
    const PoolTaps::Span& row = taps.rows[pixel % taps.output_size / axis.output];
    const uint8_t* image = x + pixel / taps.output_size * taps.input_size * channels;
    for (int64_t i = pixel % axis.output; i < axis.output && pixel < end; ++i, ++pixel) {
      const PoolTaps::Span& column = taps.columns[i];
      pool_patch(how,
                 {image + column.first * channels, taps.row_starts.data() + row.first, row.count, channels,
                  column.count, axis.dilation * channels},
                 row.divisor * column.divisor, y + pixel * channels);
    }
  }
}

/// Pools `count` neighbouring channels of an image.
void pool_byte_channels(const BytePooling& how, const uint8_t* x, int64_t pixels, int64_t channels,
                        int64_t count, uint8_t* y) {
  static constexpr int64_t kOnlyRow = 0;
  pool_patch(how, {x, &kOnlyRow, 1, count, pixels, channels}, static_cast<float>(pixels), y);
}

void pool_byte_planes(const BytePooling& how, const uint8_t* x, int64_t planes, int64_t pixels, uint8_t* y) {
  constexpr ByteTag kBytes;
  const uint8_t sign = sign_bit(how);
  const auto signs = hn::Set(kBytes, sign);
  const int64_t whole = pixels / kByteLanes * kByteLanes;
  if (how.pooling == Pooling::kMax) {
    for (int64_t plane = 0; plane < planes; ++plane, x += pixels) {
      auto best = hn::Zero(kBytes);
      for (int64_t i = 0; i < whole; i += kByteLanes)
        best = hn::Max(best, hn::Xor(hn::LoadU(kBytes, x + i), signs));
      uint8_t lanes[kByteLanes];
      hn::StoreU(best, kBytes, lanes);
      uint8_t most = *std::ranges::max_element(lanes);
      for (int64_t i = whole; i < pixels; ++i) most = std::max<uint8_t>(most, x[i] ^ sign);
      y[plane] = most ^ sign;
    }
    return;
  }
  const int64_t zero = static_cast<int64_t>(how.input.zero_point) + sign;
  const float ratio = how.input.scale / how.output.scale;
  const auto mean_of = [&](const uint8_t* plane) SARDONYX_INLINE_LAMBDA {
    using Sums = hn::DFromV<decltype(hn::SumsOf8(signs))>;
    auto sums = hn::Zero(Sums{});
    for (int64_t i = 0; i < whole; i += kByteLanes)
      sums = hn::Add(sums, hn::SumsOf8(hn::Xor(hn::LoadU(kBytes, plane + i), signs)));
    int64_t sum = static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(Sums{}, sums))) - zero * pixels;
    HWY_UNROLL(4)
    for (int64_t i = whole; i < pixels; ++i) sum += plane[i] ^ sign;
    return static_cast<float>(sum) / static_cast<float>(pixels) * ratio;
  };
  constexpr int64_t kBatch = 64;
  constexpr float kOne = 1;
  for (int64_t first = 0; first < planes; first += kBatch) {
    float steps[kBatch];
    const int64_t count = std::min(kBatch, planes - first);
    for (int64_t i = 0; i < count; ++i) steps[i] = mean_of(x + (first + i) * pixels);
    kernels::quantize(steps, y + first, count, how.output.type, {&kOne, &how.output.zero_point});
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void pool_bytes(const BytePooling& how, const PoolTaps& taps, int64_t images, int64_t channels,
                const uint8_t* x, uint8_t* y, Workspace& workspace) {
  const int64_t window = (taps.most_rows_in_window + 1) * std::min(taps.last.kernel, taps.last.input);
  workspace.parallel_ranges(images * taps.output_size, window * (channels / 16 + 1) + 20,
                            [&](int64_t begin, int64_t end) {
                              SARDONYX_DISPATCH(pool_byte_pixels)(how, taps, channels, x, y, begin, end);
                            });
}

void pool_all_bytes(const BytePooling& how, int64_t images, int64_t pixels, int64_t channels,
                    const uint8_t* x, uint8_t* y, Workspace& workspace) {
  // An empty image has a mean of 0, as it has in floats.
  if (pixels == 0) {
    const float code =
        how.pooling == Pooling::kMax ? static_cast<float>(how.input.type.lowest()) : how.output.zero_point;
    std::fill_n(y, images * channels, static_cast<uint8_t>(static_cast<int>(code)));
    return;
  }
  if (channels == 1) {
    return workspace.parallel_ranges(images, pixels / 16 + 30, [&](int64_t begin, int64_t end) {
      SARDONYX_DISPATCH(pool_byte_planes)(how, x + begin * pixels, end - begin, pixels, y + begin);
    });
  }
  constexpr int64_t kChannels = 64;
  const int64_t parts = ceil_div(channels, kChannels);
  workspace.parallel_ranges(
      images * parts, pixels * 8 + 30, [&](int64_t begin, int64_t end, Workspace& local) {
        for (int64_t item = begin; item < end; ++item) {
          const int64_t first = item % parts * kChannels;
          const int64_t count = std::min(kChannels, channels - first);
          const uint8_t* from = x + item / parts * pixels * channels + first;
          uint8_t* to = y + item / parts * channels + first;
          if (pixels <= kLargestByteWindow) {
            SARDONYX_DISPATCH(pool_byte_channels)(how, from, pixels, channels, count, to);
            continue;
          }
          // Only a plane's sum has 64 bits.
          const ScratchScope scope(local);
          auto* plane = local.scratch<uint8_t>(pixels);
          for (int64_t channel = 0; channel < count; ++channel) {
            local.check_stop();
            for (int64_t i = 0; i < pixels; ++i) plane[i] = from[i * channels + channel];
            SARDONYX_DISPATCH(pool_byte_planes)(how, plane, 1, pixels, to + channel);
          }
        }
      });
}

}  // namespace sardonyx::kernels
#endif
