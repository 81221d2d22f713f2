#pragma once

#include <cstdint>
#include <vector>

#include "base/workspace.h"
#include "sardonyx/tensor.h"

namespace sardonyx::ml {

/// Decision trees as the operators describe them.
struct Trees {
  /// The index of a branch, or the complement of that of a leaf.
  using Link = int64_t;

  struct Branch {
    enum class Test : uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kAmong, kNotAmong };

    int64_t feature;
    Test test;
    bool nan_passes;
    /// The range of `values` that it compares with: one threshold, or the members of a set.
    size_t first_value;
    size_t value_count;
    Link passed;
    Link failed;
  };
  struct Weight {
    int64_t leaf;
    int64_t target;
    double value;
  };
  /// In the order of TreeEnsemble's numbers.
  enum class Aggregate { kAverage, kSum, kMin, kMax };

  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<double> values;
  int64_t leaf_count = 0;
  std::vector<Weight> weights;
  int64_t target_count = 0;
  Aggregate aggregate = Aggregate::kSum;
  /// Added to the aggregates; empty, or one for each target.
  std::vector<double> bases;

  /// Throws unless every index is in range. Returns how many features a row must have.
  int64_t validate() const;
};

/// Trees laid out for evaluation on features of one element type.
class Forest {
 public:
  virtual ~Forest() = default;

  /// The trees must have been validated. Throws if they have a cycle.
  static std::shared_ptr<const Forest> make(const Trees& trees, ElementType features);

  /// Fills the first `target_count` columns of `scores`, a float or double matrix with a row for each of `x`.
  virtual void evaluate(const Tensor& x, Tensor& scores, Workspace& workspace) const = 0;
};

}  // namespace sardonyx::ml
