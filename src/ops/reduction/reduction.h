#pragma once

#include <vector>

#include "base/stop_checks.h"
#include "kernels/vector/slices.h"
#include "sardonyx/tensor.h"

namespace sardonyx {

enum class Reducer { kSum, kMean, kL1, kL2, kSumSquare, kLogSum, kLogSumExp, kProduct, kMax, kMin };

/// A reduction over any set of axes of one shape.
class Reduction {
 public:
  Reduction(const Shape& shape, const std::vector<bool>& reduced);

  /// `y` has the type of `x`, and is not empty. A build links only the reducers that it names.
  template <Reducer kReducer>
  void run(const Tensor& x, Tensor& y, Workspace& workspace) const;

  /// For a provider that reduces by itself. None if the input is empty.
  const std::vector<kernels::Slices>& passes() const { return passes_; }

 private:
  struct Axes {
    Shape sizes;
    Shape strides;
  };

  /// Calls `reduce` for each pass, with scratch memory between them.
  using Pass = FunctionRef<void(const kernels::Slices& slices, bool is_first, const void* from, void* to)>;
  void run_passes(const Tensor& x, Tensor& y, Workspace& workspace, Pass reduce) const;
  template <Reducer kReducer, class T>
  void run_vectorized(const Tensor& x, Tensor& y, Workspace& workspace) const;
  /// One output, worked out in a wider type.
  template <Reducer kReducer, class T>
  T reduce_one(const T* x, int64_t output, StopChecks& checks) const;
  template <class Total, class T, class Step>
  Total accumulate(const T* x, Total total, const Step& step, StopChecks& checks) const;

  // Neighbouring axes of one kind are merged. There is at least one reduced axis, if only of size 1.
  Axes kept_;
  Axes reduced_;
  /// Elements for each output.
  int64_t count_ = 1;
  /// Each removes one reduced axis from the result of the one before.
  std::vector<kernels::Slices> passes_;
};

}  // namespace sardonyx
