#pragma once

#include "graph/attributes.h"
#include "kernels/slices.h"
#include "tensor/shapes.h"

namespace sardonyx {

/// The slices that run along one axis.
inline kernels::Slices slices_along(const Shape& shape, int64_t axis) {
  const AxisView view = view_around(shape, axis);
  return {view.outer, view.length, view.inner};
}

/// The rows that all axes from `axis` on form.
inline kernels::Slices rows_from(const Shape& shape, int64_t axis) {
  const AxisView view = view_around(shape, axis);
  return {view.outer, view.length * view.inner, 1};
}

/// The axis of Softmax, LogSoftmax and Hardmax. Before opset 13 it took in all axes after it.
struct SoftmaxAxis {
  int64_t axis;
  bool flatten;

  explicit SoftmaxAxis(const Attributes& attributes)
      : axis(attributes.integer("axis", -1)), flatten(attributes.flag("flatten")) {}

  kernels::Slices slices(const Shape& shape) const {
    return flatten ? rows_from(shape, axis) : slices_along(shape, axis);
  }
};

}  // namespace sardonyx
