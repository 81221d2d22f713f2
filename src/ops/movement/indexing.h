#pragma once

// The two schemes of indices that gathering and scattering share.

#include <algorithm>

#include "graph/inference.h"
#include "ops/movement/copies.h"

namespace sardonyx {

/// One index for each element, which replaces its position along one axis.
class ElementIndexing {
 public:
  static void validate(const Inference& node, int64_t axis) {
    node.require_type(1, kIndices);
    const Dims& data = node.shape(0);
    const Dims& indices = node.shape(1, node.rank(0));
    const int indexed = normalize_axis(axis, data.size());
    for (int i = 0; i < std::ssize(data); ++i) {
      require(i == indexed || !data[i].is_number() || !indices[i].is_number() ||
                  indices[i].number() <= data[i].number(),
              "indices of shape {} reach beyond data of shape {}", indices, data);
    }
  }

  ElementIndexing(const Shape& data, const Shape& indices, int64_t axis)
      : shape_(indices), strides_(strides_of(data)) {
    const int indexed = normalize_axis(axis, data.size());
    size_ = data[indexed];
    index_stride_ = std::exchange(strides_[indexed], 0);
  }

  /// Calls `body(i, position)` with the position in the data that each index in `begin..end` stands for.
  template <class Body>
  void visit(const Tensor& indices, int64_t begin, int64_t end, const Body& body) const {
    dispatch(kIndices, indices.type(), [&]<class T>() { walk(indices.data<T>(), begin, end, body); });
  }

 private:
  template <class T, class Body>
  void walk(const T* indices, int64_t begin, int64_t end, Body body) const {
    // Copies, because the body's stores could alias the members.
    const int64_t size = size_;
    const int64_t stride = index_stride_;
    const int64_t step = strides_.back();
    for (int64_t i = begin, column = begin % shape_.back(); i < end; column = 0) {
      const int64_t row_end = std::min(i + shape_.back() - column, end);
      for (int64_t base = offset_of(i, shape_, strides_); i < row_end; ++i, base += step) {
        body(i, base + checked_index(indices[i], size) * stride);
      }
    }
  }

  Shape shape_;
  Shape strides_;
  int64_t size_;
  int64_t index_stride_;
};

/// The last axis of the indices holds tuples, each of which names a slice of the data.
struct TupleIndexing {
  /// The shape of all the named slices together.
  static Dims shape_of_slices(const Inference& node, int64_t batch_axes) {
    node.require_type(1, kIndices);
    const Dims& data = node.shape(0);
    Dims shape = node.shape(1);
    require(batch_axes >= 0 && batch_axes < std::ssize(shape) && batch_axes <= std::ssize(data),
            "data of shape {} and indices of shape {} cannot have {} batch axes", data, shape, batch_axes);
    const int64_t length = shape.back().number();
    require(length <= std::ssize(data) - batch_axes, "indices of length {} do not suit data of shape {}",
            length, data);
    shape.pop_back();
    for (int64_t i = 0; i < batch_axes; ++i) shape[i] = unify(shape[i], data[i], "the sizes of a batch axis");
    shape.insert(shape.end(), data.begin() + batch_axes + length, data.end());
    return shape;
  }

  TupleIndexing(const Tensor& data, const Tensor& indices, int64_t batch_axes, Workspace& workspace) {
    const int64_t length = indices.shape().back();
    const int64_t count = product(indices.shape(), 0, indices.rank() - 1);
    const int64_t per_batch = product(indices.shape(), batch_axes, indices.rank() - 1);
    const auto sizes = std::span(data.shape()).subspan(batch_axes, length);
    width = product(data.shape(), batch_axes + length, data.rank());
    // Each row number is written over a part of the tuples that has been read.
    auto* tuples = workspace.scratch<int64_t>(std::max(count, indices.size()));
    read_indices(indices, sizes, {tuples, static_cast<size_t>(indices.size())});
    for (int64_t batch = 0, i = 0; i < count; ++batch) {
      for (const int64_t end = i + per_batch; i < end; ++i) {
        int64_t row = batch;
        for (int64_t j = 0; j < length; ++j) row = row * sizes[j] + tuples[i * length + j];
        tuples[i] = row;
      }
    }
    rows = {tuples, static_cast<size_t>(count)};
  }

  /// The elements in a slice.
  int64_t width;
  /// The numbers of the slices, in scratch memory.
  std::span<const int64_t> rows;
};

}  // namespace sardonyx
