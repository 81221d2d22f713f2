#pragma once

// Between the elements of tensors and the floats or doubles that operators compute in.

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "base/workspace.h"
#include "tensor/element_types.h"
#include "tensor/values.h"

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

enum class ToInteger { kTruncate, kRound };

/// Calls `body(from, to)` with pointers to floats or to doubles, which stand in for `x` and `y` if those hold
/// integers.
template <ToInteger kToInteger, class Body>
void compute_in_reals(const Tensor& x, Tensor& y, Workspace& workspace, const Body& body) {
  dispatch(kNumbers, x.type(), [&]<class T>() {
    if constexpr (std::is_floating_point_v<T>) {
      body(x.data<T>(), y.data<T>());
    } else {
      using Real = std::conditional_t<sizeof(T) == 1, float, double>;
      Real* from = workspace.scratch<Real>(x.size());
      Real* to = workspace.scratch<Real>(y.size());
      std::copy_n(x.data<T>(), x.size(), from);
      body(static_cast<const Real*>(from), to);
      std::transform(to, to + y.size(), y.data<T>(), [](Real value) {
        if constexpr (kToInteger == ToInteger::kRound && sizeof(T) == 1) {
          // Images are worth sparing a call: a sum with this number has no fraction left.
          constexpr float kRounder = 0x1.8p23F;
          const float limited = std::min<float>(std::numeric_limits<T>::max(),
                                                std::max<float>(std::numeric_limits<T>::min(), value));
          return static_cast<T>(limited + kRounder - kRounder);
        }
        return real_to_element<T>(kToInteger == ToInteger::kRound ? std::rint(value) : value);
      });
    }
  });
}

}  // namespace sardonyx
