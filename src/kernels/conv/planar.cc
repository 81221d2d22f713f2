// Convolution with vectors along the image's rows: see planes.h.

#include "kernels/conv/conv.h"
#include "kernels/conv/planes.h"
#include "kernels/vector/strided_copy.h"

namespace sardonyx::kernels {
namespace {

std::span<const PlaneTerm> terms_of(int64_t channels, const Volume& window, const Planes& planes,
                                    Workspace& workspace) {
  const int64_t taps = window[0].kernel * window[1].kernel * window[2].kernel;
  auto* terms = workspace.scratch<PlaneTerm>(channels * taps);
  int64_t count = 0;
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t slice = 0; slice < window[0].kernel; ++slice) {
      for (int64_t row = 0; row < window[1].kernel; ++row) {
        for (int64_t column = 0; column < window[2].kernel; ++column, ++count)
          terms[count] = {planes.offset_of(channel, slice, row, column), count};
      }
    }
  }
  return {terms, static_cast<size_t>(count)};
}

void run_planar(const ConvShape& shape, const float* x, const float* weights, float* y,
                const Epilogue& epilogue, Workspace& workspace) {
  const Volume window = squeezed(shape.window);
  const ImageStrides strides(shape.output_channels, window, &WindowAxis::output, shape.channels_first);
  const int64_t inputs = shape.group_inputs();
  const int64_t outputs = shape.group_outputs();
  const int64_t depth = inputs * shape.taps();
  // Few planes at a time make for large boxes, and so for long writes to each plane.
  const int64_t at_once = std::min<int64_t>(outputs, 12);
  const bool has_residual = epilogue.residual != nullptr;
  for_each_box(
      shape, window, at_once, x, workspace, [&](const Box& box, const Planes& planes, Workspace& local) {
        const std::span<const PlaneTerm> terms = terms_of(inputs, window, planes, local);
        // Planes of the result are written where they lie, unless the epilogue needs them together.
        const bool is_in_place = strides.column == 1 && box.columns >= vector_lanes() && !has_residual &&
                                 epilogue.activation.kind == Activation::Kind::kIdentity;
        auto* sums = local.scratch<float>(box.groups * at_once * box.plane_size);
        for (int64_t first = 0; first < outputs; first += at_once) {
          const int64_t filters = std::min(at_once, outputs - first);
          const int64_t sizes[] = {box.groups, filters, box.rows, box.columns};
          const int64_t in_image[] = {outputs * strides.channel, strides.channel, strides.row,
                                      strides.column};
          const int64_t in_sums[] = {filters * box.plane_size, box.plane_size, box.pitch, 1};
          const int64_t count = box.groups * in_sums[0];
          const int64_t first_filter = box.first_group * outputs + first;
          const int64_t corner = box.image * strides.image + first_filter * strides.channel +
                                 box.slice * strides.slice + box.first_row * strides.row +
                                 box.first_column * strides.column;
          if (has_residual) {
            std::fill_n(sums, count, 0.0F);
            StridedCopy(sizeof(float), sizes, in_image, in_sums).run(epilogue.residual + corner, sums, local);
          }
          for (int64_t group = 0; group < box.groups; ++group) {
            const int64_t filter = first_filter + group * outputs;
            sum_planes(box, planes, group * inputs, terms,
                       {filters, weights + filter * depth, depth,
                        epilogue.bias != nullptr ? epilogue.bias + filter : nullptr, 1,
                        is_in_place ? y + corner + group * in_image[0] : sums + group * in_sums[0],
                        has_residual, is_in_place ? &strides : nullptr});
          }
          if (is_in_place) continue;
          activate(epilogue.activation, sums, sums, count);
          StridedCopy(sizeof(float), sizes, in_sums, in_image).run(sums, y + corner, local);
        }
      });
}

}  // namespace

const ConvMethod kPlanarConv{"plain filters", &unpacked_size, &copy_unpacked, &run_planar, true};

}  // namespace sardonyx::kernels
