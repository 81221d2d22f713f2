#include "kernels/image/pool.h"

#include "base/memory_cap.h"
#include "base/stop_checks.h"
#include "kernels/vector/strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/image/pool.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/row_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

template <bool kMax>
constexpr float kNeutral = kMax ? -std::numeric_limits<float>::infinity() : 0;

template <bool kMax>
HWY_INLINE Floats join(Floats total, Floats value) {
  return kMax ? hn::Max(value, total) : hn::Add(total, value);
}

template <bool kMax>
HWY_INLINE Floats finish(Floats total, float divisor) {
  return kMax ? total : hn::Div(total, splat(divisor));
}

/// A rectangle of taps: `columns` of them, `step` floats apart, in each row that starts at a pixel of
/// `starts`.
struct Patch {
  const int64_t* starts;
  int64_t rows;
  int64_t channels;
  int64_t columns;
  int64_t step;
};

/// Pools `count` neighbouring floats. A divisor of 1 leaves sums as they are.
template <bool kMax>
HWY_INLINE void pool_patch(const Patch patch, const float* x, int64_t count, float divisor, float* y) {
  const auto for_taps = [&](int64_t i, const auto& body) SARDONYX_LOOP_BODY {
    for (int64_t row = 0; row < patch.rows; ++row) {
      const float* tap = x + patch.starts[row] * patch.channels + i;
      for (int64_t column = 0; column < patch.columns; ++column) body(tap + column * patch.step);
    }
  };
  const auto strips = [&]<int kVectors>(int64_t i) SARDONYX_LOOP_BODY {
    for (; i + kVectors * kLanes <= count; i += kVectors * kLanes) {
      Floats totals[kVectors];
      HWY_UNROLL(8)
      for (int k = 0; k < kVectors; ++k) totals[k] = splat(kNeutral<kMax>);
      for_taps(i, [&](const float* tap) SARDONYX_LOOP_BODY {
        HWY_UNROLL(8)
        for (int k = 0; k < kVectors; ++k) totals[k] = join<kMax>(totals[k], load(tap + k * kLanes));
      });
      HWY_UNROLL(8)
      for (int k = 0; k < kVectors; ++k)
        store(divisor == 1 ? totals[k] : finish<kMax>(totals[k], divisor), y + i + k * kLanes);
    }
    return i;
  };
  int64_t done = 0;
  // Without vectors, the wide strips would not repay their code.
  if constexpr (kLanes > 1) done = strips.template operator()<8>(done);
  done = strips.template operator()<2>(done);
  for_row(done, count, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
    Floats total = splat(kNeutral<kMax>);
    for_taps(i, [&](const float* tap) SARDONYX_LOOP_BODY { total = join<kMax>(total, lanes.read(tap)); });
    lanes.write(finish<kMax>(total, divisor), y + i);
  });
}

/// Pools the input rows of one output row into one.
template <bool kMax>
HWY_NOINLINE void merge_rows(const PoolTaps& taps, const PoolTaps::Span& row, int64_t channels,
                             const float* x, float* merged) {
  pool_patch<kMax>({taps.row_starts.data() + row.first, row.count, channels, 1, 0}, x,
                   taps.last.input * channels, 1, merged);
}

/// Vectors run along the channels.
template <bool kMax>
HWY_NOINLINE void pool_pixels(const PoolTaps& taps, int64_t channels, const float* x, float* y, int64_t begin,
                              int64_t end, Workspace& workspace) {
  const WindowAxis& axis = taps.last;
  // Where windows overlap much, merging their rows first saves most of the reads.
  const bool separate = taps.rows.size() > 1 && axis.kernel > axis.stride + 1;
  float* merged = separate ? workspace.scratch<float>(axis.input * channels) : nullptr;
  static constexpr int64_t kOnlyRow = 0;
  for (int64_t pixel = begin; pixel < end;) {
    const PoolTaps::Span& row = taps.rows[pixel % taps.output_size / axis.output];
    const float* from = x + pixel / taps.output_size * taps.input_size * channels;
    Patch patch{taps.row_starts.data() + row.first, row.count, channels, 0, axis.dilation * channels};
    if (separate && row.count > 1) {
      merge_rows<kMax>(taps, row, channels, from, merged);
      from = merged;
      patch.starts = &kOnlyRow;
      patch.rows = 1;
    }
    for (int64_t i = pixel % axis.output; i < axis.output && pixel < end; ++i, ++pixel) {
      const PoolTaps::Span& column = taps.columns[i];
      patch.columns = column.count;
      pool_patch<kMax>(patch, from + column.first * channels, channels, row.divisor * column.divisor,
                       y + pixel * channels);
    }
  }
}

/// Reads floats that lie `stride` apart.
HWY_INLINE Floats load_apart(const float* from, int64_t stride) {
  if (stride == 1) return load(from);
#if HWY_TARGET != HWY_SCALAR
  if (stride == 2) return hn::ConcatEven(kF32, load(from + kLanes), load(from));
#endif
  const hn::RebindToSigned<FloatTag> indices;
  return hn::GatherIndex(kF32, from,
                         hn::Mul(hn::Iota(indices, 0), hn::Set(indices, static_cast<int32_t>(stride))));
}

/// Vectors run along the rows of single planes.
template <bool kMax>
HWY_NOINLINE void pool_planes(const PoolTaps& taps, const float* x, float* y, int64_t begin, int64_t end,
                              Workspace& workspace) {
  const WindowAxis axis = taps.last;
  const int64_t outputs = round_up(axis.output, kLanes);
  const int64_t width = std::max(outputs * axis.stride + axis.extent(), axis.pad_before + axis.input);
  float* padded = workspace.scratch<float>(width);
  std::fill_n(padded, width, kNeutral<kMax>);
  float* divisors = workspace.scratch<float>(outputs);
  for (int64_t i = 0; i < outputs; ++i) divisors[i] = i < axis.output ? taps.columns[i].divisor : 1;

  const auto rows = static_cast<int64_t>(taps.rows.size());
  x += begin / rows * taps.input_size;
  y += begin * axis.output;
  for (int64_t item = begin, row = begin % rows; item < end; ++item, y += axis.output) {
    merge_rows<kMax>(taps, taps.rows[row], 1, x, padded + axis.pad_before);
    const Floats row_divisor = splat(taps.rows[row].divisor);
    for_row(0, axis.output, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      const float* from = padded + i * axis.stride;
      Floats total = load_apart(from, axis.stride);
      for (int64_t k = 1; k < axis.kernel; ++k)
        total = join<kMax>(total, load_apart(from + k * axis.dilation, axis.stride));
      lanes.write(kMax ? total : hn::Div(total, hn::Mul(load(divisors + i), row_divisor)), y + i);
    });
    if (++row == rows) {
      row = 0;
      x += taps.input_size;
    }
  }
}

}  // namespace

void pool_pixel_range(Pooling pooling, const PoolTaps& taps, int64_t channels, const float* x, float* y,
                      int64_t begin, int64_t end, Workspace& workspace) {
  (pooling == Pooling::kMax ? pool_pixels<true> : pool_pixels<false>)(taps, channels, x, y, begin, end,
                                                                      workspace);
}

void pool_row_range(Pooling pooling, const PoolTaps& taps, const float* x, float* y, int64_t begin,
                    int64_t end, Workspace& workspace) {
  (pooling == Pooling::kMax ? pool_planes<true> : pool_planes<false>)(taps, x, y, begin, end, workspace);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {
namespace {

std::vector<PoolTaps::Span> spans_along(const WindowAxis& axis, bool count_padding,
                                        const Workspace& workspace) {
  std::vector<PoolTaps::Span> spans;
  spans.reserve(axis.output);
  StopChecks checks(workspace);
  for (int64_t i = 0; i < axis.output; ++i) {
    checks.count(100);
    const int64_t start = i * axis.stride - axis.pad_before;
    const auto taps_before = [&](int64_t limit) {
      return std::min(axis.kernel, ceil_div(std::max<int64_t>(limit - start, 0), axis.dilation));
    };
    const int64_t skipped = taps_before(0);
    const int64_t count = taps_before(axis.input) - skipped;
    // What a last window in ceil mode covers beyond the padding never counts.
    const int64_t divisor = count_padding ? taps_before(axis.input + axis.pad_after) : count;
    spans.push_back({count > 0 ? start + skipped * axis.dilation : 0, count, static_cast<float>(divisor)});
  }
  return spans;
}

/// The place of a position, when those `dilation` apart are listed together: 0, 2, 4, 1, 3.
int64_t place_of(int64_t position, const WindowAxis& axis) {
  const int64_t first = position % axis.dilation;
  return first * (axis.input / axis.dilation) + std::min(first, axis.input % axis.dilation) +
         position / axis.dilation;
}

/// Whether rows are too short to fill vectors, so that it pays to put planes side by side.
bool has_short_rows(const PoolTaps& taps) {
  constexpr int64_t kSmallPlane = 1 << 10;
  constexpr int64_t kLongestSignal = 16 << 10;
  return taps.rows.size() == 1 && taps.most_rows_in_window == 1
             ? taps.last.output < 8 && taps.input_size <= kLongestSignal
             : taps.last.output < 24 && taps.input_size <= kSmallPlane && taps.output_size <= kSmallPlane;
}

/// Pools several planes at a time, as the channels of one image.
void pool_side_by_side(Pooling pooling, const PoolTaps& taps, int64_t planes, int64_t plane_cost,
                       const float* x, float* y, Workspace& workspace) {
  const int64_t inputs = taps.input_size;
  const int64_t outputs = taps.output_size;
  const int64_t most = std::clamp<int64_t>((16 << 10) / (inputs + outputs) / 16 * 16, 16, 256);
  workspace.parallel_ranges(
      ceil_div(planes, most), most * plane_cost, [&](int64_t begin, int64_t end, Workspace& local) {
        for (int64_t first = begin * most; first < end * most; first += most) {
          const ScratchScope scope(local);
          const int64_t count = std::min(most, planes - first);
          auto* image = local.scratch<float>(count * inputs);
          auto* pooled = local.scratch<float>(count * outputs);
          StridedCopy(sizeof(float), {{count, inputs}}, {{inputs, 1}}, {{1, count}})
              .run(x + first * inputs, image, local);
          SARDONYX_DISPATCH(pool_pixel_range)(pooling, taps, count, image, pooled, 0, outputs, local);
          StridedCopy(sizeof(float), {{count, outputs}}, {{1, count}}, {{outputs, 1}})
              .run(pooled, y + first * outputs, local);
        }
      });
}

}  // namespace

PoolTaps::PoolTaps(const Window& window, bool count_padding, const Workspace& workspace)
    : last(window.back()),
      input_size(product_of(window, &WindowAxis::input)),
      output_size(product_of(window, &WindowAxis::output)),
      columns(spans_along(last, count_padding, workspace)),
      rows{{0, 1, 1}},
      row_starts{0} {
  int64_t pitch = input_size;
  for (size_t i = 0; i + 1 < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    pitch /= std::max<int64_t>(axis.input, 1);
    const std::vector<Span> spans = spans_along(axis, count_padding, workspace);
    const std::vector<Span> outer_rows = std::exchange(rows, {});
    const std::vector<int64_t> outer_starts = std::exchange(row_starts, {});
    // An empty image has no rows to read, however long this axis is.
    const int64_t positions = input_size > 0 ? axis.input : 0;
    double outer_taps = 0;
    for (const Span& outer : outer_rows) outer_taps += static_cast<double>(outer.count);
    require_room(outer_taps * static_cast<double>(positions) * sizeof(int64_t));
    for (const Span& outer : outer_rows) {
      for (const Span& span : spans) {
        const int64_t count = positions > 0 ? outer.count * span.count : 0;
        const int64_t first =
            count > 0 ? std::ssize(row_starts) + outer.count * place_of(span.first, axis) : 0;
        rows.push_back({first, count, outer.divisor * span.divisor});
      }
      for (int64_t first = 0; first < std::min(axis.dilation, positions); ++first) {
        for (int64_t position = first; position < positions; position += axis.dilation) {
          for (int64_t j = 0; j < outer.count; ++j)
            row_starts.push_back(outer_starts[outer.first + j] + position * pitch);
        }
      }
    }
  }
  for (const Span& row : rows) most_rows_in_window = std::max(most_rows_in_window, row.count);
}

void pool(Pooling pooling, const PoolTaps& taps, int64_t images, int64_t channels, const float* x, float* y,
          Workspace& workspace) {
  const WindowAxis& axis = taps.last;
  const auto rows = static_cast<int64_t>(taps.rows.size());
  const int64_t taps_per_pixel = (taps.most_rows_in_window + 1) * std::min(axis.kernel, axis.input);
  // A row is copied together with its padding, which must not dwarf it.
  const bool modest =
      axis.pad_before + axis.pad_after + axis.extent() <= 3 * axis.input + 64 && axis.stride <= 1024;
  // A task cannot be stopped, so a row that takes long is cut into pixels.
  const bool is_brief = static_cast<double>(taps_per_pixel) * static_cast<double>(axis.output) < 1e8;
  if (channels == 1 && images >= 16 && taps.output_size > 0 && has_short_rows(taps)) {
    return pool_side_by_side(pooling, taps, images, taps.input_size + taps_per_pixel * taps.output_size / 8,
                             x, y, workspace);
  }
  if (channels == 1 && modest && is_brief) {
    workspace.parallel_ranges(images * rows, taps_per_pixel * axis.output / 8 + 50,
                              [&](int64_t begin, int64_t end, Workspace& local) {
                                SARDONYX_DISPATCH(pool_row_range)(pooling, taps, x, y, begin, end, local);
                              });
    return;
  }
  // Whole rows go to a thread, unless an image has only one.
  const int64_t unit = rows > 1 && is_brief ? axis.output : 1;
  workspace.parallel_ranges(images * taps.output_size / unit, unit * taps_per_pixel * (channels / 8 + 1),
                            [&](int64_t begin, int64_t end, Workspace& local) {
                              SARDONYX_DISPATCH(pool_pixel_range)(pooling, taps, channels, x, y, begin * unit,
                                                                  end * unit, local);
                            });
}

}  // namespace sardonyx::kernels
#endif
