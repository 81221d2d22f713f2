#pragma once

#include <algorithm>

#include "base/workspace.h"
#include "sardonyx/tensor.h"
#include "tensor/element_types.h"

namespace sardonyx {

/// The elements of a float or double tensor as `T`: in place if they are that, or else in scratch memory.
template <class T>
const T* reals_as(const Tensor& tensor, Workspace& workspace) {
  if (tensor.type() == kElementTypeOf<T>) return tensor.data<T>();
  using Other = std::conditional_t<std::is_same_v<T, float>, double, float>;
  T* converted = workspace.scratch<T>(tensor.size());
  std::copy_n(tensor.data<Other>(), tensor.size(), converted);
  return converted;
}

}  // namespace sardonyx
