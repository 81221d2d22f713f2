#include "kernels/image/resample.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/image/resample.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/row_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

/// `y` is the weighted sum of `source(0)` to `source(taps - 1)`.
template <class Source>
HWY_INLINE void blend(const Source& source, const float* weights, int64_t taps, int64_t count, float* y) {
  if (taps == 2) {
    const float* a = source(0);
    const float* b = source(1);
    const Floats a_weight = splat(weights[0]);
    const Floats b_weight = splat(weights[1]);
    return for_row(0, count, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      lanes.write(hn::MulAdd(lanes.read(b + i), b_weight, hn::Mul(lanes.read(a + i), a_weight)), y + i);
    });
  }
  for_row(0, count, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
    Floats sum = hn::Mul(lanes.read(source(0) + i), splat(weights[0]));
    for (int64_t k = 1; k < taps; ++k) sum = hn::MulAdd(lanes.read(source(k) + i), splat(weights[k]), sum);
    lanes.write(sum, y + i);
  });
}

}  // namespace

void blend_rows(const float* const* rows, const float* weights, int64_t taps, int64_t count, float* y) {
  blend([&](int64_t k) SARDONYX_LOOP_BODY { return rows[k]; }, weights, taps, count, y);
}

void blend_pixels(const ResampledAxis& axis, const float* weights, int64_t inner, const float* x, float* y) {
  for (int64_t o = 0; o < axis.output; ++o) {
    const float* first = x + axis.first[o] * inner;
    blend([&](int64_t k) SARDONYX_LOOP_BODY { return first + k * inner; }, weights + o * axis.taps,
          axis.counts[o], inner, y + o * inner);
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {
namespace {

void blend_rows(const float* const* rows, const float* weights, int64_t taps, int64_t count, float* y) {
  SARDONYX_DISPATCH(blend_rows)(rows, weights, taps, count, y);
}

void blend_rows(const double* const* rows, const double* weights, int64_t taps, int64_t count, double* y) {
  for (int64_t i = 0; i < count; ++i) {
    y[i] = 0;
    for (int64_t k = 0; k < taps; ++k) y[i] += rows[k][i] * weights[k];
  }
}

template <class T>
void blend_elements(const ResampledAxis& axis, const T* weights, int64_t inner, const T* x, T* y) {
  const int64_t* first = axis.first.data();
  const int64_t* counts = axis.counts.data();
  if (axis.taps == 2 && inner == 1) {
    for (int64_t o = 0; o < axis.output; ++o) {
      const T sum = x[first[o]] * weights[2 * o];
      y[o] = counts[o] == 2 ? sum + x[first[o] + 1] * weights[2 * o + 1] : sum;
    }
    return;
  }
  for (int64_t o = 0; o < axis.output; ++o, weights += axis.taps) {
    for (int64_t i = 0; i < inner; ++i) {
      T sum = 0;
      for (int64_t k = 0; k < counts[o]; ++k) sum += x[(first[o] + k) * inner + i] * weights[k];
      *y++ = sum;
    }
  }
}

/// Pixels have `kBytes`, or else `bytes`.
template <size_t kBytes>
void copy_pixels(const ResampledAxis& axis, size_t bytes, const std::byte* x, std::byte* y) {
  if (kBytes != 0) bytes = kBytes;
  HWY_UNROLL(4)
  for (const int64_t source : axis.first) {
    std::memcpy(y, x + source * bytes, bytes);
    y += bytes;
  }
}

}  // namespace

Resampler::Resampler(std::vector<ResampledAxis> axes, const Workspace& workspace) {
  for (; !axes.empty() && axes.back().first.empty(); axes.pop_back()) inner_ *= axes.back().input;
  // Large pixels are rows in their own right, which leaves more to share among threads.
  const bool alone =
      std::ranges::count_if(axes, [](const ResampledAxis& axis) { return !axis.first.empty(); }) == 1;
  if (!axes.empty() && inner_ < (alone ? 128 : 2048)) {
    along_ = std::move(axes.back());
    axes.pop_back();
    const std::vector<double>& weights = along_.weights;
    float_weights_.reserve(weights.size());
    workspace.serial_ranges(std::ssize(weights), 10, [&](int64_t begin, int64_t end) {
      float_weights_.insert(float_weights_.end(), weights.begin() + begin, weights.begin() + end);
    });
  }
  for (ResampledAxis& axis : axes) {
    input_rows_ *= axis.input;
    output_rows_ *= axis.output;
    sources_per_row_ *= axis.taps;
    if (axis.first.empty() && !outer_.empty() && outer_.back().first.empty()) {
      outer_.back().output = outer_.back().input *= axis.input;
    } else {
      outer_.push_back(std::move(axis));
    }
  }
}

int64_t* Resampler::position_of(int64_t row, Workspace& workspace) const {
  auto* position = workspace.scratch<int64_t>(std::ssize(outer_));
  for (size_t i = outer_.size(); i-- > 0; row /= outer_[i].output) position[i] = row % outer_[i].output;
  return position;
}

void Resampler::advance(int64_t* position) const {
  for (size_t i = outer_.size(); i-- > 0;) {
    if (++position[i] < outer_[i].output) return;
    position[i] = 0;
  }
}

void Resampler::copy_nearest(const void* x, void* y, size_t element_bytes, Workspace& workspace) const {
  const size_t pixel = inner_ * element_bytes;
  const size_t row_bytes = along_.output * pixel;
  const auto copy = pixel == 1 ? copy_pixels<1> : pixel == 4 ? copy_pixels<4> : copy_pixels<0>;
  workspace.parallel_ranges(
      output_rows_, along_.output + static_cast<int64_t>(row_bytes / 8) + 20,
      [&](int64_t begin, int64_t end, Workspace& local) {
        int64_t* position = position_of(begin, local);
        std::byte* to = static_cast<std::byte*>(y) + begin * row_bytes;
        for (int64_t row = begin, previous = -1; row < end; ++row, to += row_bytes, advance(position)) {
          int64_t source = 0;
          for (size_t i = 0; i < outer_.size(); ++i) {
            source = source * outer_[i].input +
                     (outer_[i].first.empty() ? position[i] : outer_[i].first[position[i]]);
          }
          const std::byte* from = static_cast<const std::byte*>(x) + source * along_.input * pixel;
          if (source == previous || along_.first.empty()) {
            std::memcpy(to, source == previous ? to - row_bytes : from, row_bytes);
          } else {
            copy(along_, pixel, from, to);
          }
          previous = source;
        }
      });
}

template <class T>
int64_t Resampler::source_rows(const int64_t* position, int64_t* rows, T* weights) const {
  int64_t count = 1;
  rows[0] = 0;
  weights[0] = 1;
  for (size_t i = 0; i < outer_.size(); ++i) {
    const ResampledAxis& axis = outer_[i];
    const bool fixed = axis.first.empty();
    const int64_t first = fixed ? position[i] : axis.first[position[i]];
    const int64_t taps = fixed ? 1 : axis.counts[position[i]];
    for (int64_t j = count; j-- > 0;) {
      const int64_t row = rows[j] * axis.input + first;
      const T weight = weights[j];
      for (int64_t k = 0; k < taps; ++k) {
        rows[j * taps + k] = row + k;
        weights[j * taps + k] =
            fixed ? weight : static_cast<T>(weight * axis.weights[position[i] * axis.taps + k]);
      }
    }
    count *= taps;
  }
  return count;
}

template <class T>
void Resampler::resample_row(const T* x, T* y) const {
  if constexpr (std::is_same_v<T, double>) {
    blend_elements(along_, along_.weights.data(), inner_, x, y);
  } else if (inner_ < 3) {
    blend_elements(along_, float_weights_.data(), inner_, x, y);
  } else {
    SARDONYX_DISPATCH(blend_pixels)(along_, float_weights_.data(), inner_, x, y);
  }
}

template <class T>
void Resampler::interpolate(const T* x, T* y, Workspace& workspace) const {
  const int64_t input_row = along_.input * inner_;
  const int64_t output_row = along_.output * inner_;
  const int64_t sources = sources_per_row_;
  // Resampling a row costs more than blending rows, so it is done on whichever side has fewer.
  const bool resamples = !along_.first.empty();
  const bool resamples_first = resamples && output_rows_ > input_rows_ && sources <= 64;
  const int64_t cost = (sources * std::max(input_row, output_row) + along_.taps * output_row) / 4 + 50;
  workspace.parallel_ranges(output_rows_, cost, [&](int64_t begin, int64_t end, Workspace& local) {
    int64_t* position = position_of(begin, local);
    auto* rows = local.scratch<int64_t>(sources);
    T* weights = local.scratch<T>(sources);
    auto* pointers = local.scratch<const T*>(sources);
    // Resampled input rows, kept for the next output rows; or else one blended row.
    T* buffer = local.scratch<T>(resamples_first ? sources * output_row : input_row);
    auto* held = local.scratch<int64_t>(sources);
    std::fill_n(held, sources, -1);
    int64_t count = 0;
    const auto resampled = [&](int64_t row) {
      int64_t slot = std::find(held, held + sources, row) - held;
      if (slot == sources) {
        for (slot = 0; std::find(rows, rows + count, held[slot]) != rows + count;) ++slot;
        held[slot] = row;
        resample_row(x + row * input_row, buffer + slot * output_row);
      }
      return buffer + slot * output_row;
    };
    for (T* to = y + begin * output_row; to < y + end * output_row; to += output_row, advance(position)) {
      count = source_rows(position, rows, weights);
      for (int64_t k = 0; k < count; ++k)
        pointers[k] = resamples_first ? resampled(rows[k]) : x + rows[k] * input_row;
      if (resamples_first || !resamples) {
        blend_rows(pointers, weights, count, output_row, to);
      } else {
        blend_rows(pointers, weights, count, input_row, buffer);
        resample_row(buffer, to);
      }
    }
  });
}

template void Resampler::interpolate(const float*, float*, Workspace&) const;
template void Resampler::interpolate(const double*, double*, Workspace&) const;

}  // namespace sardonyx::kernels
#endif
