#pragma once

#include "graph/attributes.h"
#include "graph/inference.h"
#include "kernels/vector/slices.h"
#include "tensor/shapes.h"

namespace sardonyx {

/// The slices that run along one axis. A scalar is one slice.
inline kernels::Slices slices_along(const Shape& shape, int64_t axis) {
  if (shape.empty()) return {1, 1, 1};
  const AxisView view = view_around(shape, axis);
  return {view.outer, view.length, view.inner};
}

/// The rows that all axes from `axis` on form.
inline kernels::Slices rows_from(const Shape& shape, int64_t axis) {
  const AxisView view = view_around(shape, axis);
  return {view.outer, view.length * view.inner, 1};
}

/// What Softmax, LogSoftmax and Hardmax share. Before opset 13 their axis took in all axes after it.
struct SoftmaxLike {
  int64_t axis;
  bool flatten;

  explicit SoftmaxLike(const Attributes& attributes)
      : axis(attributes.integer("axis", -1)), flatten(attributes.flag("flatten")) {}

  void infer(Inference& node) const {
    node.require_type(0, kFloats);
    normalize_axis(axis, node.rank(0));
    node.set_shape(0, node.shape(0));
  }

  kernels::Slices slices(const Shape& shape) const {
    return flatten ? rows_from(shape, axis) : slices_along(shape, axis);
  }
};

}  // namespace sardonyx
