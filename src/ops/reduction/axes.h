#pragma once

#include <vector>

#include "graph/dim.h"
#include "sardonyx/tensor.h"

namespace sardonyx {

/// As in PyTorch, a scalar may be reduced along axis 0 or -1.
std::vector<bool> named_axes(const Shape& axes, size_t rank);

Dims reduced_shape(const Dims& input, const std::vector<bool>& reduced, bool keep_dims);

}  // namespace sardonyx
