// Transposed convolution with vectors along the image's rows: see planes.h. The outputs of one phase of the
// stride are an ordinary convolution, with every stride-th tap in reverse.

#include "kernels/conv/conv.h"
#include "kernels/conv/planes.h"

namespace sardonyx::kernels {
namespace {

/// The window of that convolution. Its output `i` stands for the stride's worth of outputs from `first_of(i)`
/// on.
WindowAxis phase_window(const WindowAxis& axis) {
  const int64_t kernel = ceil_div(axis.kernel, axis.stride);
  const int64_t skipped = axis.pad_before / axis.stride;
  return {.input = axis.output,
          .output = ceil_div(axis.input + axis.pad_before, axis.stride) - skipped,
          .kernel = kernel,
          .pad_before = kernel - 1 - skipped};
}

int64_t first_of(const WindowAxis& axis, int64_t i) {
  return i * axis.stride - axis.pad_before % axis.stride;
}

/// One phase along each axis.
using Phase = std::array<int64_t, 3>;

class PlanarTransposed {
 public:
  PlanarTransposed(const ConvShape& shape, const float* weights, float* y, const Epilogue& epilogue)
      : shape_(shape),
        window_(squeezed(shape.window)),
        phases_{phase_window(window_[0]), phase_window(window_[1]), phase_window(window_[2])},
        strides_(shape.output_channels, window_, &WindowAxis::input, shape.channels_first),
        weights_(weights),
        y_(y),
        epilogue_(epilogue) {}

  void run(const float* x, Workspace& workspace) const {
    const int64_t planes = shape_.group_outputs() * product_of(shape_.window, &WindowAxis::stride);
    for_each_box(shape_, phases_, planes, x, workspace,
                 [&](const Box& box, const Planes& inputs, Workspace& local) {
                   for (int64_t through = 0; through < window_[0].stride; ++through) {
                     const int64_t slice = first_of(window_[0], box.slice) + through;
                     if (slice < 0 || slice >= window_[0].input) continue;
                     for (int64_t down = 0; down < window_[1].stride; ++down) {
                       // Along a row, the phases that have equally many taps read the same inputs.
                       const int64_t longer = window_[2].kernel % window_[2].stride;
                       if (longer > 0) make_phases(box, inputs, {through, down, 0}, longer, local);
                       make_phases(box, inputs, {through, down, longer}, window_[2].stride - longer, local);
                     }
                   }
                 });
  }

 private:
  std::span<const PlaneTerm> terms_of(const Phase& phase, const Planes& planes, Workspace& workspace) const {
    const auto& [through, down, across] = window_;
    const int64_t channel_weights = shape_.group_outputs() * shape_.taps();
    auto* terms = workspace.scratch<PlaneTerm>(shape_.group_inputs() * phases_[0].kernel * phases_[1].kernel *
                                               phases_[2].kernel);
    size_t count = 0;
    for (int64_t channel = 0; channel < shape_.group_inputs(); ++channel) {
      for (int64_t i = phase[0], slice = phases_[0].kernel - 1; i < through.kernel;
           i += through.stride, --slice) {
        for (int64_t j = phase[1], row = phases_[1].kernel - 1; j < down.kernel; j += down.stride, --row) {
          const int64_t first = channel * channel_weights + (i * down.kernel + j) * across.kernel;
          int64_t column = phases_[2].kernel;
          for (int64_t k = phase[2]; k < across.kernel; k += across.stride)
            terms[count++] = {planes.offset_of(channel, slice, row, --column), first + k};
        }
      }
    }
    return {terms, count};
  }

  /// Makes `count` phases along the rows, from `first` on.
  void make_phases(const Box& box, const Planes& planes, const Phase& first, int64_t count,
                   Workspace& workspace) const {
    const ScratchScope scope(workspace);
    const std::span<const PlaneTerm> terms = terms_of(first, planes, workspace);
    auto* sums = workspace.scratch<float>(count * box.plane_size);
    const int64_t inputs = shape_.group_inputs();
    const int64_t outputs = shape_.group_outputs();
    for (int64_t group = box.first_group; group < box.first_group + box.groups; ++group) {
      for (int64_t member = 0; member < outputs; ++member) {
        const int64_t filter = group * outputs + member;
        sum_planes(box, planes, (group - box.first_group) * inputs, terms,
                   {count, weights_ + (group * inputs * outputs + member) * shape_.taps(), 1,
                    epilogue_.bias != nullptr ? epilogue_.bias + filter : nullptr, 0, sums});
        activate(epilogue_.activation, sums, sums, count * box.plane_size);
        for (int64_t i = 0; i < count; ++i)
          interleave(box, filter, {first[0], first[1], first[2] + i}, sums + i * box.plane_size);
      }
    }
  }

  /// Puts one phase's sums among the outputs.
  void interleave(const Box& box, int64_t filter, const Phase& phase, const float* sums) const {
    const auto& [through, down, across] = window_;
    const int64_t top = first_of(down, box.first_row) + phase[1];
    const int64_t left = first_of(across, box.first_column) + phase[2];
    const Inside rows(top, down.stride, box.rows, down.input);
    const Inside columns(left, across.stride, box.columns, across.input);
    const int64_t step = across.stride * strides_.column;
    const int64_t corner = box.image * strides_.image + filter * strides_.channel +
                           (first_of(through, box.slice) + phase[0]) * strides_.slice +
                           left * strides_.column;
    float* y = y_;
    for (int64_t row = rows.first; row < rows.end; ++row) {
      const int64_t line = corner + (top + row * down.stride) * strides_.row;
      const float* from = sums + row * box.pitch;
#pragma GCC unroll 4
      for (int64_t column = columns.first; column < columns.end; ++column)
        y[line + column * step] = from[column];
    }
  }

  const ConvShape& shape_;
  Volume window_;
  Volume phases_;
  ImageStrides strides_;
  const float* weights_;
  float* y_;
  const Epilogue& epilogue_;
};

void run_planar_transposed(const ConvShape& shape, const float* x, const float* weights, float* y,
                           const Epilogue& epilogue, Workspace& workspace) {
  PlanarTransposed(shape, weights, y, epilogue).run(x, workspace);
}

}  // namespace

const ConvMethod kPlanarTransposedConv{"plain filters", &unpacked_size, &copy_unpacked,
                                       &run_planar_transposed, true};

}  // namespace sardonyx::kernels
