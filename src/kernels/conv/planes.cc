#include "kernels/conv/planes.h"

#include <utility>

#include "kernels/vector/strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/planes.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

/// A tile's vectors each have their own place in the planes, so it may span several short rows.
constexpr int kTileVectors = 8;

/// Sums `kVectors` vectors for `kFilters` filters from `first` on, into their planes at `targets`.
template <int kFilters, int kVectors>
HWY_NOINLINE void sum_tile(const float* const* corners, std::span<const PlaneTerm> terms,
                           const PlaneFilters& filters, int64_t first, int64_t plane_size,
                           const int64_t* targets) {
  Floats sums[kFilters][kVectors];
  const float* weights[kFilters];
  float* y = filters.sums + first * plane_size;
  HWY_UNROLL(3)
  for (int f = 0; f < kFilters; ++f) {
    weights[f] = filters.weights + (first + f) * filters.weight_stride;
    const Floats bias = splat(filters.bias != nullptr ? filters.bias[(first + f) * filters.bias_stride] : 0);
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) sums[f][v] = bias;
  }
  for (const PlaneTerm& term : terms) {
    Floats factors[kFilters];
    HWY_UNROLL(3)
    for (int f = 0; f < kFilters; ++f) factors[f] = splat(weights[f][term.weight]);
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      const Floats x = load(corners[v] + term.input);
      HWY_UNROLL(3)
      for (int f = 0; f < kFilters; ++f) sums[f][v] = hn::MulAdd(x, factors[f], sums[f][v]);
    }
  }
  if (filters.accumulates) {
    HWY_UNROLL(12)
    for (int i = 0; i < kFilters * kVectors; ++i) {
      Floats& sum = sums[i / kVectors][i % kVectors];
      sum = hn::Add(sum, load(y + i / kVectors * plane_size + targets[i % kVectors]));
    }
  }
  HWY_UNROLL(12)
  for (int i = 0; i < kFilters * kVectors; ++i)
    store(sums[i / kVectors][i % kVectors], y + i / kVectors * plane_size + targets[i % kVectors]);
}

}  // namespace

int64_t tile_size() { return kTileVectors * kLanes; }

void sum_planes(const Box& box, const float* x, int64_t row_stride, std::span<const PlaneTerm> terms,
                const PlaneFilters& filters) {
  constexpr int kHalf = kTileVectors / 2;
  const ImageStrides* result = filters.result;
  const int64_t plane_size = result != nullptr ? result->channel : box.plane_size;
  // In the result, a row's last vector overlaps the one before it.
  const int64_t last_column = (result != nullptr ? box.columns : box.pitch) - kLanes;
  const int64_t target_stride = result != nullptr ? result->row : 0;
  int64_t rows_left = box.rows;
  int64_t column = 0;
  int64_t target_row = 0;
  for (int64_t offset = 0; offset < box.plane_size; offset += kTileVectors * kLanes) {
    const float* corners[kTileVectors];
    int64_t targets[kTileVectors];
    for (int v = 0; v < kTileVectors; ++v) {
      corners[v] = x + column;
      targets[v] = result != nullptr ? target_row + column : offset + v * kLanes;
      if (column < last_column) {
        column = std::min(column + kLanes, last_column);
        continue;
      }
      // The last tile fills up by taking the last row again.
      column = 0;
      if (--rows_left > 0) x += row_stride, target_row += target_stride;
    }
    for (int64_t first = 0; first < filters.count;) {
      const int64_t left = filters.count - first;
      const int64_t count = kLanes == 1 ? 1 : left == 4 ? 2 : std::min<int64_t>(left, 3);
      if (count == 1) {
        sum_tile<1, kTileVectors>(corners, terms, filters, first, plane_size, targets);
      } else {
        const auto sum_half = count == 2 ? &sum_tile<2, kHalf> : &sum_tile<3, kHalf>;
        sum_half(corners, terms, filters, first, plane_size, targets);
        sum_half(corners + kHalf, terms, filters, first, plane_size, targets + kHalf);
      }
      first += count;
    }
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {
namespace {

class Boxes {
 public:
  Boxes(const ConvShape& shape, const Volume& window, int64_t planes, int64_t threads)
      : shape_(shape),
        window_(window),
        strides_(shape.input_channels, window, &WindowAxis::input, shape.channels_first),
        lanes_(vector_lanes()),
        tile_size_(SARDONYX_DISPATCH(tile_size)()),
        // Where channels lie side by side, one pass over the pixels fetches them all.
        size_{shape.channels_first ? 1 : shape.groups, 1, lanes_} {
    choose_size(planes, threads);
  }

  int64_t count() const { return count_of(size_); }

  Box at(int64_t index) const {
    const auto next = [&](int64_t count) { return std::exchange(index, index / count) % count; };
    const auto cut = [&](int64_t whole, int64_t part, int64_t& first, int64_t& length) {
      first = next(ceil_div(whole, part)) * part;
      length = std::min(part, whole - first);
    };
    Box box{};
    cut(window_[2].output, size_.columns, box.first_column, box.columns);
    cut(window_[1].output, size_.rows, box.first_row, box.rows);
    box.slice = next(window_[0].output);
    cut(shape_.groups, size_.groups, box.first_group, box.groups);
    box.image = index;
    box.pitch = round_up(box.columns, lanes_);
    box.plane_size = round_up(box.rows * box.pitch, tile_size_);
    return box;
  }

  Planes planes_of(const Box& box, const float* x, Workspace& workspace) const {
    const auto& [through, down, across] = window_;
    const int64_t channels = box.groups * shape_.group_inputs();
    const int64_t front = box.slice * through.stride - through.pad_before;
    const int64_t top = box.first_row * down.stride - down.pad_before;
    const int64_t left = box.first_column * across.stride - across.pad_before;
    const int64_t height = rows_read(box.rows);
    const int64_t length = phase_length(box.pitch);
    const Inside slices(front, through.dilation, through.kernel, through.input);
    const Inside rows(top, 1, height, down.input);
    const int64_t origin =
        box.image * strides_.image + box.first_group * shape_.group_inputs() * strides_.channel;
    const auto offset_of = [&](int64_t slice_tap, int64_t row, int64_t column) {
      return origin + (front + slice_tap * through.dilation) * strides_.slice + (top + row) * strides_.row +
             (left + column) * strides_.column;
    };
    auto* column_offsets = workspace.scratch<int64_t>(across.kernel);
    for (int64_t tap = 0, column = 0; tap < across.kernel; ++tap, column += across.dilation)
      column_offsets[tap] = column % across.stride * length + column / across.stride;

    // The image serves as it is if no window leaves it. The lanes past a row's end must stay in the tensor.
    if (strides_.column == 1 && across.stride == 1 && slices.count() == through.kernel &&
        rows.count() == height && left >= 0 && left + phase_length(box.columns) <= across.input &&
        offset_of(through.kernel - 1, height - 1, length) + (channels - 1) * strides_.channel <=
            shape_.batch * strides_.image) {
      return {x + offset_of(0, 0, 0),       strides_.channel, through.dilation * strides_.slice,
              down.dilation * strides_.row, column_offsets,   down.stride * strides_.row};
    }

    const int64_t row_size = checked_multiply(phases(), length);
    const int64_t slice_size = checked_multiply(height, row_size);
    const int64_t channel_size = checked_multiply(through.kernel, slice_size);
    auto* copy = workspace.scratch<float>(checked_multiply(channels, channel_size));
    std::fill_n(copy, channels * channel_size, 0.0F);
    const auto copy_columns = [&](int64_t phase, int64_t phases, int64_t first, int64_t end) {
      if (first >= end || slices.count() == 0 || rows.count() == 0) return;
      StridedCopy(sizeof(float), {{channels, slices.count(), rows.count(), phases, end - first}},
                  {{strides_.channel, through.dilation * strides_.slice, strides_.row, strides_.column,
                    across.stride * strides_.column}},
                  {{channel_size, slice_size, row_size, length, 1}})
          .run(x + offset_of(slices.first, rows.first, phase + first * across.stride),
               copy + slices.first * slice_size + rows.first * row_size + phase * length + first, workspace);
    };
    // The columns that all phases have are split in one pass. Then each may have one more at either end.
    const auto columns_of = [&](int64_t phase) {
      return Inside(left + phase, across.stride, length, across.input);
    };
    const int64_t first = columns_of(0).first;
    const int64_t end = std::max(columns_of(phases() - 1).end, first);
    copy_columns(0, phases(), first, end);
    for (int64_t phase = 0; phase < phases(); ++phase) {
      const Inside own = columns_of(phase);
      copy_columns(phase, 1, own.first, std::min(first, own.end));
      copy_columns(phase, 1, std::max(end, own.first), own.end);
    }
    return {copy, channel_size, slice_size, down.dilation * row_size, column_offsets, down.stride * row_size};
  }

 private:
  struct Size {
    int64_t groups;
    int64_t rows;
    int64_t columns;
  };

  int64_t phases() const { return std::min(window_[2].stride, window_[2].extent()); }
  int64_t phase_length(int64_t columns) const {
    return columns + (window_[2].extent() - 1) / window_[2].stride;
  }
  int64_t rows_read(int64_t rows) const { return (rows - 1) * window_[1].stride + window_[1].extent(); }

  int64_t count_of(const Size& size) const {
    return shape_.batch * window_[0].output * ceil_div(shape_.groups, size.groups) *
           ceil_div(window_[1].output, size.rows) * ceil_div(window_[2].output, size.columns);
  }

  /// Doubles a side at a time, while the box fits the level-2 cache and the threads have enough boxes.
  void choose_size(int64_t planes, int64_t threads) {
    constexpr double kMostFloats = 48 << 10;
    // In multiply-adds: a task should repay its start, and cannot be stopped.
    constexpr double kLeastWork = 200e3;
    constexpr double kMostWork = 50e6;
    // Copies and the hardware's prefetcher like long rows.
    constexpr int64_t kAspect = 16;
    const Size whole{shape_.groups, window_[1].output, round_up(window_[2].output, lanes_)};
    const auto real = [](int64_t count) { return static_cast<double>(count); };
    while (true) {
      const bool widens =
          size_.columns < whole.columns && (size_.columns < kAspect * size_.rows || size_.rows == whole.rows);
      const auto side = widens ? &Size::columns : size_.rows < whole.rows ? &Size::rows : &Size::groups;
      if (size_.*side == whole.*side) break;
      Size next = size_;
      next.*side = std::min(2 * size_.*side, whole.*side);
      const double sums = real(next.groups * planes) * real(next.rows * next.columns);
      const double inputs = real(next.groups * shape_.group_inputs() * window_[0].kernel) *
                            real(rows_read(next.rows)) * real(phases()) * real(phase_length(next.columns));
      const double work =
          sums / real(planes) * real(std::max(planes, shape_.group_outputs())) *
          real(shape_.group_inputs() * window_[0].kernel * window_[1].kernel * window_[2].kernel);
      const bool starves_threads = threads > 1 && work > kLeastWork && count_of(next) < 4 * threads;
      const bool lacks_a_tile = side != &Size::groups && size_.rows * size_.columns < tile_size_;
      if (!lacks_a_tile && (sums + inputs > kMostFloats || work > kMostWork || starves_threads)) break;
      size_ = next;
    }
    size_.columns = round_up(ceil_div(whole.columns, ceil_div(whole.columns, size_.columns)), lanes_);
  }

  const ConvShape& shape_;
  const Volume& window_;
  ImageStrides strides_;
  int64_t lanes_;
  int64_t tile_size_;
  Size size_;
};

}  // namespace

ImageStrides::ImageStrides(int64_t channels, const Volume& window, int64_t WindowAxis::* size,
                           bool channels_first)
    : column(channels_first ? 1 : channels),
      row(column * window[2].*size),
      slice(row * window[1].*size),
      channel(channels_first ? slice * window[0].*size : 1),
      image(slice * window[0].*size * (channels_first ? channels : 1)) {}

void for_each_box(const ConvShape& shape, const Volume& window, int64_t planes, const float* x,
                  Workspace& workspace, FunctionRef<void(const Box&, const Planes&, Workspace&)> visit) {
  if (window[1].output == 0 || window[2].output == 0) return;
  const Boxes boxes(shape, window, planes, workspace.threads());
  workspace.parallel_for(boxes.count(), [&](int64_t index, Workspace& local) {
    const Box box = boxes.at(index);
    visit(box, boxes.planes_of(box, x, local), local);
  });
}

void sum_planes(const Box& box, const Planes& planes, int64_t first_channel, std::span<const PlaneTerm> terms,
                const PlaneFilters& filters) {
  SARDONYX_DISPATCH(sum_planes)(box, planes.data + first_channel * planes.channel_stride, planes.row_stride,
                                terms, filters);
}

int64_t unpacked_size(const ConvShape& shape) {
  return shape.output_channels * shape.group_inputs() * shape.taps();
}

void copy_unpacked(const ConvShape& shape, const float* weights, float* packed, Workspace& /*workspace*/) {
  std::memcpy(packed, static_cast<const void*>(weights), unpacked_size(shape) * sizeof(float));
}

}  // namespace sardonyx::kernels
#endif
