#pragma once

// What the classifiers and regressors share: rows of features in, labels and transformed scores out.

#include "graph/op.h"

namespace sardonyx::ml {

inline constexpr Types<float, double, int32_t, int64_t> kFeatureTypes;

/// The size of a matrix of features. A vector is one row.
template <class Size>
struct Table {
  Size rows;
  Size columns;
};
/// Of input 0, which is validated.
Table<Dim> feature_table(const Inference& node);
inline Table<int64_t> feature_table(const Tensor& x) {
  return {x.rank() == 1 ? 1 : x.shape()[0], x.shape().back()};
}

/// The tensor's elements, or a converted copy in scratch memory.
const float* as_floats(const Tensor& x, Workspace& workspace);

/// A list attribute as a tensor of rank 1: whichever of the two is not empty.
Tensor strings_or_integers(const Attributes& attributes, std::string_view strings, std::string_view integers);

/// In the order of TreeEnsemble's numbers.
enum class Transform { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };
Transform post_transform(const Attributes& attributes);

/// Transforms a float or double matrix of scores in place.
void apply(Transform transform, Tensor& scores, Workspace& workspace);

/// A classifier's labels, and its outputs: a label for each row, then the scores.
class Classes {
 public:
  Classes(const Attributes& attributes, std::string_view integer_labels);

  int64_t count() const { return labels_.size(); }

  /// Sets both outputs, with this many scores a row, and returns the size of the input.
  Table<Dim> infer(Inference& node, int64_t score_count) const;
  /// Labels each row with the class at its index.
  void write_labels(const Args& args, const int64_t* indices) const;
  /// Labels each row with the first class that has the highest score.
  void write_best_labels(const Args& args) const;

 private:
  Tensor labels_;
};

/// `to[i] = table[indices[i]]`, for any element type.
void take(const Tensor& table, const int64_t* indices, Tensor& to);

}  // namespace sardonyx::ml
