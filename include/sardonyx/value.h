#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "sardonyx/export.h"
#include "sardonyx/tensor.h"

namespace sardonyx {

/// What goes into and comes out of a model: nearly always a tensor.
/// An ONNX optional is either its content or a value of kind `kNone`.
class SARDONYX_API Value {
 public:
  enum class Kind { kNone, kTensor, kSequence, kMap };

  Value() = default;
  Value(Tensor tensor) : kind_(Kind::kTensor), tensor_(std::move(tensor)) {}

  static Value sequence(std::vector<Value> items);
  /// A map from each element of `keys` to the element of `values` at the same position. Both have rank 1.
  static Value map(Tensor keys, Tensor values);

  Kind kind() const { return kind_; }

  /// Each accessor throws unless the value is of its kind.
  const Tensor& tensor() const {
    if (kind_ != Kind::kTensor) throw_kind_mismatch(Kind::kTensor);
    return tensor_;
  }
  const std::vector<Value>& items() const;
  const Tensor& map_keys() const;
  const Tensor& map_values() const;

 private:
  friend class TensorAccess;

  [[noreturn]] void throw_kind_mismatch(Kind wanted) const;

  Kind kind_ = Kind::kNone;
  Tensor tensor_;
  std::shared_ptr<const std::vector<Value>> items_;
};

}  // namespace sardonyx
