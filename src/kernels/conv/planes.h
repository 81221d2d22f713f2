#pragma once

// What the planar methods share. They cut the outputs into boxes, and give each box its inputs as padded
// planes whose rows are split by the stride's phases. What one tap sees of a row of outputs is then
// contiguous.

#include <span>

#include "kernels/conv/conv.h"
#include "kernels/conv/volume.h"

namespace sardonyx::kernels {

/// Floats from one element of a tensor to the next, along each of its axes.
struct ImageStrides {
  ImageStrides(int64_t channels, const Volume& window, int64_t WindowAxis::* size, bool channels_first);

  int64_t column;
  int64_t row;
  int64_t slice;
  int64_t channel;
  int64_t image;
};

/// Some groups' outputs, in a rectangle of one slice.
struct Box {
  int64_t image;
  int64_t first_group;
  int64_t groups;
  int64_t slice;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;

  /// Sums are made in planes whose rows are whole vectors, with room for whole tiles.
  int64_t pitch;
  int64_t plane_size;
};

/// A box's inputs, from the corner of its first window. Strides are in floats.
struct Planes {
  const float* data;
  int64_t channel_stride;
  /// From one tap to the next, through the slices and down the rows.
  int64_t slice_tap_stride;
  int64_t row_tap_stride;
  /// For each tap of a kernel row.
  const int64_t* column_offsets;
  /// From one row of outputs to the next.
  int64_t row_stride;

  int64_t offset_of(int64_t channel, int64_t slice, int64_t row, int64_t column) const {
    return channel * channel_stride + slice * slice_tap_stride + row * row_tap_stride +
           column_offsets[column];
  }
};

/// Visits boxes that cover the window's outputs. `planes` is how many sums a group holds at a time for each.
void for_each_box(const ConvShape& shape, const Volume& window, int64_t planes, const float* x,
                  Workspace& workspace, FunctionRef<void(const Box&, const Planes&, Workspace& local)> visit);

/// One product of a sum: the offsets of its input and of its weight.
struct PlaneTerm {
  int64_t input;
  int64_t weight;
};

/// Filters that sum the same inputs.
struct PlaneFilters {
  int64_t count;
  const float* weights;
  int64_t weight_stride;
  /// May be null.
  const float* bias;
  int64_t bias_stride;
  /// A plane for each, as the box describes them.
  float* sums;
  bool accumulates = false;
  /// If set, the planes are instead those of the result, with these strides. That takes a box at least a
  /// vector wide, and does not accumulate.
  const ImageStrides* result = nullptr;
};

/// `first_channel` is the one, among those of `planes`, that the terms' offsets start from.
void sum_planes(const Box& box, const Planes& planes, int64_t first_channel, std::span<const PlaneTerm> terms,
                const PlaneFilters& filters);

/// The planar methods read the weights in ONNX's order.
int64_t unpacked_size(const ConvShape& shape);
void copy_unpacked(const ConvShape& shape, const float* weights, float* packed, Workspace& workspace);

}  // namespace sardonyx::kernels
